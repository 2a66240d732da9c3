package download

import (
	"baton/internal/base/archive"
	"baton/internal/base/filetree"
	"errors"
	"io"
)

// Unpack suits a Request's Accept: it unpacks a .tar.gz into an emptied dir. A damaged
// archive is then fetched again, and one that is unsafe is not.
func Unpack(file io.Reader, dir string, limits archive.Limits) error {
	err := filetree.Remove(dir)
	if err == nil {
		err = archive.UnpackTarGz(file, dir, limits)
	}
	switch {
	case errors.Is(err, archive.ErrUnsafe):
		return Final{err}
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errors.New("the archive is cut short")
	}
	return err
}
