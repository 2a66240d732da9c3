package git

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// copyBatch is how many files one goroutine copies.
const copyBatch = 256

// redirect returns a new target for a link, and reports whether the link needs one. Its place in the user's
// tree is original. An absolute link into that tree would let a job write there, so it gets a relative target.
func (r *Repository) redirect(original, link string) (string, bool) {
	target, _ := os.Readlink(link) // What is no link has no target, and is left alone.
	if resolved, err := filepath.EvalSymlinks(filepath.Dir(target)); err == nil && filepath.IsAbs(target) {
		target = filepath.Join(resolved, filepath.Base(target))
	}
	if inside, err := filepath.Rel(r.top, target); err != nil || !filepath.IsLocal(inside) {
		return "", false
	}
	target, err := filepath.Rel(filepath.Dir(original), target)
	return target, err == nil
}

// copyTo copies the working tree. Uncommitted changes are staged, so that `git diff`
// shows only what a job changes, while HEAD stays the commit in github.sha.
func (r *Repository) copyTo(ctx context.Context, dir, exclude string) error {
	if err := r.writeGitDir(dir); err != nil {
		return err
	}
	list := []string{"ls-files", "-z", "--cached", "--others", "--exclude-standard"}
	if r.gitDir == "" {
		list = append([]string{"--git-dir=" + filepath.Join(dir, ".git"), "--work-tree=."}, list...)
	}
	names, err := git(ctx, r.Root, list...)
	if err != nil {
		return err
	}
	if err := r.copyFiles(ctx, splitNul(names), dir, exclude); err != nil {
		return err
	}
	if err := r.copyIndex(dir); err != nil {
		return err
	}
	if err := r.narrowHistory(ctx, dir); err != nil {
		return err
	}
	if _, err := git(ctx, dir, "add", "--all", "--force"); err != nil {
		return err
	}
	if r.Head.ID != NoCommit {
		return nil
	}

	// A folder without any commit gets one, so that the checkout has a HEAD.
	_, err = git(ctx, dir,
		"-c", "user.name=Baton", "-c", "user.email=baton@localhost",
		"commit", "--quiet", "--allow-empty", "--no-gpg-sign", "-m", "Working tree",
	)
	return err
}

// copyFiles copies the named entries of the working tree into dir, less those in the folder exclude.
func (r *Repository) copyFiles(ctx context.Context, names []string, dir, exclude string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	slices.Sort(names)
	for batch := range slices.Chunk(slices.Compact(names), copyBatch) {
		group.Go(func() error {
			for _, name := range batch {
				from := filepath.Join(r.Root, filepath.FromSlash(name))
				if exclude != "" && strings.HasPrefix(from, exclude+string(filepath.Separator)) {
					continue
				}
				if err := r.copyEntry(ctx, name, from, filepath.Join(dir, filepath.FromSlash(name))); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}

func (r *Repository) copyEntry(ctx context.Context, name, from, to string) error {
	info, err := os.Lstat(from)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil // The file is deleted, but still in the index.
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	switch {
	case strings.HasSuffix(name, "/"): // This is an untracked repository inside this one.
		inner, err := git(ctx, from, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		if err != nil {
			return err
		}
		nested := &Repository{Root: from, top: r.top}
		return nested.copyFiles(ctx, splitNul(inner), to, "")
	case info.IsDir(): // This is a submodule, which stays empty unless it is asked for.
		return os.MkdirAll(to, 0o777)
	case info.Mode()&fs.ModeSymlink != 0:
		if target, redirected := r.redirect(from, from); redirected {
			return os.Symlink(target, to)
		}
	}
	return filetree.CopyFile(from, to)
}

// copyIndex spares git from hashing the files that have not changed.
func (r *Repository) copyIndex(dir string) error {
	if r.gitDir == "" || r.prefix != "" {
		return nil
	}
	entries, err := os.ReadDir(r.gitDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if name != "index" && !strings.HasPrefix(name, "sharedindex.") {
			continue
		}
		if err := filetree.CopyFile(filepath.Join(r.gitDir, name), filepath.Join(dir, ".git", name)); err != nil {
			return err
		}
	}
	return nil
}

// copySubmodules copies the working tree of each submodule, and of those inside it, into the checkout in dir.
func (r *Repository) copySubmodules(ctx context.Context, dir string) error {
	if r.gitDir == "" {
		return nil
	}
	names, err := entriesOfMode(ctx, r.Root, modeSubmodule)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return nil
	}
	if _, err := git(ctx, dir, "config", "submodule.active", "."); err != nil {
		return err
	}
	for _, name := range names {
		if err := r.copySubmodule(ctx, name, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Repository) copySubmodule(ctx context.Context, name, to string) error {
	from := filepath.Join(r.Root, name)
	if _, err := os.Lstat(filepath.Join(from, ".git")); err != nil {
		return &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("The submodule '%s' is not checked out in the working tree", name),
			Advice:  "run git submodule update --init --recursive",
		}
	}
	submodule, err := Open(ctx, from)
	if err != nil {
		return fmt.Errorf("open the submodule '%s': %w", name, err)
	}
	submodule.top = r.top
	if err := submodule.copyTo(ctx, to, ""); err != nil {
		return err
	}
	return submodule.copySubmodules(ctx, to)
}
