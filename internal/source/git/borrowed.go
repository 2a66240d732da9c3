package git

import (
	"baton/internal/base/filetree"
	"baton/internal/job"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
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

// detach gives a checkout the objects that it has borrowed: with a depth, only those of its last commits, and only the refs that lead there.
func (r *Repository) detach(ctx context.Context, checkout job.Checkout, depth int) error {
	gitDir := filepath.Join(checkout.Dir, ".git")
	alternates := filepath.Join(gitDir, "objects", "info", "alternates")
	if depth <= 0 {
		_, err := git(ctx, checkout.Dir, "repack", "-a", "-d", "-q")
		return cmp.Or(err, os.Remove(alternates))
	}
	refs, err := git(ctx, checkout.Dir, "for-each-ref", "--points-at", checkout.Commit, "--format=%(objectname):%(refname)")
	head, headErr := os.ReadFile(filepath.Join(gitDir, "HEAD"))
	if err = cmp.Or(err, headErr); err != nil {
		return err
	}
	err = errors.Join(os.Remove(alternates), os.Remove(filepath.Join(gitDir, "packed-refs")), filetree.Empty(filepath.Join(gitDir, "refs")), filetree.Remove(filepath.Join(gitDir, "logs")),
		os.WriteFile(filepath.Join(gitDir, "HEAD"), []byte("ref: refs/heads/unborn\n"), 0o666))
	if err == nil {
		_, err = git(ctx, checkout.Dir, append([]string{
			"-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--update-head-ok", "--depth", strconv.Itoa(depth), r.commonDir, checkout.Commit,
		}, strings.FieldsFunc(refs, func(r rune) bool { return r == '\n' })...)...)
	}
	return cmp.Or(err, os.WriteFile(filepath.Join(gitDir, "HEAD"), head, 0o666))
}
