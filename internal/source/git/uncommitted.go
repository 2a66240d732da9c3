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
// The digest covers the name, size and time of each changed file. No content is read, so a large untracked
// file costs nothing. The price is that a file which is written again with the same content counts as another change.
func (r *Repository) UncommittedChanges(ctx context.Context, home string) string {
	if r.Head.ID == NoCommit {
		return report.UnknownChanges
	}
	// Each entry is "XY path", and ends in a NUL.
	status, err := git(ctx, r.Root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", ".")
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
