package toolkit

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/jobtoken"
	"context"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"
)

// Azure's limits on a block blob.
const (
	maxBlocks      = 50_000
	maxBlockID     = 100
	maxBlockList   = 8 << 20
	maxSingleWrite = 5000 << 20
)

const downloadBufferSize = 128 << 10

// Blobs serves the content of one kind of thing, artifacts or cache entries, by Azure's protocol for block blobs.
type Blobs struct {
	Kind      string
	Store     blob.Store
	Authority *jobtoken.Authority
	// Uploading reports whether the thing exists and is not yet complete. Once it is, its content never changes.
	Uploading func(ctx context.Context, id int64) (bool, error)
	// Describe sets the headers of a download.
	Describe func(ctx context.Context, id int64, header http.Header) error
}

// Object returns where a thing's content is kept.
func Object(store blob.Store, kind string, id int64) blob.Object {
	return blob.Object{Store: store, Folder: kind + "/" + strconv.FormatInt(id, 10)}
}

// URL returns a signed URL for a thing. Azure's SDK reads its three segments as account, container and blob.
func (b Blobs) URL(call Call, right jobtoken.Right, id int64) string {
	return b.Authority.SignURL(call.Request, call.Job, right, BlobPath(b.Kind, id))
}

// BlobPath is where a thing's content is served.
func BlobPath(kind string, id int64) string { return fmt.Sprintf("/blobs/%s/%d", kind, id) }

// Register adds the routes that URL points at.
func (b Blobs) Register(mux *http.ServeMux) {
	mux.Handle("PUT /blobs/"+b.Kind+"/{id}", b.signed(jobtoken.Upload, b.upload))
	mux.Handle("GET /blobs/"+b.Kind+"/{id}", b.signed(jobtoken.Download, b.download))
}

func (b Blobs) signed(right jobtoken.Right, serve func(http.ResponseWriter, *http.Request, int64) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil || !b.Authority.Signed(r, right) {
			WriteError(w, Errorf(http.StatusForbidden, "the URL is not signed for this, or its job has ended"))
			return
		}
		if err := serve(w, r, id); err != nil {
			WriteError(w, err)
		}
	}
}

func (b Blobs) upload(w http.ResponseWriter, r *http.Request, id int64) error {
	uploading, err := b.Uploading(r.Context(), id)
	if err != nil {
		return err
	}
	if !uploading {
		return Errorf(http.StatusConflict, "the upload has been completed or abandoned")
	}
	if r.ContentLength > maxSingleWrite {
		return Errorf(http.StatusRequestEntityTooLarge, "one request may carry %d MiB; upload in blocks", maxSingleWrite>>20)
	}
	if err := put(w, r, Object(b.Store, b.Kind, id)); err != nil {
		return err
	}
	w.Header().Set("X-Ms-Request-Id", strconv.FormatInt(id, 10)) // BuildKit's client reads it.
	w.WriteHeader(http.StatusCreated)
	return nil
}

// put stores the body of a request: a whole blob, one block, or the list of the blocks that make up the blob.
func put(w http.ResponseWriter, r *http.Request, object blob.Object) error {
	ctx := r.Context()
	query := r.URL.Query()
	component := query.Get("comp")
	blockID := query.Get("blockid")
	switch {
	case component == "":
		if _, err := object.PutPart(ctx, "whole", http.MaxBytesReader(w, r.Body, maxSingleWrite)); err != nil {
			return err
		}
		return object.Assemble(ctx, []string{"whole"})
	case component == "block" && blockID != "" && len(blockID) <= maxBlockID:
		_, err := object.PutPart(ctx, partName(blockID), http.MaxBytesReader(w, r.Body, maxSingleWrite))
		return err
	case component == "blocklist":
		return commitBlocks(ctx, object, http.MaxBytesReader(w, r.Body, maxBlockList))
	default:
		return Errorf(http.StatusBadRequest, "expected a whole blob, a block with its id, or a block list")
	}
}

// partName makes a block's id safe in the key of a blob.
func partName(blockID string) string { return hex.EncodeToString([]byte(blockID)) }

func commitBlocks(ctx context.Context, object blob.Object, body io.Reader) error {
	var list struct {
		IDs []string `xml:",any"`
	}
	if err := xml.NewDecoder(body).Decode(&list); err != nil || len(list.IDs) > maxBlocks {
		return Errorf(http.StatusBadRequest, "expected an XML list of at most %d blocks", maxBlocks)
	}
	for i, id := range list.IDs {
		list.IDs[i] = partName(id)
	}
	return object.Assemble(ctx, list.IDs)
}

func (b Blobs) download(w http.ResponseWriter, r *http.Request, id int64) error {
	content, err := Object(b.Store, b.Kind, id).Open(r.Context())
	if errors.Is(err, fs.ErrNotExist) {
		return Errorf(http.StatusNotFound, "it has been deleted")
	}
	if err != nil {
		return err
	}
	defer content.Close()
	if err := b.Describe(r.Context(), id, w.Header()); err != nil {
		return err
	}
	if wanted := r.Header.Get("X-Ms-Range"); wanted != "" {
		r.Header.Set("Range", wanted)
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox") // It has the same origin as the pages.
	http.ServeContent(inLargeWrites{w}, r, "", time.Time{}, content.Section())
	return nil
}

// inLargeWrites copies in larger pieces than net/http's own, to save system calls.
type inLargeWrites struct{ http.ResponseWriter }

func (w inLargeWrites) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w.ResponseWriter}, r, make([]byte, downloadBufferSize))
}

// Uploaded opens an object that a client says it has uploaded, and checks its size.
func Uploaded(ctx context.Context, object blob.Object, size int64) (*blob.Reader, error) {
	content, err := object.Open(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: nothing was uploaded", blob.ErrIncomplete)
	}
	if err != nil {
		return nil, err
	}
	if content.Size() != size {
		mismatch := fmt.Errorf("%w: it has %d bytes, not %d", blob.ErrIncomplete, content.Size(), size)
		return nil, errors.Join(mismatch, content.Close())
	}
	return content, nil
}
