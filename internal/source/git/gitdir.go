package git

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// alternatesFile, in a git folder, names the folders that objects are borrowed from.
const alternatesFile = "objects/info/alternates"

// writeGitDir makes dir/.git, with the repository's branches and tags. It borrows the
// repository's objects, which git reads as an alternate and so never changes.
func (r *Repository) writeGitDir(dir string) error {
	head := r.Head.ID
	if r.onBranch {
		head = "ref: " + r.Ref
	}
	files := map[string]string{"HEAD": head + "\n", "config": r.gitConfig(), "packed-refs": r.packedRefs()}
	if r.gitDir != "" {
		files[alternatesFile] = filepath.Join(r.commonDir, "objects") + "\n"
		if shallow, err := os.ReadFile(filepath.Join(r.commonDir, "shallow")); err == nil {
			files["shallow"] = string(shallow)
		}
	}

	gitDir := filepath.Join(dir, ".git")
	for _, folder := range []string{"objects/info", "refs"} {
		if err := os.MkdirAll(filepath.Join(gitDir, folder), 0o777); err != nil {
			return err
		}
	}
	// This is how git init finds out that a file system ignores case.
	if _, err := os.Lstat(filepath.Join(dir, ".GIT")); err == nil {
		files["config"] += "[core]\n\tignorecase = true\n"
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(gitDir, name), []byte(content), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// gitConfig returns the text of a checkout's .git/config.
func (r *Repository) gitConfig() string {
	config := fmt.Sprintf("[core]\n\tbare = false\n\tfilemode = %t\n", runtime.GOOS != "windows")
	// These two settings keep the index valid in a copy, which has other inodes.
	config += "\tcheckStat = minimal\n\ttrustctime = false\n"
	if runtime.GOOS == "darwin" {
		config += "\tprecomposeunicode = true\n"
	}
	if r.objectFormat == "sha1" {
		config += "\trepositoryformatversion = 0\n"
	} else {
		config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = " + r.objectFormat + "\n"
	}
	config += "[gc]\n\tauto = 0\n"
	if r.gitDir == "" {
		return config
	}
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(cmp.Or(r.Remote, r.commonDir))
	config += "[remote \"origin\"]\n\turl = \"" + quoted + "\"\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n"
	branch := strings.TrimPrefix(r.Ref, "refs/heads/")
	isOnOrigin := r.Remote == "" || r.refs["refs/remotes/origin/"+branch] != ""
	if r.onBranch && isOnOrigin && !strings.Contains(branch, `"`) {
		config = fmt.Sprintf("[branch \"%s\"]\n\tremote = origin\n\tmerge = \"%s\"\n", branch, r.Ref) + config
	}
	if r.Remote == "" { // The user's repository stands in for origin, but only to fetch from.
		config += "\tpushurl = baton-does-not-push-to-your-checkout\n"
	}
	return config
}

// narrowHistory makes recent commits show only the subfolder that is the workspace, so
// that git agrees with the files. Their trees are replaced, so they keep their ids.
func (r *Repository) narrowHistory(ctx context.Context, dir string) error {
	if r.prefix == "" || r.Head.ID == NoCommit {
		return nil
	}
	trees, err := git(ctx, r.Root, "log", "--max-count=1000", "--no-show-signature", "--format=%T", "HEAD", "--")
	if err != nil {
		return err
	}
	tops := slices.Compact(slices.Sorted(strings.FieldsSeq(trees)))
	empty, err := git(ctx, dir, "mktree")
	if err != nil {
		return err
	}
	var wanted strings.Builder
	for _, top := range tops {
		fmt.Fprintf(&wanted, "%s:%s\n", top, r.prefix)
	}
	found, err := gitWithInput(ctx, r.Root, wanted.String(), "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return err
	}

	packed := r.packedRefs()
	for i, subtree := range strings.SplitN(found, "\n", len(tops)) {
		if strings.HasSuffix(subtree, " missing") {
			subtree = empty
		}
		if subtree != tops[i] {
			packed += subtree + " refs/replace/" + tops[i] + "\n"
		}
	}
	return os.WriteFile(filepath.Join(dir, ".git", "packed-refs"), []byte(packed), 0o666)
}

// packedRefs returns the text of a checkout's .git/packed-refs.
func (r *Repository) packedRefs() string {
	refs := maps.Clone(r.refs)
	for name, commit := range r.refs {
		// On GitHub every branch is on origin, and workflows compare against origin/<branch>.
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok && r.Remote == "" {
			refs["refs/remotes/origin/"+branch] = commit
		}
	}
	var packed strings.Builder
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		fmt.Fprintf(&packed, "%s %s\n", refs[name], name)
	}
	return packed.String()
}
