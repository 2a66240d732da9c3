package agent

import (
	"baton/internal/base/filetree"
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"path"
	"sync"
)

// WriteFiles creates or replaces files, by path, with the folders above them.
func (c *Client) WriteFiles(files map[string][]byte) error {
	_, err := call[bool](c.lifetime, c, pathWrite, files)
	return err
}

// Sizes returns the size of each file, or -1 for one that is missing.
func (c *Client) Sizes(paths ...string) ([]int64, error) {
	return call[[]int64](c.lifetime, c, pathSizes, paths)
}

// Empty removes all that is in a folder.
func (c *Client) Empty(dir string) error {
	_, err := call[bool](c.lifetime, c, pathEmpty, dir)
	return err
}

// CopyIn streams a folder in, so that its files belong to the container's user.
func (c *Client) CopyIn(ctx context.Context, from, dir string) error {
	ctx, stop := context.WithCancelCause(ctx)
	var packing sync.WaitGroup
	defer packing.Wait()
	defer stop(nil)
	_, err := exchange[bool](ctx, c, pathUnpack+"?dir="+url.QueryEscape(dir), func() io.Reader {
		reader, writer := io.Pipe()
		context.AfterFunc(ctx, func() { _ = reader.Close() })
		packing.Go(func() {
			buffered := bufio.NewWriterSize(writer, packBuffer)
			err := errors.Join(filetree.Pack(buffered, from, nil), buffered.Flush())
			if unreadable, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(unreadable, io.ErrClosedPipe) {
				stop(unreadable) // Sending the folder again would not mend that.
			}
			_ = writer.CloseWithError(err)
		})
		return reader
	})
	return err
}

// FS reads the files under a folder of the container.
func (c *Client) FS(dir string) fs.FS { return remoteFS{c, dir} }

// remoteFS is a folder of the container.
type remoteFS struct {
	client *Client
	dir    string
}

func (r remoteFS) stat(name string, link bool) (fs.FileInfo, error) {
	info, err := call[fileInfo](r.client.lifetime, r.client, pathStat, fileRequest{Path: path.Join(r.dir, name), Link: link})
	if err != nil {
		return nil, err
	}
	return info, nil
}

func (r remoteFS) Stat(name string) (fs.FileInfo, error) { return r.stat(name, false) }

func (r remoteFS) Lstat(name string) (fs.FileInfo, error) { return r.stat(name, true) }

// ReadLink completes fs.ReadLinkFS, without which Lstat is not used. No step needs a link's target.
func (remoteFS) ReadLink(string) (string, error) { return "", errors.ErrUnsupported }

func (r remoteFS) ReadDir(name string) ([]fs.DirEntry, error) {
	infos, err := call[[]fileInfo](r.client.lifetime, r.client, pathList, path.Join(r.dir, name))
	// As with os.ReadDir, the entries that were read come with the error.
	var entries []fs.DirEntry
	for _, info := range infos {
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	return entries, err
}

func (r remoteFS) Open(name string) (fs.File, error) {
	file := &remoteFile{files: r, name: name}
	if err := file.fetch(); err != nil {
		return nil, err
	}
	return file, nil
}

// remoteFile reads a file of the container, readSize bytes at a time.
type remoteFile struct {
	files remoteFS
	name  string
	// unread is what is left of the piece that was fetched last.
	unread []byte
	// next is the offset of the next piece, and last is true if there is none.
	next int64
	last bool
}

func (f *remoteFile) fetch() error {
	c := f.files.client
	piece, err := call[[]byte](c.lifetime, c, pathRead, fileRequest{Path: path.Join(f.files.dir, f.name), Offset: f.next})
	if err != nil {
		return err
	}
	f.unread = piece
	f.next += int64(len(piece))
	f.last = len(piece) < readSize
	return nil
}

func (f *remoteFile) Read(p []byte) (int, error) {
	for len(f.unread) == 0 {
		if f.last {
			return 0, io.EOF
		}
		if err := f.fetch(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *remoteFile) Stat() (fs.FileInfo, error) { return f.files.Stat(f.name) }

func (*remoteFile) Close() error { return nil }
