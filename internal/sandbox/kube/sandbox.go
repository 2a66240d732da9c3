package kube

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"baton/internal/sandbox/inject"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// cleanupTime bounds a pod's removal, which goes on whatever became of the job's context.
const cleanupTime = 2 * time.Minute

// Executor implements sandbox.Executor for one job at a time.
type Executor struct {
	*Cluster
	// Dir gets a note of the pod, for whoever must act on it if the runner cannot.
	Dir string
}

// Close has nothing to wait for: a sandbox's Close has deleted its pod.
func (Executor) Close() error { return nil }

type podSandbox struct {
	*agent.Client
	cluster   *Cluster
	dir, name string
	request   sandbox.Request
	layout    sandbox.Layout
	pod       watcher
	// agent is the words that start `baton agent` in the pod.
	agent, env []string
	hasAgent   bool
	digest     string
	services   []service
	// reason and lastEvent say what the pod's start waits for.
	reason, lastEvent string
	// refusal is the cluster's, of the first way to the agent. One that comes after it was reached may be of an API server that is starting.
	refusal atomic.Pointer[result.Fault]
	reached atomic.Bool

	lifetime context.Context
	stop     func()
	working  sync.WaitGroup

	mu      sync.Mutex
	secrets []string
	actions int
	adopted map[string][]string
}

// Open returns when the agent answers and the services are healthy.
func (e Executor) Open(ctx context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	s := &podSandbox{
		cluster: e.Cluster,
		dir:     e.Dir,
		request: request,
		adopted: map[string][]string{},
		layout:  sandbox.ContainerLayout(request.Repository, inject.RunnerArch(runtime.GOARCH)),
	}
	s.name = "baton-" + strings.TrimPrefix(dnsLabel(request.Repository)+"-", "-") + strings.ToLower(rand.Text()[:10])
	s.lifetime, s.stop = context.WithCancel(context.Background())
	wanted, err := request.Containers(s.layout)
	if err == nil {
		err = s.open(ctx, wanted)
	}
	if err != nil {
		return nil, errors.Join(cmp.Or(context.Cause(ctx), err), s.Close())
	}
	return s, nil
}

func (s *podSandbox) open(ctx context.Context, wanted sandbox.Containers) error {
	d, err := s.cluster.draft(s.name, s.request, wanted)
	if err != nil {
		return err
	}
	token := rand.Text()
	s.digest = agent.Digest(token)
	s.services = d.services
	s.env = slices.Concat([]string{"HOME=" + sandbox.HomeMount}, s.cluster.Env, d.jobEnv)
	s.giveAgent(d)
	if d.mountsWork {
		d.makeWorkspace(s.layout.Workspace)
	}
	if err := s.leaveNote(); err != nil {
		return err
	}
	if err := s.start(ctx, d); err != nil {
		return err
	}
	link := agent.Link{
		Token:  token,
		Dial:   s.dial,
		Gone:   s.gone,
		Paused: func(context.Context) bool { return s.pod.look().away },
	}
	if s.Client, err = agent.Connect(ctx, link, s.layout); err != nil {
		return err
	}
	s.reached.Store(true)
	if lifetime := s.request.Lifetime; lifetime != nil { // an agent that does not answer must not hold up a kill
		context.AfterFunc(lifetime, func() { time.AfterFunc(3*time.Second, s.Client.Close) })
	}
	if s.layout.Arch, err = s.Arch(ctx); err != nil {
		return err
	}
	s.layout.Detached = true
	if wanted.Job != nil {
		s.layout.Container = &sandbox.Running{ID: s.name}
	}
	return cmp.Or(s.leaveNote(), s.connectServices(ctx, d))
}

func (s *podSandbox) start(ctx context.Context, d *draft) error {
	starting, done := context.WithTimeout(ctx, s.cluster.PendingTimeout)
	defer done()
	err := s.createPod(starting, d)
	if err == nil {
		s.request.Log("Pod: " + s.name)
		err = s.awaitContainers(starting, d)
	}
	if err == nil && !s.hasAgent {
		err = s.sendAgent(starting)
	}
	if err != nil && starting.Err() != nil && s.pod.look().Pod != nil || errors.Is(err, context.DeadlineExceeded) {
		return &result.Fault{
			Cause:   result.CauseTimeout,
			Advice:  "see the pod's template, or raise the runner's --pending-timeout",
			Message: strings.TrimSuffix(fmt.Sprintf("The job could not start in %v: %s", s.cluster.PendingTimeout, cmp.Or(s.reason, s.lastEvent)), ": "),
		}
	}
	return err
}

// dial reaches the agent through the API server, which works wherever the runner is. The connection breaks when the pod ends.
func (s *podSandbox) dial(ctx context.Context) (net.Conn, error) {
	if err := s.gone(ctx); err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	ctx, hangUp := context.WithCancel(ctx)
	s.working.Go(func() {
		defer hangUp()
		defer far.Close()
		err := s.cluster.exec(ctx, s.name, jobContainer, slices.Concat(s.agent, []string{agent.ModeDial, s.digest}), far, far)
		if fault, named := errors.AsType[*result.Fault](err); named && !s.reached.Load() { // for any other error, the client tries again
			s.refusal.Store(fault)
		}
	})
	s.working.Go(func() {
		defer hangUp()
		_ = s.pod.until(ctx, func(seen sighting) (bool, error) { return seen.ending() != nil, nil })
	})
	return near, nil
}

func (s *podSandbox) gone(context.Context) error {
	if fault := cmp.Or(s.pod.look().ending(), s.refusal.Load()); fault != nil {
		return fault
	}
	return nil
}

func (s *podSandbox) Layout() sandbox.Layout { return s.layout }

func (s *podSandbox) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	command.Env = slices.Concat(s.env, command.Env)
	if command.Action != nil {
		return s.startAction(ctx, command)
	}
	return s.Client.Start(ctx, command)
}

// chore starts a mode of the agent in the job's container.
func (s *podSandbox) chore(ctx context.Context, service string, stdout io.WriteCloser, args ...string) (sandbox.Process, error) {
	return s.Client.Start(ctx, sandbox.Command{
		Program: s.agent[0],
		Args:    slices.Concat(s.agent[1:], args),
		Dir:     "/",
		Service: service,
		Stdout:  stdout,
		Stderr:  sandbox.Discard{},
	})
}

func (s *podSandbox) Adopt(ctx context.Context, program string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, tried := s.adopted[program]; !tried {
		bundle, err := s.cluster.bundle(ctx, program, "node")
		if err == nil {
			err = s.CopyIn(ctx, filepath.Join(s.cluster.ToolsDir, bundle.Folder), path.Join(sandbox.ToolsMount, bundle.Folder))
		}
		if err != nil {
			return nil, err
		}
		s.adopted[program] = bundle.Try(ctx, sandbox.ToolsMount, s.Start)
	}
	if s.adopted[program] == nil {
		return nil, cmp.Or(context.Cause(ctx), s.gone(ctx), sandbox.ErrNotFound)
	}
	return s.adopted[program], nil
}

func (*podSandbox) Interact(context.Context, sandbox.Command) error {
	return errors.New("a pod has no debug shell; use kubectl exec")
}

// Close waits for the pod's end only if the agent could not end its processes: a retry must not run beside them.
func (s *podSandbox) Close() error {
	ctx, done := context.WithTimeout(context.Background(), cleanupTime)
	defer done()
	quit := false
	if s.Client != nil {
		s.logImages()
		s.reportDeadServices()
		quitting, done := context.WithTimeout(ctx, 5*time.Second)
		quit = s.Quit(quitting) == nil
		done()
		s.Client.Close()
	}
	var err error
	if s.digest != "" {
		err = s.cluster.delete(ctx, "pods", s.name)
	}
	for _, name := range s.secrets {
		err = errors.Join(err, s.cluster.delete(ctx, "secrets", name))
	}
	if s.Client != nil && !quit && err == nil {
		err = s.pod.until(ctx, func(seen sighting) (bool, error) {
			return seen.deleted || seen.container(jobContainer).State.Terminated != nil || seen.nodeIsLost(), nil
		})
	}
	s.stop()
	s.working.Wait()
	if s.pod.look().Pod == nil && !isAway(err) { // there was none to delete, whatever the cluster has refused
		err = nil
	}
	if err != nil {
		return fmt.Errorf("deleting the pod %s: %w", s.name, err)
	}
	return s.removeNote()
}
