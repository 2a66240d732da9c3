package source

import (
	"baton/internal/filetree"
	"baton/internal/job"
	"baton/internal/result"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// Snapshot is a copy of the working tree, taken once, from which every job's
// checkout is copied. Its git history is borrowed from the user's repository.
type Snapshot struct {
	repository *Repository
	dir        string
	// exclude is a folder, such as Baton's own, to leave out if it lies in the working tree.
	exclude string
	// lifetime bounds the copying, which jobs share and so must not cancel.
	lifetime context.Context
	working  sync.WaitGroup

	mu    sync.Mutex
	forms map[job.CheckoutRequest]*form
}

// form is the snapshot as one kind of request wants it.
type form struct {
	ready    chan struct{}
	checkout job.Checkout
	err      error
}

// Snapshot keeps copies under dir. Nothing is copied until it is asked for, or after ctx ends.
func (r *Repository) Snapshot(ctx context.Context, dir, exclude string) *Snapshot {
	return &Snapshot{repository: r, dir: dir, exclude: exclude, lifetime: ctx, forms: map[job.CheckoutRequest]*form{}}
}

// Take starts copying now, so that later edits do not reach the run.
func (s *Snapshot) Take() { s.form(job.CheckoutRequest{}) }

// Wait returns when no copying is under way.
func (s *Snapshot) Wait() { s.working.Wait() }

// Checkout implements job.Source.
func (s *Snapshot) Checkout(ctx context.Context, request job.CheckoutRequest) (job.Checkout, error) {
	f := s.form(request)
	select {
	case <-f.ready:
		return f.checkout, f.err
	case <-ctx.Done():
		return job.Checkout{}, context.Cause(ctx)
	}
}

func (s *Snapshot) form(request job.CheckoutRequest) *form {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.forms[request]; f != nil {
		return f
	}
	f := &form{ready: make(chan struct{}), checkout: job.Checkout{Dir: filepath.Join(s.dir, strconv.Itoa(len(s.forms)))}}
	s.forms[request] = f
	s.working.Go(func() {
		defer close(f.ready)
		if f.err = s.build(s.lifetime, request, f.checkout.Dir); f.err == nil {
			f.checkout.Commit, f.err = git(s.lifetime, f.checkout.Dir, "rev-parse", "HEAD")
		}
		if errors.Is(f.err, exec.ErrNotFound) {
			f.err = &result.Fault{Cause: result.CauseConfig, Message: "Checking out needs git, which is not on PATH", Advice: "install git"}
		}
	})
	return f
}

func (s *Snapshot) build(ctx context.Context, request job.CheckoutRequest, dir string) (err error) {
	switch {
	case request.Ref != "" && (request.Submodules || s.repository.prefix != ""):
		return job.ErrNotServed
	case request.Ref != "":
		err = s.repository.checkOut(ctx, request.Ref, dir)
	case request == job.CheckoutRequest{}:
		return s.repository.copyTo(ctx, dir, s.exclude)
	default:
		var plain job.Checkout
		if plain, err = s.Checkout(ctx, job.CheckoutRequest{}); err == nil {
			err = filetree.Copy(ctx, plain.Dir, dir)
		}
	}
	if err == nil && request.Submodules {
		err = s.repository.copySubmodules(ctx, dir)
	}
	if err == nil && request.Sparse != "" {
		args := []string{"sparse-checkout", "set", map[bool]string{false: "--cone", true: "--no-cone"}[request.SparsePatterns], "--"}
		for line := range strings.Lines(request.Sparse) {
			args = append(args, strings.TrimSpace(line))
		}
		_, err = git(ctx, dir, slices.DeleteFunc(args, func(arg string) bool { return arg == "" })...)
	}
	return err
}

// checkOut makes a checkout of another commit of the repository.
func (r *Repository) checkOut(ctx context.Context, ref, dir string) error {
	if err := r.writeGitDir(dir); err != nil {
		return err
	}
	branch := strings.TrimPrefix(ref, "refs/heads/")
	if tip := cmp.Or(r.refs["refs/heads/"+branch], r.BranchTip(branch)); tip != "" {
		_, err := git(ctx, dir, "checkout", "--quiet", "--force", "-B", branch, tip)
		return err
	}
	commit, err := git(ctx, dir, "rev-parse", "--verify", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return job.ErrNotServed
	}
	_, err = git(ctx, dir, "checkout", "--quiet", "--force", "--detach", commit)
	return err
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
	if err := cmp.Or(r.copyFiles(ctx, splitNul(names), dir, exclude), r.copyIndex(dir)); err != nil {
		return err
	}
	if _, err := git(ctx, dir, "add", "--all", "--force"); err != nil || r.Head.ID != NoCommit {
		return err
	}
	_, err = git(ctx, dir, "-c", "user.name=Baton", "-c", "user.email=baton@localhost", "commit", "--quiet", "--allow-empty", "--no-gpg-sign", "-m", "Working tree")
	return err
}

func (r *Repository) copyFiles(ctx context.Context, names []string, dir, exclude string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	slices.Sort(names)
	for batch := range slices.Chunk(slices.Compact(names), 256) {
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
		return nil // deleted, but still in the index
	}
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(to), 0o777)); err != nil {
		return err
	}
	switch {
	case strings.HasSuffix(name, "/"): // an untracked repository inside this one
		inner, err := git(ctx, from, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		return cmp.Or(err, (&Repository{Root: from}).copyFiles(ctx, splitNul(inner), to, ""))
	case info.IsDir(): // a submodule, empty unless asked for
		return os.MkdirAll(to, 0o777)
	case info.Mode()&fs.ModeSymlink != 0:
		// An absolute link into the working tree would let a job write to the original.
		target, _ := os.Readlink(from)
		if inside, err := filepath.Rel(r.Root, target); filepath.IsAbs(target) && err == nil && filepath.IsLocal(inside) {
			relative, err := filepath.Rel(filepath.Dir(from), target)
			return cmp.Or(err, os.Symlink(relative, to))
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
	for _, entry := range entries {
		if name := entry.Name(); name == "index" || strings.HasPrefix(name, "sharedindex.") {
			err = cmp.Or(err, filetree.CopyFile(filepath.Join(r.gitDir, name), filepath.Join(dir, ".git", name)))
		}
	}
	return err
}

func (r *Repository) copySubmodules(ctx context.Context, dir string) error {
	index, err := git(ctx, r.Root, "ls-files", "-z", "--stage")
	if err != nil || r.gitDir == "" {
		return nil //nolint:nilerr // a folder that is no repository has no submodules
	}
	for _, entry := range splitNul(index) {
		mode, name, _ := strings.Cut(entry, "\t")
		if !strings.HasPrefix(mode, "160000 ") {
			continue
		}
		from, to := filepath.Join(r.Root, name), filepath.Join(dir, name)
		if _, err := os.Lstat(filepath.Join(from, ".git")); err != nil {
			return &result.Fault{
				Cause:   result.CauseConfig,
				Message: fmt.Sprintf("The submodule '%s' is not checked out in the working tree", name),
				Advice:  "run git submodule update --init --recursive",
			}
		}
		submodule, err := Open(ctx, from)
		if err != nil {
			return err
		}
		if err := cmp.Or(submodule.copyTo(ctx, to, ""), submodule.copySubmodules(ctx, to)); err != nil {
			return err
		}
	}
	return nil
}
