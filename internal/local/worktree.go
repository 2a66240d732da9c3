package local

import (
	"baton/internal/engine/report"
	"baton/internal/source/git"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// uncommittedChanges returns the value of report.Checkout.Changes for the working tree as it is now.
// Files under home are left out, since they are Baton's own.
//
// The digest covers the name, size and time of each changed file. No content is read, so a large untracked
// file costs nothing. The price is that a file which is written again with the same content counts as another change.
func uncommittedChanges(ctx context.Context, repository *git.Repository, home string) string {
	if repository.Head.ID == git.NoCommit {
		return report.UnknownChanges
	}
	status, err := gitStatus(ctx, repository.Root)
	if err != nil {
		return report.UnknownChanges
	}
	if len(status) == 0 {
		return ""
	}

	top := topFolder(repository.Root)
	var changes bytes.Buffer
	for entry := range strings.SplitSeq(strings.TrimSuffix(string(status), "\x00"), "\x00") {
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

// gitStatus lists the files under root that differ from the commit, each as "XY path" and a NUL.
// It takes no lock and runs no hook in the user's repository.
func gitStatus(ctx context.Context, root string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "git", "--no-optional-locks", "-c", "core.fsmonitor=false",
		"status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", ".")
	cmd.Dir = root
	cmd.WaitDelay = time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return git.IsGitOverride(name)
	})
	return cmd.Output()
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
