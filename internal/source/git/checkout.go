package git

import (
	"baton/internal/engine/result"
	"baton/internal/job"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// checkOutMirrored makes a checkout from a mirror. It leaves submodules to git, which fetches them from their own URLs.
func (r *Repository) checkOutMirrored(ctx context.Context, request job.CheckoutRequest, dir string) error {
	own := r.Head.ID
	if r.onBranch {
		own = r.Ref
	}
	if err := r.checkOut(ctx, cmp.Or(request.Ref, own), dir); err != nil {
		return err
	}
	if request.LFS && usesLFS(ctx, dir) {
		return job.NotServed("it has files in Git LFS")
	}
	if !request.Submodules {
		return nil
	}
	update := []string{"submodule", "update", "--quiet", "--init", "--recursive"}
	if _, err := gitWithHelpers(ctx, dir, []string{"GIT_TERMINAL_PROMPT=0"}, update...); err != nil {
		return &result.Fault{
			Cause:   result.CauseNetwork,
			Message: "Cannot fetch the submodules: " + err.Error(),
			Advice:  "check that the runner can read their URLs",
		}
	}
	return nil
}

func usesLFS(ctx context.Context, dir string) bool {
	_, err := git(ctx, dir, "grep", "--quiet", "filter=lfs", "--", "*.gitattributes")
	return err == nil
}

// checkOut makes a checkout of one of the repository's commits, rather than of its working tree.
func (r *Repository) checkOut(ctx context.Context, ref, dir string) error {
	if err := r.writeGitDir(dir); err != nil {
		return err
	}
	target, err := r.checkoutTarget(ctx, ref, dir)
	if err != nil {
		return err
	}
	args := append([]string{"checkout", "--quiet", "--force"}, target...)
	if r.mirrored {
		_, err := gitWithEnv(ctx, dir, []string{"GIT_LFS_SKIP_SMUDGE=1"}, args...) // A mirror has no large files.
		return err
	}
	if _, err := git(ctx, dir, args...); err != nil {
		return err
	}
	return r.redirectLinks(ctx, dir)
}

// checkoutTarget returns the arguments that have git checkout go to a ref: onto a branch, or else to a detached head.
func (r *Repository) checkoutTarget(ctx context.Context, ref, dir string) ([]string, error) {
	branch := strings.TrimPrefix(ref, "refs/heads/")
	if tip := cmp.Or(r.refs["refs/heads/"+branch], r.BranchTip(branch)); tip != "" {
		return []string{"-B", branch, tip}, nil
	}
	commit, err := git(ctx, dir, "rev-parse", "--verify", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return nil, job.NotServed(fmt.Sprintf("the repository has no ref '%s'", ref))
	}
	return []string{"--detach", commit}, nil
}

// redirectLinks replaces each link in a checkout that would lead into the user's working tree.
func (r *Repository) redirectLinks(ctx context.Context, dir string) error {
	names, err := entriesOfMode(ctx, dir, modeLink)
	if err != nil {
		return err
	}
	for _, name := range names {
		link := filepath.Join(dir, name)
		target, redirected := r.redirect(filepath.Join(r.Root, name), link)
		if !redirected {
			continue
		}
		if err := os.Remove(link); err != nil {
			return err
		}
		if err := os.Symlink(target, link); err != nil {
			return err
		}
	}
	return nil
}

// entriesOfMode lists the paths in a checkout's index that have a mode.
func entriesOfMode(ctx context.Context, dir, mode string) ([]string, error) {
	index, err := git(ctx, dir, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range splitNul(index) {
		if facts, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(facts, mode) {
			names = append(names, name)
		}
	}
	return names, nil
}
