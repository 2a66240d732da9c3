package blob

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	// partSize, with S3's 10,000 parts, allows a blob of 156 GiB.
	partSize = 16 << 20
	// smallBlob is the most that an upload holds in memory.
	smallBlob = 128 << 10
)

// S3 keeps each blob in an object of a bucket.
type S3 struct {
	// Scratch is the folder that holds blobs on their way. Without one, it is the system's temporary folder.
	Scratch string

	client         *minio.Client
	bucket, prefix string
}

// OpenS3 takes s3://BUCKET/PREFIX?endpoint=URL&region=NAME. Credentials come from where AWS's own tools find them.
func OpenS3(address string) (S3, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "s3" || parsed.Host == "" || parsed.User != nil {
		return S3{}, errors.New("expected s3://BUCKET/PREFIX, with the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	options := parsed.Query()
	region := options.Get("region")
	endpoint, err := url.Parse(cmp.Or(options.Get("endpoint"), "https://s3.amazonaws.com"))
	options.Del("region")
	options.Del("endpoint")
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" || len(options) > 0 {
		const usage = "an S3 URL takes only region=NAME and endpoint=URL, as in s3://ci?endpoint=https://storage.example.com"
		return S3{}, errors.New(usage)
	}

	sources := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewChainCredentials(sources),
		Secure: endpoint.Scheme == "https",
		Region: region,
	})
	if err != nil {
		return S3{}, err
	}
	return S3{client: client, bucket: parsed.Host, prefix: strings.Trim(parsed.Path, "/")}, nil
}

// name returns the name, within the bucket, of the object for a key.
func (s S3) name(key string) (string, error) {
	if !fs.ValidPath(key) || key == "." {
		return "", fmt.Errorf("invalid blob key %q", key)
	}
	return path.Join(s.prefix, key), nil
}

// Put implements Store. A blob that is not small goes through a file, so that a slow or stalled source holds
// no memory and no connection to the store, and so that a request to the store can be repeated.
func (s S3) Put(ctx context.Context, key string, r io.Reader) (int64, error) {
	name, err := s.name(key)
	if err != nil {
		return 0, err
	}
	if inMemory, ok := r.(*bytes.Reader); ok {
		return s.put(ctx, name, inMemory, int64(inMemory.Len()))
	}
	start, err := io.ReadAll(io.LimitReader(r, smallBlob))
	if err != nil {
		return 0, err
	}
	if len(start) < smallBlob {
		return s.put(ctx, name, bytes.NewReader(start), int64(len(start)))
	}

	file, err := os.CreateTemp(s.Scratch, partialPrefix)
	if err != nil {
		return 0, fmt.Errorf("make a file for an upload to S3: %w", err)
	}
	// Where an open file can lose its name, not even a kill leaves it behind.
	if os.Remove(file.Name()) != nil {
		defer func() { _ = os.Remove(file.Name()) }() // A file that stays costs only room.
	}
	defer file.Close()
	size, err := io.Copy(file, io.MultiReader(bytes.NewReader(start), r))
	if err != nil {
		return 0, err
	}
	return s.put(ctx, name, io.NewSectionReader(file, 0, size), size)
}

// put needs a body that is also an io.ReaderAt. The library buffers each part of any other.
func (s S3) put(ctx context.Context, name string, body io.Reader, size int64) (int64, error) {
	stored, err := s.client.PutObject(ctx, s.bucket, name, body, size, minio.PutObjectOptions{PartSize: partSize})
	return stored.Size, err
}

// Open implements Store.
func (s S3) Open(ctx context.Context, key string) (io.ReadSeekCloser, error) {
	name, err := s.name(key)
	if err != nil {
		return nil, err
	}
	object, err := s.client.GetObject(ctx, s.bucket, name, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	if _, err := object.Stat(); err != nil { // GetObject alone sends no request.
		if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
			err = &fs.PathError{Op: "open", Path: key, Err: fs.ErrNotExist}
		}
		return nil, errors.Join(err, object.Close())
	}
	return object, nil
}

// List implements Store.
func (s S3) List(ctx context.Context, folder string) (map[string]int64, error) {
	name, err := s.name(folder)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: name + "/"}) {
		if object.Err != nil {
			return nil, object.Err
		}
		if !strings.HasSuffix(object.Key, "/") {
			sizes[path.Base(object.Key)] = object.Size
		}
	}
	return sizes, ctx.Err()
}

// DeleteAll implements Store. It deletes one at a time, since Google's storage has no other way.
func (s S3) DeleteAll(ctx context.Context, folder string) error {
	name, err := s.name(folder)
	if err != nil {
		return err
	}
	everything := minio.ListObjectsOptions{Prefix: name + "/", Recursive: true}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, everything) {
		if object.Err != nil {
			return object.Err
		}
		if err := s.client.RemoveObject(ctx, s.bucket, object.Key, minio.RemoveObjectOptions{}); err != nil {
			return err
		}
	}
	return ctx.Err()
}
