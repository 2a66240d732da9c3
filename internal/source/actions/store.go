// Package actions fetches the repositories that hold actions and reusable
// workflows, once, and keeps them by commit.
package actions

import (
	"baton/internal/base/archive"
	"baton/internal/base/download"
	"baton/internal/base/filetree"
	"baton/internal/base/once"
	"baton/internal/base/suggest"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/source/quota"
	"baton/internal/workflow"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Limits returns how much one action may unpack to.
func Limits() archive.Limits { return archive.Limits{Bytes: 2 << 30, Files: 200_000} }

// outageMemory is how long an origin that gave no answer is not asked about refs that the store has.
const outageMemory = 30 * time.Second

// Config says where a store is, and how it is filled.
type Config struct {
	Dir    string
	Origin Origin
	Policy download.Policy
	// Quota is the most bytes that Trim leaves, or 0 for no limit.
	Quota int64
	// Offline serves only what is stored.
	Offline bool
	// Strict forbids settling for what a ref resolved to before. The origin is then tried for as long as Policy allows.
	Strict bool
	// Local maps "owner/repo@ref" or "owner/repo", with the name in lower case, to a folder that stands in for it.
	Local map[string]string
}

// Store serves one run, in which a ref is resolved once. Stores of several processes may share a folder.
//
// Under Dir, HOST/OWNER/REPO/COMMIT is a commit's files, and refs/REF beside it holds what a ref last resolved to.
// The time of modification of a commit's folder is its last use.
type Store struct {
	Config
	// lifetime bounds the downloads, which jobs share and so must not cancel.
	lifetime context.Context
	stop     func()
	fetches  once.Group[workflow.Reference, job.Fetched]
	listings once.Group[string, map[string]string]
	outage   atomic.Pointer[outage]
	// grown is set once a commit has been downloaded.
	grown atomic.Bool
}

// outage is the last time that the origin gave no answer.
type outage struct {
	seen   time.Time
	reason error
}

// New returns a store, which must be closed.
func New(config Config) *Store {
	s := &Store{Config: config}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s
}

// Forget has each ref resolved again when it is next asked for, as a store that outlives a run needs.
func (s *Store) Forget() {
	s.fetches.Forget()
	s.listings.Forget()
}

// Close ends the downloads that nobody waits for any more.
func (s *Store) Close() {
	s.stop()
	s.fetches.Wait()
	s.listings.Wait()
}

var (
	commitID       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9a-fA-F]{40}$`) })
	repositoryName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.-]*/\.?[\w-][\w.-]*$`) })
)

// Fetch implements job.Actions for a reference to another repository. Its error is a *result.Fault, or comes from the disk.
func (s *Store) Fetch(ctx context.Context, ref workflow.Reference) (job.Fetched, error) {
	ref.Path = ""
	ref.Repository = strings.ToLower(ref.Repository)
	if dir := cmp.Or(s.Local[ref.String()], s.Local[ref.Repository]); dir != "" {
		return job.Fetched{Dir: dir}, nil
	}
	if !repositoryName().MatchString(ref.Repository) {
		return job.Fetched{}, &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("'%s' is not the name of a repository", ref.Repository),
		}
	}
	fetched, err := s.fetches.Do(ctx, ref, func() (job.Fetched, error) {
		fetched, err := s.fetch(ref)
		if err != nil {
			return job.Fetched{}, s.explain(ref, err)
		}
		return fetched, nil
	})
	if err != nil || quota.MarkUsed(fetched.Dir) == nil {
		return fetched, err
	}
	// A Trim has removed the files since the ref was resolved.
	if _, err := s.obtain(ref.Repository, fetched.Commit); err != nil {
		return job.Fetched{}, s.explain(ref, err)
	}
	return fetched, nil
}

// path returns a path in the store's folder for a repository.
func (s *Store) path(repository string, elem ...string) string {
	origin := url.QueryEscape(s.Origin.URL.Host + strings.TrimSuffix(s.Origin.URL.Path, "/"))
	return filepath.Join(append([]string{s.Dir, origin, filepath.FromSlash(repository)}, elem...)...)
}

// refPath returns the file that holds what a ref last resolved to.
func (s *Store) refPath(ref workflow.Reference) string {
	return s.path(ref.Repository, "refs", strings.ReplaceAll(url.QueryEscape(ref.Ref), "..", "%2E%2E"))
}

// stored returns where a commit's files belong, and reports whether they are there.
func (s *Store) stored(repository, commit string) (job.Fetched, bool) {
	_, err := os.Stat(s.path(repository, commit))
	return job.Fetched{Dir: s.path(repository, commit), Commit: commit}, err == nil && commitID().MatchString(commit)
}

var errOffline = errors.New("it is not in the store, and Baton is offline")

func (s *Store) fetch(ref workflow.Reference) (job.Fetched, error) {
	if commitID().MatchString(ref.Ref) {
		return s.obtain(ref.Repository, strings.ToLower(ref.Ref))
	}
	remembered, _ := os.ReadFile(s.refPath(ref)) // A ref that was never resolved has no file.
	previous, hasPrevious := s.stored(ref.Repository, string(remembered))
	hasPrevious = hasPrevious && !s.Strict
	policy := s.Policy
	switch {
	case s.Offline && hasPrevious:
		return previous, nil
	case s.Offline:
		return job.Fetched{}, errOffline
	case hasPrevious:
		if last := s.outage.Load(); last != nil && time.Since(last.seen) < outageMemory {
			return stale(ref, previous, last.reason), nil
		}
		policy = policy.Impatient()
	}
	fetched, err := s.resolve(policy, ref)
	if _, down := errors.AsType[*download.Unreachable](err); down && hasPrevious {
		return stale(ref, previous, err), nil
	}
	if err != nil {
		return job.Fetched{}, err
	}
	if fetched.Commit != previous.Commit {
		if err := filetree.WriteAtomically(s.refPath(ref), []byte(fetched.Commit)); err != nil {
			return job.Fetched{}, err
		}
	}
	return fetched, nil
}

// stale returns what a ref resolved to before, with a notice that says why.
func stale(ref workflow.Reference, previous job.Fetched, reason error) job.Fetched {
	const notice = "%s could not be refreshed, so it is served from the store, at %.12s as last resolved: %v"
	previous.Notice = fmt.Sprintf(notice, ref, previous.Commit, reason)
	return previous
}

// resolve asks the origin which commit a ref is at, and returns that commit's files.
func (s *Store) resolve(policy download.Policy, ref workflow.Reference) (job.Fetched, error) {
	refs, err := s.listRefs(policy, ref.Repository)
	if err != nil {
		return job.Fetched{}, err
	}
	if commit := pick(refs, ref.Ref); commit != "" {
		return s.obtain(ref.Repository, commit)
	}
	var names []string
	for _, fullName := range slices.Sorted(maps.Keys(refs)) {
		_, name, _ := strings.Cut(strings.TrimPrefix(fullName, "refs/"), "/")
		names = append(names, name)
	}
	return job.Fetched{}, &result.Fault{
		Cause:   result.CauseConfig,
		Message: fmt.Sprintf("%s has no tag or branch '%s'", ref.Repository, ref.Ref),
		Advice:  cmp.Or(suggest.Hint(ref.Ref, names), "name a tag, a branch or a whole commit id"),
	}
}

// listRefs asks for a repository's refs once, and notes an origin that gives no answer.
func (s *Store) listRefs(policy download.Policy, repository string) (map[string]string, error) {
	// The key holds the policy's patience, so that an impatient failure does not answer a caller who would wait.
	key := fmt.Sprint(repository, " ", policy.Stall)
	return s.listings.Do(s.lifetime, key, func() (map[string]string, error) {
		refs, err := s.Origin.refs(s.lifetime, policy, repository)
		if failure, down := errors.AsType[*download.Unreachable](err); down && !failure.Answered {
			s.outage.Store(&outage{seen: time.Now(), reason: err})
		}
		return refs, err
	})
}

// obtain returns a commit's files. They are unpacked aside and then renamed, so a folder that exists is whole.
func (s *Store) obtain(repository, commit string) (job.Fetched, error) {
	fetched, present := s.stored(repository, commit)
	if present {
		return fetched, nil
	}
	if s.Offline {
		return job.Fetched{}, errOffline
	}
	s.grown.Store(true)
	err := filetree.Install(s.lifetime, fetched.Dir, "", func(scratch *os.File, staging string) error {
		fetchInto := func(policy download.Policy, request download.Request) error {
			request.Accept = func(file *os.File) error { return download.Unpack(file, staging, Limits()) }
			return policy.Fetch(s.lifetime, request, scratch)
		}
		return s.Origin.archive(s.Policy, repository, commit, fetchInto)
	})
	if err != nil {
		return job.Fetched{}, err
	}
	return fetched, nil
}

// explain turns the failure of a download into a fault with a cause and advice. It returns any other error as it is.
func (s *Store) explain(ref workflow.Reference, err error) error {
	fault := &result.Fault{Cause: result.CauseNetwork, Message: fmt.Sprintf("Cannot fetch %s: %v", ref, err)}
	_, down := errors.AsType[*download.Unreachable](err)
	refused := isRefusal(err)
	_, unusable := errors.AsType[download.Final](err)
	switch {
	case errors.Is(err, errOffline):
		fault.Advice = "run 'baton actions prefetch' while online"
	case down:
		fault.Advice = "check the network and the proxy variables, or name a mirror with --actions-origin"
	case refused && s.Origin.Token == "":
		fault.Cause = result.CauseConfig
		fault.Advice = "check its name; a private repository needs a token, such as -s GITHUB_TOKEN"
	case refused:
		fault.Cause = result.CauseConfig
		fault.Advice = "check its name, and that the token is valid and can read it"
	case unusable:
		fault.Cause = result.CauseConfig
	default:
		return err
	}
	return fault
}
