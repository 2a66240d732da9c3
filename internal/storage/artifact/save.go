package artifact

import (
	"baton/internal/base/archive"
	"baton/internal/base/filetree"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// UnpackLimits returns what one artifact may unpack to.
func UnpackLimits() archive.Limits { return archive.Limits{Bytes: 256 << 30, Files: 1_000_000} }

// Save unpacks an artifact into a new folder or, if it was uploaded unzipped, writes it as a new file.
func (s Store) Save(ctx context.Context, a Artifact, target string) error {
	if _, err := os.Lstat(target); err == nil {
		return fmt.Errorf("%s exists; remove it, or choose another folder", target)
	}
	content, err := s.Content(a.ID).Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}

	if a.packed {
		err = archive.UnpackZip(content, content.Size(), target, UnpackLimits())
	} else {
		err = writeFile(target, content.Section())
	}
	if err != nil {
		return errors.Join(fmt.Errorf("artifact '%s': %w", a.Name, err), filetree.Remove(target))
	}
	return nil
}

func writeFile(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
