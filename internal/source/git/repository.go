// Package git gives jobs copies of a repository: of the user's checkout, where it never writes, or of a mirror.
package git

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// NoCommit is GitHub's id for a commit that does not exist.
const NoCommit = "0000000000000000000000000000000000000000"

// Repository is what git says about a folder, which need not be in a repository.
type Repository struct {
	// Root is the folder that becomes the workspace. It may lie below git's top folder.
	Root string
	// Name is "owner/name".
	Name string
	// Remote is the URL of origin, without credentials.
	Remote string
	// Ref is the current branch or, on a detached head, a tag.
	Ref           string
	DefaultBranch string
	// Head has the id NoCommit when there is none.
	Head Commit
	// Before is what a push would replace: the upstream commit, or else Head's parent.
	Before string
	User   string

	// top is git's top folder, and prefix the way from it to Root.
	top, prefix string
	// gitDir is empty if Root is in no repository. commonDir differs from it in a linked worktree.
	gitDir, commonDir string
	objectFormat      string
	// upstream is the commit that the current branch's upstream is at, or "".
	upstream string
	// onBranch is false on a detached head.
	onBranch bool
	// filters holds the config sections of the programs through which git passes files, such as "filter.lfs".
	filters []string
	// mirrored is set for a Mirror, which has no working tree.
	mirrored bool
	// refs holds the object of each branch and tag, by its full name.
	refs map[string]string
}

// Commit is what an event's payload says about a commit.
type Commit struct {
	ID          string `json:"id"`
	Tree        string `json:"tree"`
	Parent      string `json:"parent"`
	AuthorName  string `json:"author_name"`
	AuthorEmail string `json:"author_email"`
	Time        string `json:"time"`
	Message     string `json:"message"`
}

// commitFormat has git log print the commitFields fields that commitOf reads.
const (
	commitFormat = "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%cI%x00%B"
	commitFields = 7
)

func commitOf(fields []string) Commit {
	firstParent, _, _ := strings.Cut(fields[2], " ")
	return Commit{
		ID:          fields[0],
		Tree:        fields[1],
		Parent:      firstParent,
		AuthorName:  fields[3],
		AuthorEmail: fields[4],
		Time:        fields[5],
		Message:     strings.TrimSpace(fields[6]),
	}
}

// Author returns the author's name in a form that is safe as github.actor.
func (c Commit) Author() string { return safeName(c.AuthorName) }

// Open describes the folder root.
func Open(ctx context.Context, root string) (*Repository, error) {
	r := &Repository{
		Root:          root,
		top:           root,
		Name:          "local/" + safeName(filepath.Base(root)),
		Ref:           "refs/heads/main",
		DefaultBranch: "main",
		Head:          Commit{ID: NoCommit},
		Before:        NoCommit,
		objectFormat:  "sha1",
		onBranch:      true,
	}
	// Each start of git takes time, so the questions are asked together.
	// In a repository, each of the first three fails only when what it asks for does not exist.
	var config, commit, refs string
	var queries sync.WaitGroup
	ask := func(answer *string, args ...string) {
		queries.Go(func() { *answer, _ = git(ctx, root, args...) })
	}
	ask(&config, "config", "-z", "--get-regexp", `^(remote\..*\.url|github\.user|user\.name|filter\..*\.(clean|process))$`)
	ask(&commit, "log", "-1", "--no-show-signature", commitFormat, "HEAD", "--")
	ask(&refs, "for-each-ref", refFormat, "refs/heads", "refs/remotes", "refs/tags")
	inRepository, err := r.locate(ctx)
	queries.Wait()
	if err != nil {
		return nil, err
	}
	if !inRepository {
		return r, nil
	}

	r.readConfig(config)
	if fields := strings.SplitN(commit, "\x00", commitFields); len(fields) == commitFields {
		r.Head = commitOf(fields)
	}
	r.findCurrentRef(ctx, refs)
	r.readRefs(refs)
	return r, ctx.Err()
}

// locate finds git's folders, and reports whether Root belongs to a repository.
func (r *Repository) locate(ctx context.Context) (bool, error) {
	questions := []string{"--absolute-git-dir", "--git-common-dir", "--show-prefix", "--show-object-format"}
	out, err := git(ctx, r.Root, append([]string{"rev-parse"}, questions...)...)
	if err != nil {
		if errors.Is(err, exec.ErrNotFound) || strings.Contains(err.Error(), "not a git repository") {
			return false, nil
		}
		return false, err
	}
	answers := strings.Split(out, "\n")
	if len(answers) != len(questions) {
		return false, errors.New("cannot read what git says about " + r.Root)
	}
	prefix := answers[2]
	if prefix != "" && isIgnored(ctx, r.Root) {
		return false, nil // The repository around an ignored folder has nothing to do with it.
	}

	r.gitDir = answers[0]
	r.commonDir = answers[1]
	if !filepath.IsAbs(r.commonDir) {
		r.commonDir = filepath.Join(r.Root, r.commonDir)
	}
	r.prefix = prefix
	r.top = filepath.Join(r.Root, strings.Repeat("../", strings.Count(prefix, "/")))
	r.objectFormat = answers[3]
	return true, nil
}

func isIgnored(ctx context.Context, dir string) bool {
	_, err := git(ctx, dir, "check-ignore", "--quiet", ".")
	return err == nil
}

// findCurrentRef sets Ref to the current branch or, on a detached head, to a tag that is there.
func (r *Repository) findCurrentRef(ctx context.Context, refs string) {
	r.Ref = currentBranch(refs)
	if r.Ref == "" { // A branch with no commit yet is not in the list.
		r.Ref, _ = git(ctx, r.Root, "symbolic-ref", "--quiet", "HEAD")
	}
	r.onBranch = r.Ref != ""
	if !r.onBranch {
		tag, _ := git(ctx, r.Root, "for-each-ref", "--count=1", "--points-at=HEAD", "--format=%(refname)", "refs/tags")
		r.Ref = cmp.Or(tag, "refs/heads/detached")
	}
}

const (
	// refFormat has git list, for each ref, the refFields fields that readRefs reads.
	refFormat = "--format=%(refname) %(objectname) %(upstream) %(symref)%(if)%(HEAD)%(then)" + checkedOut + "%(end)"
	refFields = 4
	// checkedOut ends the current branch's line in that list. No ref's name can hold it.
	checkedOut = "*"
)

func currentBranch(refs string) string {
	for line := range strings.Lines(refs) {
		if strings.HasSuffix(strings.TrimSpace(line), checkedOut) {
			name, _, _ := strings.Cut(line, " ")
			return name
		}
	}
	return ""
}

// readConfig sets User, Remote, Name and filters from the output of git config.
func (r *Repository) readConfig(out string) {
	values := map[string]string{}
	anyRemote := ""
	for _, entry := range splitNul(out) {
		key, value, _ := strings.Cut(entry, "\n")
		values[key] = value
		if strings.HasPrefix(key, "remote.") {
			anyRemote = cmp.Or(anyRemote, value)
		}
		if strings.HasPrefix(key, "filter.") {
			r.filters = append(r.filters, strings.TrimSuffix(key, path.Ext(key)))
		}
	}
	r.User = safeName(cmp.Or(values["github.user"], values["user.name"]))
	remote, name := parseRemote(cmp.Or(values["remote.origin.url"], anyRemote))
	r.Remote = remote
	r.Name = cmp.Or(name, r.Name)
}

// readRefs keeps the refs that git has listed, and finds DefaultBranch and Before among them.
func (r *Repository) readRefs(out string) {
	r.refs = map[string]string{}
	var upstream, remoteDefault string
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		if len(fields) != refFields {
			continue
		}
		name := fields[0]
		if name == "refs/remotes/origin/HEAD" {
			remoteDefault = strings.TrimPrefix(fields[3], "refs/remotes/origin/")
			continue
		}
		r.refs[name] = fields[1]
		if name == r.Ref {
			upstream = fields[2]
		}
	}

	candidates := []string{remoteDefault, "main", "master", strings.TrimPrefix(r.Ref, "refs/heads/")}
	if i := slices.IndexFunc(candidates, func(branch string) bool { return r.BranchTip(branch) != "" }); i >= 0 {
		r.DefaultBranch = candidates[i]
	}
	r.Before = cmp.Or(r.Head.Parent, NoCommit)
	if pushed := r.refs[upstream]; pushed != "" {
		r.upstream = pushed
		if pushed != r.Head.ID {
			r.Before = pushed
		}
	}
}

// BranchTip returns the commit of a branch as origin has it, or else locally; "" if there is none.
func (r *Repository) BranchTip(branch string) string {
	return cmp.Or(r.refs["refs/remotes/origin/"+branch], r.refs["refs/heads/"+branch])
}

// FullRef completes the bare name of a branch, or of a tag that the repository has.
func (r *Repository) FullRef(name string) string {
	switch {
	case name == "" || strings.HasPrefix(name, "refs/"):
		return name
	case r.refs["refs/tags/"+name] != "" && r.BranchTip(name) == "":
		return "refs/tags/" + name
	}
	return "refs/heads/" + name
}
