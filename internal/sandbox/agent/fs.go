package agent

import (
	"errors"
	"io"
	"io/fs"
	"path"
)

// FS reads the files under a folder of the container.
func (c *Client) FS(dir string) fs.FS { return remoteFS{c, dir} }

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

func (r remoteFS) Stat(name string) (fs.FileInfo, error)  { return r.stat(name, false) }
func (r remoteFS) Lstat(name string) (fs.FileInfo, error) { return r.stat(name, true) }

// ReadLink completes fs.ReadLinkFS, without which Lstat is not used. No step needs a link's target.
func (remoteFS) ReadLink(string) (string, error) { return "", errors.ErrUnsupported }

func (r remoteFS) ReadDir(name string) (entries []fs.DirEntry, err error) {
	infos, err := call[[]fileInfo](r.client.lifetime, r.client, pathList, path.Join(r.dir, name))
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

type remoteFile struct {
	files  remoteFS
	name   string
	unread []byte
	next   int64
	last   bool
}

func (f *remoteFile) fetch() (err error) {
	c := f.files.client
	f.unread, err = call[[]byte](c.lifetime, c, pathRead, fileRequest{Path: path.Join(f.files.dir, f.name), Offset: f.next})
	f.next = f.next + int64(len(f.unread))
	f.last = len(f.unread) < readSize
	return err
}

func (f *remoteFile) Read(p []byte) (int, error) {
	for len(f.unread) == 0 {
		if f.last {
			return 0, io.EOF
		} else if err := f.fetch(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *remoteFile) Stat() (fs.FileInfo, error) { return f.files.Stat(f.name) }
func (*remoteFile) Close() error                 { return nil }
