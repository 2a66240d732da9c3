package git

import (
	"baton/internal/base/filelock"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// Mirror is the folder of a bare copy of a repository's branches and tags. A commit stays in it until Compact.
type Mirror string

// Upstream is what a mirror copies.
type Upstream struct {
	URL string
	// Authorization is a header for an HTTP URL.
	Authorization string
}

// environ returns the variables for a git that contacts the upstream.
// They keep the credentials off git's command line, and keep git from asking for any.
func (u Upstream) environ() []string {
	env := []string{
		"GIT_TERMINAL_PROMPT=0",
		"SSH_ASKPASS_REQUIRE=never",
		"GIT_ALLOW_PROTOCOL=file:git:http:https:ssh",
		// A transfer is given up when it has stalled for two minutes.
		"GIT_HTTP_LOW_SPEED_LIMIT=1",
		"GIT_HTTP_LOW_SPEED_TIME=120",
	}
	if u.Authorization != "" {
		env = append(env,
			"GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=http."+u.URL+".extraHeader",
			"GIT_CONFIG_VALUE_0=Authorization: "+u.Authorization,
		)
	}
	if strings.HasPrefix(u.URL, "http://127.0.0.1:") {
		env = append(env, "no_proxy=*")
	}
	return env
}

func (u Upstream) allRefs(ctx context.Context) (refs map[string]string, defaultBranch string, err error) {
	args := []string{"ls-remote", "--symref", "--end-of-options", u.URL, "HEAD", "refs/heads/*", "refs/tags/*"}
	out, err := gitWithHelpers(ctx, "", u.environ(), args...)
	if err != nil {
		return nil, "", err
	}
	refs = map[string]string{}
	for line := range strings.Lines(out) {
		value, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		isBranchOrTag := strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/")
		if branch, ok := strings.CutPrefix(value, "ref: refs/heads/"); ok && name == "HEAD" {
			defaultBranch = branch
		} else if isBranchOrTag && utf8.ValidString(name) {
			// An annotated tag's line is followed by that of its commit, which replaces it.
			refs[strings.TrimSuffix(name, "^{}")] = value
		}
	}
	return refs, defaultBranch, nil
}

// Lock keeps others from changing the mirror, until the result is closed.
func (m Mirror) Lock(ctx context.Context) (io.Closer, error) {
	if err := os.MkdirAll(filepath.Dir(string(m)), 0o777); err != nil {
		return nil, err
	}
	return filelock.Acquire(ctx, m.lockFile())
}

func (m Mirror) lockFile() string { return string(m) + ".lock" }

// Fetch creates the mirror or brings it up to date. It also fetches the commits given, which no ref may lead to any more.
func (m Mirror) Fetch(ctx context.Context, from Upstream, commits ...string) error {
	settings := []string{
		"-c", "gc.pruneExpire=never",
		"-c", "gc.autoDetach=false",
		"-c", "maintenance.autoDetach=false",
		"-c", "core.fsync=all",
	}
	fetch := []string{
		"fetch", "--quiet", "--prune", "--force", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules",
		"--no-tags", "--end-of-options", from.URL, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*",
	}
	args := slices.Concat(settings, fetch, commits)
	return m.change(ctx, func() error {
		_, err := gitWithHelpers(ctx, string(m), from.environ(), args...)
		if err == nil || !strings.Contains(err.Error(), "cannot lock ref") {
			return err
		}
		// One ref whose name is too long for a file must not keep the others from being fetched.
		if excluded := from.exclusions(ctx); len(excluded) > 0 {
			_, err = gitWithHelpers(ctx, string(m), from.environ(), slices.Concat(args, excluded)...)
		}
		return err
	})
}

// Refs returns the commit of each branch and tag.
func (m Mirror) Refs(ctx context.Context) (map[string]string, error) {
	// The third field is the commit of an annotated tag, and is empty for any other ref.
	const format = "--format=%(refname) %(objectname) %(*objectname)"
	out, err := git(ctx, string(m), "for-each-ref", format, "refs/heads", "refs/tags")
	if err != nil {
		return nil, err
	}
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimRight(line, " \n"), " ") // A name can hold any other kind of space.
		name := fields[0]
		if utf8.ValidString(name) && !isTooLongForAFile(name) { // No payload can name a ref that is not UTF-8.
			refs[name] = fields[len(fields)-1]
		}
	}
	return refs, nil
}

// The lengths of a whole commit id, in git's two object formats.
const (
	sha1Length   = 40
	sha256Length = 64
)

// IsCommitID reports whether a name has the form of a whole id.
func IsCommitID(name string) bool {
	return (len(name) == sha1Length || len(name) == sha256Length) && strings.Trim(name, "0123456789abcdef") == ""
}

// ErrNoCommit is the answer for a name that leads to no commit.
var ErrNoCommit = errors.New("there is no such commit")

// Commit describes the commit that an id or a ref leads to.
func (m Mirror) Commit(ctx context.Context, name string) (Commit, error) {
	commits, err := m.log(ctx, "-1", "--ignore-missing", "--end-of-options", name+"^{commit}")
	if err != nil {
		return Commit{}, err
	}
	if len(commits) == 0 {
		return Commit{}, ErrNoCommit
	}
	return commits[0], nil
}

// Pushed returns the last commits that lead to after and not to before, the oldest first.
func (m Mirror) Pushed(ctx context.Context, before, after string) ([]Commit, error) {
	return m.log(ctx, "--max-count=20", "--reverse", "--ignore-missing", "--end-of-options", after, "^"+before)
}

func (m Mirror) log(ctx context.Context, selection ...string) ([]Commit, error) {
	args := slices.Concat([]string{"log", "-z", "--no-show-signature", commitFormat}, selection, []string{"--"})
	out, err := git(ctx, string(m), args...)
	if err != nil {
		return nil, err
	}
	var commits []Commit
	for fields := strings.Split(out, "\x00"); len(fields) >= commitFields; fields = fields[commitFields:] {
		commits = append(commits, commitOf(fields))
	}
	return commits, nil
}

// Contains reports whether ancestor is in the history of commit.
func (m Mirror) Contains(ctx context.Context, commit, ancestor string) bool {
	_, err := git(ctx, string(m), "merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

// Has reports whether the mirror has the commit with an id, and all that it needs.
func (m Mirror) Has(ctx context.Context, id string) bool {
	if !IsCommitID(id) {
		return false
	}
	if !m.isPacked(id) {
		return m.areWhole(ctx, id)
	}
	_, err := git(ctx, string(m), "cat-file", "-e", id)
	return err == nil
}

// Merges reports whether a commit is head, or a merge of head into another.
func (m Mirror) Merges(ctx context.Context, commit, head string) bool {
	// A commit that is no merge has no second parent, and git then fails.
	secondParent, _ := git(ctx, string(m), "rev-parse", "--verify", "--end-of-options", commit+"^2")
	return commit == head || secondParent == head
}

// ChangedFiles lists the differences in a range of git diff. It reports false when they cannot be told.
func (m Mirror) ChangedFiles(ctx context.Context, commits string) ([]string, bool) {
	out, err := git(ctx, string(m), "diff", "-z", "--name-only", "--no-renames", "--end-of-options", commits, "--")
	return splitNul(out), err == nil
}

// Serve answers a request of git's smart HTTP protocol, or lists the refs if request is nil.
// The protocol is the request's Git-Protocol.
func (m Mirror) Serve(ctx context.Context, protocol string, request io.Reader, answer io.Writer) error {
	args := []string{
		"-c", "uploadpack.allowAnySHA1InWant=true",
		"-c", "uploadpack.hideRefs=" + keptRefs,
		"upload-pack", "--stateless-rpc", ".",
	}
	if request == nil {
		args = append(args, "--advertise-refs")
		if !strings.Contains(protocol, "version=2") {
			fmt.Fprint(answer, "001e# service=git-upload-pack\n0000")
		}
	}
	cmd := command(ctx, string(m), []string{"GIT_PROTOCOL=" + protocol}, args...)
	cmd.Stdin = request
	return runWithHelpers(ctx, cmd, answer)
}

// At returns the repository as a run sees it: with ref at the commit, and its branches on origin.
func (m Mirror) At(ctx context.Context, ref, commit, origin string) (*Repository, error) {
	r := &Repository{
		Root:         string(m),
		Remote:       origin,
		Ref:          ref,
		Head:         Commit{ID: commit},
		top:          string(m),
		gitDir:       string(m),
		commonDir:    string(m),
		objectFormat: "sha1",
		onBranch:     strings.HasPrefix(ref, "refs/heads/"),
		mirrored:     true,
		refs:         map[string]string{},
	}
	out, err := git(ctx, string(m), "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(out) {
		name, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		r.refs[strings.Replace(name, "refs/heads/", "refs/remotes/origin/", 1)] = id
	}
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		r.refs[ref] = commit
		r.refs["refs/remotes/origin/"+branch] = commit
	}
	return r, nil
}

// Exists reports whether the mirror has been created.
func (m Mirror) Exists() bool {
	_, err := os.Stat(filepath.Join(string(m), "objects", "pack"))
	return err == nil
}
