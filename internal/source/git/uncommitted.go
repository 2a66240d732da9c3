package git

import (
	"baton/internal/engine/report"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// UncommittedChanges returns the value of report.Checkout.Changes for the working tree as it is now.
// Files under home are left out, since they are Baton's own.
//
// The digest covers the name, size and time of each changed file. It covers no content, so a large untracked
// file costs nothing. The price is that a file which is written again with the same content counts as another change.
func (r *Repository) UncommittedChanges(ctx context.Context, home string) string {
	if r.Head.ID == NoCommit {
		return report.UnknownChanges
	}
	status, err := r.status(ctx)
	if err != nil {
		return report.UnknownChanges
	}
	if status == "" {
		return ""
	}

	top := topFolder(r.Root)
	var changes bytes.Buffer
	for _, entry := range splitNul(status) {
		const statusWidth = len("XY ")
		name := entry[min(statusWidth, len(entry)):]
		path := filepath.Join(top, filepath.FromSlash(name))
		if strings.HasPrefix(path, home+string(filepath.Separator)) {
			continue
		}
		info, err := os.Lstat(path)
		switch {
		case err != nil:
			fmt.Fprintf(&changes, "%q is deleted\n", name)
		case info.IsDir(): // It is a submodule or another repository, and git does not say what has changed in it.
			return report.UnknownChanges
		default:
			fmt.Fprintf(&changes, "%q %v %d %d\n", name, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
	}
	if changes.Len() == 0 {
		return ""
	}
	const digestBytes = 8
	digest := sha256.Sum256(changes.Bytes())
	return fmt.Sprintf("%x", digest[:digestBytes])
}

// status lists the files under Root that differ from the commit, each as "XY path" and a NUL.
//
// Git reads a tracked file whose time has changed. It must not pass that through the user's filters: they can be slow,
// and that of LFS writes to the repository. So a filtered file whose time has changed counts as changed.
func (r *Repository) status(ctx context.Context) (string, error) {
	var args []string
	for _, filter := range r.filters {
		args = append(args, "-c", filter+".clean=", "-c", filter+".process=", "-c", filter+".required=false")
	}
	args = append(args, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", ".")
	return git(ctx, r.Root, args...)
}

// topFolder returns the folder from which git status gives its paths: the nearest one, from root up, that has a .git.
func topFolder(root string) string {
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved
	}
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return root
}
