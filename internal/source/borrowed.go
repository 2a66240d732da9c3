package source

import (
	"io/fs"
	"path/filepath"
	"slices"
)

// Borrowed lists the folders of git objects that checkouts read and do not hold: the repository's, and its submodules'.
func (r *Repository) Borrowed() []string {
	if r.gitDir == "" {
		return nil
	}
	dirs := []string{filepath.Join(r.commonDir, "objects")}
	for _, top := range slices.Compact([]string{r.commonDir, r.gitDir}) {
		_ = filepath.WalkDir(filepath.Join(top, "modules"), func(path string, entry fs.DirEntry, err error) error { // most have none
			if err == nil && entry.IsDir() && entry.Name() == "objects" {
				dirs = append(dirs, path)
				return fs.SkipDir
			}
			return err
		})
	}
	return dirs
}
