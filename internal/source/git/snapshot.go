package git

import (
	"baton/internal/base/filetree"
	"baton/internal/base/once"
	"baton/internal/engine/result"
	"baton/internal/job"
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
	"sync/atomic"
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
	// forms holds the snapshot as each kind of request wants it.
	forms once.Group[job.CheckoutRequest, job.Checkout]
	made  atomic.Int64
}

// Snapshot keeps copies under dir. Nothing is copied until it is asked for, or after ctx ends.
func (r *Repository) Snapshot(ctx context.Context, dir, exclude string) *Snapshot {
	return &Snapshot{repository: r, dir: dir, exclude: exclude, lifetime: ctx}
}

// Take starts copying now, so that later edits do not reach the run.
func (s *Snapshot) Take() { s.forms.Start(job.CheckoutRequest{}, s.maker(job.CheckoutRequest{})) }

// Wait returns when no copying is under way.
func (s *Snapshot) Wait() { s.forms.Wait() }

// Checkout implements job.Source.
func (s *Snapshot) Checkout(ctx context.Context, request job.CheckoutRequest) (job.Checkout, error) {
	request.LFS = request.LFS && s.repository.mirrored // a working tree has the large files already
	return s.forms.Do(ctx, request, s.maker(request))
}

func (s *Snapshot) maker(request job.CheckoutRequest) func() (job.Checkout, error) {
	return func() (checkout job.Checkout, err error) {
		checkout.Of = "the working tree"
		if s.repository.mirrored {
			checkout.Of = s.repository.Ref
		}
		checkout.Dir = filepath.Join(s.dir, strconv.FormatInt(s.made.Add(1), 10))
		err = s.build(s.lifetime, request, checkout.Dir)
		if err == nil {
			checkout.Commit, err = git(s.lifetime, checkout.Dir, "rev-parse", "HEAD")
		}
		if err == nil && request.Standalone {
			err = s.repository.detach(s.lifetime, checkout, request.Depth)
		}
		if errors.Is(err, exec.ErrNotFound) {
			err = &result.Fault{
				Cause:   result.CauseConfig,
				Message: "Checking out needs git, which is not on PATH",
				Advice:  "install git",
			}
		}
		return checkout, err
	}
}

func (s *Snapshot) build(ctx context.Context, request job.CheckoutRequest, dir string) (err error) {
	switch {
	case s.repository.mirrored:
		err = s.repository.checkOutMirrored(ctx, request, dir)
	case request.Ref != "" && (request.Submodules || s.repository.prefix != ""):
		return job.NotServed("it is of another ref, with submodules or from a subfolder")
	case request.Ref != "":
		err = s.repository.checkOut(ctx, request.Ref, dir)
	case request == job.CheckoutRequest{}:
		return s.repository.copyTo(ctx, dir, s.exclude)
	default:
		var plain job.Checkout
		plain, err = s.Checkout(ctx, job.CheckoutRequest{})
		if err == nil {
			err = filetree.Copy(ctx, plain.Dir, dir)
		}
	}
	if err == nil && request.Submodules && !s.repository.mirrored {
		err = s.repository.copySubmodules(ctx, dir)
	}
	if err == nil && request.Sparse != "" {
		args := []string{"sparse-checkout", "set", map[bool]string{false: "--cone", true: "--no-cone"}[request.SparsePatterns], "--"}
		for line := range strings.Lines(request.Sparse) {
			args = append(args, strings.TrimSpace(line))
		}
		// git takes a copied file with another time for a changed one, and would leave it in place.
		_, err = git(ctx, dir, "update-index", "-q", "--ignore-submodules", "--refresh")
		if err == nil {
			_, err = git(ctx, dir, slices.DeleteFunc(args, func(arg string) bool { return arg == "" })...)
		}
	}
	return err
}

// checkOutMirrored leaves submodules to git, which fetches them from where they are.
func (r *Repository) checkOutMirrored(ctx context.Context, request job.CheckoutRequest, dir string) error {
	own := r.Head.ID
	if r.onBranch {
		own = r.Ref
	}
	if err := r.checkOut(ctx, cmp.Or(request.Ref, own), dir); err != nil {
		return err
	}
	if request.LFS {
		if _, err := git(ctx, dir, "grep", "--quiet", "filter=lfs", "--", "*.gitattributes"); err == nil {
			return job.NotServed("it has files in Git LFS")
		}
	}
	if request.Submodules {
		if _, err := run(ctx, command(ctx, dir, []string{"GIT_TERMINAL_PROMPT=0"}, "submodule", "update", "--quiet", "--init", "--recursive")); err != nil {
			return &result.Fault{
				Cause:   result.CauseNetwork,
				Message: "Cannot fetch the submodules: " + err.Error(),
				Advice:  "check that the runner can read their URLs",
			}
		}
	}
	return nil
}

// checkOut makes a checkout of another commit of the repository.
func (r *Repository) checkOut(ctx context.Context, ref, dir string) error {
	if err := r.writeGitDir(dir); err != nil {
		return err
	}
	branch := strings.TrimPrefix(ref, "refs/heads/")
	target := []string{"-B", branch, cmp.Or(r.refs["refs/heads/"+branch], r.BranchTip(branch))}
	if target[2] == "" {
		commit, err := git(ctx, dir, "rev-parse", "--verify", "--end-of-options", ref+"^{commit}")
		if err != nil {
			return job.NotServed(fmt.Sprintf("the repository has no ref '%s'", ref))
		}
		target = []string{"--detach", commit}
	}
	var env []string
	if r.mirrored { // which has no large files
		env = []string{"GIT_LFS_SKIP_SMUDGE=1"}
	}
	if _, err := run(ctx, command(ctx, dir, env, append([]string{"checkout", "--quiet", "--force"}, target...)...)); err != nil || r.mirrored {
		return err
	}
	links, err := entriesOfMode(ctx, dir, "120000")
	for _, name := range links {
		if target, redirected := r.redirect(filepath.Join(r.Root, name), filepath.Join(dir, name)); redirected {
			err = cmp.Or(err, os.Remove(filepath.Join(dir, name)), os.Symlink(target, filepath.Join(dir, name)))
		}
	}
	return err
}

func entriesOfMode(ctx context.Context, dir, mode string) (names []string, err error) {
	index, err := git(ctx, dir, "ls-files", "-z", "--stage")
	for _, entry := range splitNul(index) {
		if facts, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(facts, mode) {
			names = append(names, name)
		}
	}
	return names, err
}

// redirect reads a link whose place in the user's tree is original. An absolute one into
// that tree would let a job write there, so it gets a relative target.
func (r *Repository) redirect(original, link string) (target string, redirected bool) {
	target, _ = os.Readlink(link)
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
	if err := cmp.Or(r.copyFiles(ctx, splitNul(names), dir, exclude), r.copyIndex(dir), r.narrowHistory(ctx, dir)); err != nil {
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
		return cmp.Or(err, (&Repository{Root: from, top: r.top}).copyFiles(ctx, splitNul(inner), to, ""))
	case info.IsDir(): // a submodule, empty unless asked for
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
	for _, entry := range entries {
		if name := entry.Name(); name == "index" || strings.HasPrefix(name, "sharedindex.") {
			err = cmp.Or(err, filetree.CopyFile(filepath.Join(r.gitDir, name), filepath.Join(dir, ".git", name)))
		}
	}
	return err
}

func (r *Repository) copySubmodules(ctx context.Context, dir string) error {
	if r.gitDir == "" {
		return nil
	}
	names, err := entriesOfMode(ctx, r.Root, "160000")
	if err == nil && names != nil {
		_, err = git(ctx, dir, "config", "submodule.active", ".")
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		from := filepath.Join(r.Root, name)
		to := filepath.Join(dir, name)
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
		submodule.top = r.top
		if err := cmp.Or(submodule.copyTo(ctx, to, ""), submodule.copySubmodules(ctx, to)); err != nil {
			return err
		}
	}
	return nil
}
