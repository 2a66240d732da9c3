package daemon

import (
	"baton/internal/base/download"
	"baton/internal/base/filetree"
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/rpc"
	"baton/internal/source/git"
	"baton/internal/workflow"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// maxAction is above what the server lets an action unpack to.
const maxAction = 3 << 30

// supply gets one job its repository, its actions and its services, all from the server.
type supply struct {
	daemon *Daemon
	lease  *lease

	mu       sync.Mutex
	snapshot *git.Snapshot

	// holding guards held, which has what releases each folder that the job uses.
	holding sync.Mutex
	held    map[string]func()
}

// use keeps a mirror or an action from being removed while the job lasts, and returns its folder.
func (s *supply) use(dir string) string {
	s.holding.Lock()
	defer s.holding.Unlock()
	if s.held[dir] == nil {
		s.held[dir] = s.daemon.holds.take(dir)
	}
	return dir
}

func (s *supply) release() {
	s.holding.Lock()
	defer s.holding.Unlock()
	for _, release := range s.held {
		release()
	}
}

func (s *supply) downloads() download.Policy { return s.daemon.config.Settings.Docker.Policy }

// fact returns a member of the github context.
func (s *supply) fact(name string) string {
	return s.lease.task.Contexts.Value().At("github", name).String()
}

// mirror is this machine's copy of the repository. It goes by the id too, since a name can pass to another repository.
func (s *supply) mirror() git.Mirror {
	name := strings.ToLower(s.fact("repository")) + "-" + s.fact("repository_id") + ".git"
	return git.Mirror(s.use(s.daemon.path(mirrorsFolder, name)))
}

// borrowed is what checkouts refer to. It must exist before a container mounts it.
func (s *supply) borrowed() []string {
	objects := filepath.Join(string(s.mirror()), "objects")
	if os.MkdirAll(objects, 0o777) != nil {
		return nil
	}
	return []string{objects}
}

func (s *supply) wait() {
	if s.snapshot != nil {
		s.snapshot.Wait()
	}
}

// Grant implements job.Services. The server revokes the token, when the lease ends.
func (s *supply) Grant(*job.Spec) (job.Grant, error) {
	return job.Grant{
		Address:   s.daemon.relay.address,
		Token:     s.lease.task.Token,
		CacheMode: s.lease.task.CacheMode,
		Revoke:    func() error { return nil },
	}, nil
}

// Checkout implements job.Source.
func (s *supply) Checkout(ctx context.Context, request job.CheckoutRequest) (job.Checkout, error) {
	snapshot, err := s.takeSnapshot(ctx)
	if err != nil {
		return job.Checkout{}, err
	}
	// No branch may lead to the commit, as with a fork's head.
	if git.IsCommitID(request.Ref) && !s.mirror().Has(ctx, request.Ref) {
		_ = s.mirror().Fetch(ctx, s.upstream(), request.Ref) // If this fails, the real action is asked.
	}
	return snapshot.Checkout(ctx, request)
}

func (s *supply) upstream() git.Upstream {
	return git.Upstream{URL: "http://" + s.daemon.relay.address + rpc.SourcePath, Authorization: "Bearer " + s.lease.task.Token}
}

func (s *supply) takeSnapshot(ctx context.Context) (*git.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot != nil {
		return s.snapshot, nil
	}
	var err error
	for failures := range s.downloads().Tries {
		err = s.mirror().Fetch(ctx, s.upstream(), s.fact("sha"))
		if err == nil || isFull(err) || !notify.Sleep(ctx, pause(2*failures)) {
			break
		}
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case isFull(err):
		return nil, fmt.Errorf("fetching the repository: %w", syscall.ENOSPC)
	default:
		return nil, &result.Fault{
			Cause:   result.CauseNetwork,
			Message: "Cannot fetch the repository from the server: " + err.Error(),
		}
	}
	repository, err := s.mirror().At(ctx, s.fact("ref"), s.fact("sha"), s.lease.task.Origin)
	if err != nil {
		return nil, err
	}
	s.snapshot = repository.Snapshot(s.lease.ctx, filepath.Join(s.lease.dir, "source"), "")
	return s.snapshot, nil
}

// isFull reports whether the disk is full. It also reads git's message, since git gives nothing else.
func isFull(err error) bool {
	return filetree.IsFull(err) || strings.Contains(err.Error(), "No space left on device")
}

// Fetch implements job.Actions.
func (s *supply) Fetch(ctx context.Context, ref workflow.Reference) (job.Fetched, error) {
	if ref.Place != workflow.InRepository {
		checkout, err := s.Checkout(ctx, job.CheckoutRequest{})
		return job.Fetched{Dir: checkout.Dir, Commit: checkout.Commit}, err
	}
	resolved, err := s.resolve(ctx, ref)
	if err != nil {
		return job.Fetched{}, err
	}
	name := strings.ToLower(ref.Repository) + "/" + resolved.Commit
	fetched := job.Fetched{
		Dir:    s.use(s.daemon.path(actionsFolder, filepath.FromSlash(name))),
		Commit: resolved.Commit,
		Notice: resolved.Notice,
	}
	err = filetree.Install(ctx, fetched.Dir, "", func(scratch *os.File, staging string) error {
		return s.downloads().Fetch(ctx, download.Request{
			URL:           "http://" + s.daemon.relay.address + rpc.ActionsPath + name,
			Authorization: "Bearer " + s.lease.task.Token,
			Limit:         maxAction,
			Accept: func(file *os.File) error {
				if err := filetree.Remove(staging); err != nil {
					return err
				}
				return filetree.Unpack(file, staging)
			},
		}, scratch)
	})
	if err != nil && ctx.Err() == nil && !isFull(err) {
		err = &result.Fault{
			Cause:   result.CauseNetwork,
			Message: fmt.Sprintf("Cannot fetch %s from the server: %v", ref, err),
		}
	}
	return fetched, err
}

// resolve waits out an absent server, as the job would have to anyway.
func (s *supply) resolve(ctx context.Context, ref workflow.Reference) (*rpc.ResolveActionResponse, error) {
	for failures := 0; ; failures++ {
		resolved, err := s.daemon.server.ResolveAction(ctx, &rpc.ResolveActionRequest{
			Lease:      s.lease.id,
			Repository: ref.Repository,
			Ref:        ref.Ref,
		})
		switch {
		case err == nil && len(resolved.Fault) > 0:
			fault := &result.Fault{}
			if err := json.Unmarshal(resolved.Fault, fault); err != nil {
				return nil, fmt.Errorf("read the server's answer on %s: %w", ref, err)
			}
			return nil, fault
		case err == nil:
			return resolved, nil
		case s.daemon.fatal(err) != nil:
			return nil, fmt.Errorf("resolving %s: %s", ref, messageOf(err))
		case !notify.Sleep(ctx, pause(failures)):
			return nil, context.Cause(ctx)
		}
	}
}
