package git

import (
	"baton/internal/base/filetree"
	"baton/internal/base/once"
	"baton/internal/engine/result"
	"baton/internal/job"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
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
	// made counts the forms, to give each a folder.
	made atomic.Int64
}

// Snapshot returns a snapshot that keeps its copies under dir. Nothing is copied until it is asked for, or after ctx ends.
func (r *Repository) Snapshot(ctx context.Context, dir, exclude string) *Snapshot {
	return &Snapshot{repository: r, dir: dir, exclude: exclude, lifetime: ctx}
}

// Take starts copying now, so that later edits do not reach the run.
func (s *Snapshot) Take() {
	plain := job.CheckoutRequest{}
	s.forms.Start(plain, func() (job.Checkout, error) { return s.makeForm(plain) })
}

// Wait returns when no copying is under way.
func (s *Snapshot) Wait() { s.forms.Wait() }

// Checkout implements job.Source.
func (s *Snapshot) Checkout(ctx context.Context, request job.CheckoutRequest) (job.Checkout, error) {
	if !s.repository.mirrored {
		request.LFS = false // A working tree has the large files already.
	}
	return s.forms.Do(ctx, request, func() (job.Checkout, error) { return s.makeForm(request) })
}

// makeForm makes the checkout for one kind of request, and explains a failure for lack of git.
func (s *Snapshot) makeForm(request job.CheckoutRequest) (job.Checkout, error) {
	checkout, err := s.build(s.lifetime, request)
	if errors.Is(err, exec.ErrNotFound) {
		return job.Checkout{}, &result.Fault{
			Cause:   result.CauseConfig,
			Message: "Checking out needs git, which is not on PATH",
			Advice:  "install git",
		}
	}
	return checkout, err
}

func (s *Snapshot) build(ctx context.Context, request job.CheckoutRequest) (job.Checkout, error) {
	dir := filepath.Join(s.dir, strconv.FormatInt(s.made.Add(1), 10))
	if err := s.fill(ctx, request, dir); err != nil {
		return job.Checkout{}, err
	}
	if request.Submodules && !s.repository.mirrored {
		if err := s.repository.copySubmodules(ctx, dir); err != nil {
			return job.Checkout{}, err
		}
	}
	if request.Sparse != "" {
		if err := makeSparse(ctx, request, dir); err != nil {
			return job.Checkout{}, err
		}
	}

	commit, err := git(ctx, dir, "rev-parse", "HEAD")
	if err != nil {
		return job.Checkout{}, err
	}
	checkout := job.Checkout{Dir: dir, Commit: commit, Of: "the working tree"}
	if s.repository.mirrored {
		checkout.Of = s.repository.Ref
	}
	if request.Standalone {
		if err := s.repository.detach(ctx, checkout, request.Depth); err != nil {
			return job.Checkout{}, err
		}
	}
	return checkout, nil
}

// fill puts the files of the requested commit, or of the working tree, in dir.
func (s *Snapshot) fill(ctx context.Context, request job.CheckoutRequest, dir string) error {
	switch {
	case s.repository.mirrored:
		return s.repository.checkOutMirrored(ctx, request, dir)
	case request.Ref != "" && (request.Submodules || s.repository.prefix != ""):
		return job.NotServed("it is of another ref, with submodules or from a subfolder")
	case request.Ref != "":
		return s.repository.checkOut(ctx, request.Ref, dir)
	case request == job.CheckoutRequest{}:
		return s.repository.copyTo(ctx, dir, s.exclude)
	}
	// Every other form starts from the plain one, so that all show the working tree of the same moment.
	plain, err := s.Checkout(ctx, job.CheckoutRequest{})
	if err != nil {
		return err
	}
	return filetree.Copy(ctx, plain.Dir, dir)
}

// makeSparse removes the files that a sparse checkout does not ask for.
func makeSparse(ctx context.Context, request job.CheckoutRequest, dir string) error {
	// Git takes a copied file with another time for a changed one, and would leave it in place.
	if _, err := git(ctx, dir, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
		return err
	}
	mode := "--cone"
	if request.SparsePatterns {
		mode = "--no-cone"
	}
	args := []string{"sparse-checkout", "set", mode, "--"}
	for line := range strings.Lines(request.Sparse) {
		if entry := strings.TrimSpace(line); entry != "" {
			args = append(args, entry)
		}
	}
	_, err := git(ctx, dir, args...)
	return err
}
