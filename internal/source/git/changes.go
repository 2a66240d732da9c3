package git

import "context"

// UnpushedFiles lists what a push of the working tree would change or, with nothing to push, what the last commit did.
func (r *Repository) UnpushedFiles(ctx context.Context) ([]string, bool) {
	switch trunk := r.BranchTip(r.DefaultBranch); {
	case r.upstream == r.Head.ID:
		if files, known := r.ChangedFiles(ctx, r.Head.ID); len(files) > 0 {
			return files, known
		}
	case r.upstream == "" && r.Ref != "refs/heads/"+r.DefaultBranch && trunk != "" && trunk != r.Head.ID:
		return r.ChangedFiles(ctx, trunk) // This is a new branch.
	}
	return r.ChangedFiles(ctx, r.Before)
}

// ChangedFiles lists how the working tree differs from where it branched off a commit.
// It reports false when that cannot be told.
func (r *Repository) ChangedFiles(ctx context.Context, since string) ([]string, bool) {
	if r.gitDir == "" || since == NoCommit {
		return nil, false
	}
	base, err := git(ctx, r.Root, "merge-base", "--end-of-options", since, "HEAD")
	if err != nil {
		return nil, false
	}
	staged, err := git(ctx, r.Root, "diff-index", "-z", "--name-only", "--relative", "--cached", base, "--")
	if err != nil {
		return nil, false
	}
	edited, err := git(ctx, r.Root, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
	if err != nil {
		return nil, false
	}
	return splitNul(staged + edited), true
}
