package job

import (
	"baton/internal/base/textfile"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
)

// workspace resolves the paths of a job's sandbox, and reads and writes its files.
type workspace struct {
	box    sandbox.Sandbox
	layout sandbox.Layout
}

// isFar reports whether each look at a file is a round trip.
func (w *workspace) isFar() bool { return w.layout.Container != nil || w.layout.Detached }

func (w *workspace) isWindows() bool { return w.layout.OS == sandbox.Windows }

// commandFolder returns the folder of the command files.
func (w *workspace) commandFolder() string {
	return filepath.Join(w.layout.Temp, "_runner_file_commands")
}

// absolute resolves a path against the workspace.
func (w *workspace) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	if strings.HasPrefix(filepath.ToSlash(path), "/") { // On Windows, this is the top of the workspace's drive.
		return filepath.Clean(filepath.VolumeName(w.layout.Workspace) + path)
	}
	return filepath.Join(w.layout.Workspace, path)
}

// within returns a path relative to the workspace, with slashes, and reports whether it lies in the workspace.
func (w *workspace) within(path string) (string, bool) {
	rel, err := filepath.Rel(w.layout.Workspace, w.absolute(path))
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}

// relative shortens a path that lies in the workspace, and leaves any other as it is.
func (w *workspace) relative(path string) string {
	if rel, inside := w.within(path); inside {
		return rel
	}
	return path
}

func (w *workspace) stat(path string) (fs.FileInfo, error) {
	return fs.Stat(w.box.FS(filepath.Dir(path)), filepath.Base(path))
}

func (w *workspace) open(path string) (fs.File, error) {
	return w.box.FS(filepath.Dir(path)).Open(filepath.Base(path))
}

func (w *workspace) writeFile(path string, content []byte) error {
	return w.box.WriteFiles(map[string][]byte{path: content})
}

// isMissing reports whether a folder does not exist. One that only cannot be reached, as in a lost container, is not missing.
func (w *workspace) isMissing(folder string) bool {
	info, err := fs.Stat(w.box.FS(folder), ".")
	if _, lost := errors.AsType[*result.Fault](err); lost {
		return false
	}
	return err != nil || !info.IsDir()
}

func (w *workspace) isFolder(path string) bool {
	info, err := fs.Stat(w.box.FS(path), ".")
	return err == nil && info.IsDir()
}

// readText reads a file that a step wrote, of at most limit bytes.
func (w *workspace) readText(path string, limit int) (string, error) {
	info, err := w.stat(path)
	if err != nil {
		return "", err
	}
	switch {
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a regular file")
	case info.Size() > int64(limit):
		return "", fmt.Errorf("it is too large: %d bytes, and the limit is %d MiB", info.Size(), limit>>20)
	case info.Size() == 0:
		return "", nil
	}

	file, err := w.open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := textfile.Prefix(file, limit)
	if err != nil {
		return "", err
	}
	if w.isWindows() {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text, nil
}

// digest returns the SHA-256 of a file.
func (w *workspace) digest(path string) ([]byte, error) {
	file, err := w.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil, err
	}
	return hash.Sum(nil), nil
}
