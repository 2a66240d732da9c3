package git

import (
	"baton/internal/base/filetree"
	"baton/internal/job"
	"context"
	"fmt"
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
		// Most repositories have no such folder, so the error is of no interest.
		_ = filepath.WalkDir(filepath.Join(top, "modules"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && entry.Name() == "objects" {
				dirs = append(dirs, path)
				return fs.SkipDir
			}
			return err
		})
	}
	return dirs
}

// detach gives a checkout the objects that it has borrowed. With a depth, the checkout
// gets only the objects of its last commits, and keeps only the refs that are at its commit.
func (r *Repository) detach(ctx context.Context, checkout job.Checkout, depth int) error {
	gitDir := filepath.Join(checkout.Dir, ".git")
	if depth <= 0 {
		if _, err := git(ctx, checkout.Dir, "repack", "-a", "-d", "-q"); err != nil {
			return err
		}
		return os.Remove(filepath.Join(gitDir, alternatesFile))
	}

	refspecs, err := git(ctx, checkout.Dir, "for-each-ref", "--points-at", checkout.Commit, "--format=%(objectname):%(refname)")
	if err != nil {
		return err
	}
	headFile := filepath.Join(gitDir, "HEAD")
	head, err := os.ReadFile(headFile)
	if err != nil {
		return err
	}
	if err := forgetHistory(gitDir); err != nil {
		return fmt.Errorf("drop the checkout's borrowed history: %w", err)
	}

	args := []string{
		"-c", "fetch.unpackLimit=1",
		"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--update-head-ok",
		"--depth", strconv.Itoa(depth), r.commonDir, checkout.Commit,
	}
	args = append(args, strings.FieldsFunc(refspecs, func(r rune) bool { return r == '\n' })...)
	if _, err := git(ctx, checkout.Dir, args...); err != nil {
		return err
	}
	return os.WriteFile(headFile, head, 0o666)
}

// forgetHistory removes a checkout's borrowed objects, and all that refers to them.
func forgetHistory(gitDir string) error {
	for _, name := range []string{alternatesFile, "packed-refs"} {
		if err := os.Remove(filepath.Join(gitDir, name)); err != nil {
			return err
		}
	}
	if err := filetree.Empty(filepath.Join(gitDir, "refs")); err != nil {
		return err
	}
	if err := filetree.Remove(filepath.Join(gitDir, "logs")); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(gitDir, "HEAD"), []byte("ref: refs/heads/unborn\n"), 0o666)
}
