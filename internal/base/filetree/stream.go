package filetree

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Pack writes a folder's content as a tar stream, less what skip names by its relative path.
func Pack(to io.Writer, dir string, skip func(name string) bool) error {
	writer := tar.NewWriter(to)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || skip != nil && skip(name) || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		return packEntry(writer, filepath.Join(dir, name), name)
	})
	return cmp.Or(err, writer.Close())
}

func packEntry(writer *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	target, _ := os.Readlink(path)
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
	err = writer.WriteHeader(header)
	if err == nil {
		_, err = io.Copy(writer, file)
	}
	return err
}

// Unpack is Copy from a stream that Pack wrote. The stream is trusted; package archive is for others.
func Unpack(from io.Reader, dir string) error {
	err := makeFolder(dir)
	for reader := tar.NewReader(from); err == nil; {
		var header *tar.Header
		header, err = reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = unpackEntry(header, reader, filepath.Join(dir, header.Name))
		}
	}
	return err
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
