// Package git gives jobs copies of a repository: of the user's checkout, where it never writes, or of a mirror.
package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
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
	top, prefix                     string
	gitDir, commonDir, objectFormat string
	upstream                        string
	onBranch, mirrored              bool
	refs                            map[string]string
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

const (
	commitFormat = "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%cI%x00%B"
	commitFields = 7
)

func commitOf(f []string) Commit {
	parent, _, _ := strings.Cut(f[2], " ")
	return Commit{f[0], f[1], parent, f[3], f[4], f[5], strings.TrimSpace(f[6])}
}

// Author is the author's name in a form that is safe as github.actor.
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
	// In a repository, each of these fails only when what it asks for does not exist.
	var config, commit, refs string
	var queries sync.WaitGroup
	ask := func(answer *string, args ...string) { queries.Go(func() { *answer, _ = git(ctx, root, args...) }) }
	ask(&config, "config", "-z", "--get-regexp", `^(remote\..*\.url|github\.user|user\.name)$`)
	ask(&commit, "log", "-1", "--no-show-signature", commitFormat, "HEAD", "--")
	ask(&refs, "for-each-ref", "--format=%(refname) %(objectname) %(upstream) %(symref)%(if)%(HEAD)%(then)"+checkedOut+"%(end)", "refs/heads", "refs/remotes", "refs/tags")
	out, err := git(ctx, root, "rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-prefix", "--show-object-format")
	queries.Wait()
	if errors.Is(err, exec.ErrNotFound) || err != nil && strings.Contains(err.Error(), "not a git repository") {
		return r, nil
	}
	fields := strings.Split(out, "\n")
	if err != nil || len(fields) != 4 {
		return nil, cmp.Or(err, errors.New("cannot read what git says about "+root))
	}
	if fields[2] != "" {
		if _, err := git(ctx, root, "check-ignore", "--quiet", "."); err == nil {
			return r, nil // the repository around it has nothing to do with it
		}
	}
	r.gitDir = fields[0]
	r.commonDir = fields[1]
	r.prefix = fields[2]
	r.objectFormat = fields[3]
	r.top = filepath.Join(root, strings.Repeat("../", strings.Count(r.prefix, "/")))
	if !filepath.IsAbs(r.commonDir) {
		r.commonDir = filepath.Join(root, r.commonDir)
	}

	r.readConfig(config)
	if f := strings.SplitN(commit, "\x00", commitFields); len(f) == commitFields {
		r.Head = commitOf(f)
	}
	branch := currentBranch(refs)
	if branch == "" { // none, or one with no commit yet
		branch, _ = git(ctx, root, "symbolic-ref", "--quiet", "HEAD")
	}
	r.Ref = branch
	r.onBranch = branch != ""
	if !r.onBranch {
		tags, _ := git(ctx, root, "for-each-ref", "--count=1", "--points-at=HEAD", "--format=%(refname)", "refs/tags")
		r.Ref = cmp.Or(tags, "refs/heads/detached")
	}
	r.readRefs(refs)
	return r, ctx.Err()
}

// checkedOut ends the current branch's line in a list of refs. No ref's name can hold it.
const checkedOut = "*"

func currentBranch(refs string) string {
	for line := range strings.Lines(refs) {
		if strings.HasSuffix(strings.TrimSpace(line), checkedOut) {
			name, _, _ := strings.Cut(line, " ")
			return name
		}
	}
	return ""
}

func (r *Repository) readConfig(out string) {
	values := map[string]string{}
	anyRemote := ""
	for _, entry := range splitNul(out) {
		key, value, _ := strings.Cut(entry, "\n")
		values[key] = value
		if strings.HasPrefix(key, "remote.") {
			anyRemote = cmp.Or(anyRemote, value)
		}
	}
	r.User = safeName(cmp.Or(values["github.user"], values["user.name"]))
	var name string
	r.Remote, name = parseRemote(cmp.Or(values["remote.origin.url"], anyRemote))
	r.Name = cmp.Or(name, r.Name)
}

// StorageKey is what the caches and artifacts of the repository called name are kept under, in lower case:
// "host/owner/name" or, for a name that comes from the folder, that name and a digest of the folder's path.
// The host is the remote's, or else that of the URL server.
func (r *Repository) StorageKey(server, name string) string {
	if r.Remote == "" && strings.EqualFold(name, r.Name) {
		digest := sha256.Sum256([]byte(r.Root))
		return fmt.Sprintf("%s@%x", strings.ToLower(name), digest[:6])
	}
	return strings.ToLower(hostOf(cmp.Or(r.Remote, server)) + "/" + name)
}

// Forge returns the web address of the host that a remote is on, or "" for a folder.
func Forge(remote string) string {
	clean, _ := parseRemote(remote)
	if parsed, err := url.Parse(clean); err == nil && strings.HasPrefix(parsed.Scheme, "http") {
		return parsed.Scheme + "://" + parsed.Host
	} else if clean == "" {
		return ""
	}
	return "https://" + hostOf(clean)
}

// hostOf leaves out the user and the port, which differ between the ways to reach one server.
func hostOf(remote string) string {
	if parsed, err := url.Parse(remote); err == nil && parsed.Host != "" {
		return parsed.Hostname()
	}
	host, _, _ := strings.Cut(remote, ":")
	return host[strings.LastIndex(host, "@")+1:]
}

// parseRemote returns a hosted remote's URL without credentials, and its "owner/name".
func parseRemote(remote string) (clean, name string) {
	host, path, _ := strings.Cut(remote, ":") // git@host:owner/name
	if strings.Contains(remote, "://") {
		parsed, err := url.Parse(remote)
		if err != nil {
			return "", ""
		}
		if parsed.Scheme != "ssh" {
			parsed.User = nil
		}
		remote = parsed.String()
		host = parsed.Host
		path = parsed.Path
	}
	segments := strings.Split(strings.TrimSuffix(strings.Trim(path, "/"), ".git"), "/")
	if len(host) < 2 || strings.Contains(host, "/") || len(segments) < 2 {
		return "", ""
	}
	return remote, safeName(segments[len(segments)-2]) + "/" + safeName(segments[len(segments)-1])
}

// safeName keeps to the characters that GitHub allows in a name, since workflows use these unquoted.
func safeName(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '.' && name != "." && name != ".." {
			return r
		}
		return '-'
	}, name)
}

// ValidName reports whether name has the form "owner/name".
func ValidName(name string) bool {
	owner, repository, _ := strings.Cut(name, "/")
	return owner != "" && repository != "" && safeName(owner) == owner && safeName(repository) == repository
}

func (r *Repository) readRefs(out string) {
	r.refs = map[string]string{}
	var upstream, remoteDefault string
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		switch {
		case len(f) != 4:
		case f[0] == "refs/remotes/origin/HEAD":
			remoteDefault = strings.TrimPrefix(f[3], "refs/remotes/origin/")
		case f[0] == r.Ref:
			r.refs[f[0]] = f[1]
			upstream = f[2]
		default:
			r.refs[f[0]] = f[1]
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

// UnpushedFiles lists what a push of the working tree would change or, with nothing to push, what the last commit did.
func (r *Repository) UnpushedFiles(ctx context.Context) ([]string, bool) {
	switch trunk := r.BranchTip(r.DefaultBranch); {
	case r.upstream == r.Head.ID:
		if files, known := r.ChangedFiles(ctx, r.Head.ID); len(files) > 0 {
			return files, known
		}
	case r.upstream == "" && r.Ref != "refs/heads/"+r.DefaultBranch && trunk != "" && trunk != r.Head.ID:
		return r.ChangedFiles(ctx, trunk) // a new branch
	}
	return r.ChangedFiles(ctx, r.Before)
}

// ChangedFiles lists how the working tree differs from where it branched off a commit.
// It reports false when that cannot be told.
func (r *Repository) ChangedFiles(ctx context.Context, since string) ([]string, bool) {
	if r.gitDir == "" || since == NoCommit {
		return nil, false
	}
	base, baseErr := git(ctx, r.Root, "merge-base", "--end-of-options", since, "HEAD")
	if baseErr != nil {
		return nil, false
	}
	changed, diffErr := git(ctx, r.Root, "diff-index", "-z", "--name-only", "--relative", "--cached", base, "--")
	edited, editedErr := git(ctx, r.Root, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
	return splitNul(changed + edited), diffErr == nil && editedErr == nil
}
