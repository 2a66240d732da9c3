package download

import (
	"baton/internal/base/archive"
	"baton/internal/base/filetree"
	"errors"
	"io"
)

// Unpack unpacks a .tar.gz into an emptied dir. It is meant to be called by a Request's Accept:
// a damaged archive is then fetched again, and one that is unsafe is not.
func Unpack(file io.Reader, dir string, limits archive.Limits) error {
	if err := filetree.Remove(dir); err != nil {
		return err
	}
	err := archive.UnpackTarGz(file, dir, limits)
	switch {
	case errors.Is(err, archive.ErrUnsafe):
		return Final{err}
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errors.New("the archive is cut short")
	}
	return err
}
