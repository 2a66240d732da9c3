package filetree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Pack writes the files, folders and links under dir as a tar stream.
// It leaves out each entry for whose relative path skip reports true. Skip may be nil.
func Pack(to io.Writer, dir string, skip func(name string) bool) error {
	writer := tar.NewWriter(to)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		special := entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0
		if name == "." || skip != nil && skip(name) || special {
			return nil
		}
		return packEntry(writer, filepath.Join(dir, name), name)
	})
	if err != nil {
		_ = writer.Close() // The reader still gets the end of the stream.
		return err
	}
	return writer.Close()
}

func packEntry(writer *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	target, _ := os.Readlink(path) // The target is empty unless this is a link.
	header := &tar.Header{
		Name:     name,
		Mode:     int64(info.Mode().Perm()),
		ModTime:  info.ModTime(),
		Format:   tar.FormatPAX,
		Linkname: target,
	}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return writer.WriteHeader(header)
	case target != "":
		header.Typeflag = tar.TypeSymlink
		return writer.WriteHeader(header)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = info.Size()
	if err := writer.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(writer, file)
	return err
}

// Unpack copies a stream that Pack wrote into dir. It trusts the stream: use package archive for any other.
func Unpack(from io.Reader, dir string) error {
	if err := makeFolder(dir); err != nil {
		return err
	}
	reader := tar.NewReader(from)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := unpackEntry(header, reader, filepath.Join(dir, header.Name)); err != nil {
			return err
		}
	}
}

func unpackEntry(header *tar.Header, content io.Reader, path string) error {
	if header.Typeflag == tar.TypeDir {
		return makeFolder(path)
	}
	if err := Remove(path); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeSymlink {
		return os.Symlink(header.Linkname, path)
	}
	return writeNew(path, content, header.FileInfo())
}
