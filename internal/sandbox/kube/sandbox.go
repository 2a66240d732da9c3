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

const (
	// cleanupTime bounds a pod's removal, which goes on whatever became of the job's context.
	cleanupTime = 2 * time.Minute
	// killGrace is how long the agent of a killed job has to deliver the last lines.
	killGrace = 3 * time.Second
	// briefRequest bounds a request that must not hold up the end of a step or a job.
	briefRequest = 5 * time.Second
)

// Executor implements sandbox.Executor for one job at a time.
type Executor struct {
	Cluster *Cluster
	// Dir gets a note of the pod, for whoever must act on it if the runner cannot.
	Dir string
}

// Close has nothing to wait for: a sandbox's Close has deleted its pod.
func (Executor) Close() error { return nil }

// podSandbox is one job's pod.
type podSandbox struct {
	// The client is most of a sandbox. A podSandbox decorates its Start and Close, and adds the rest.
	// It is nil until the agent has answered.
	*agent.Client
	cluster *Cluster
	// dir is the Executor's Dir, and name is the pod's.
	dir, name string
	request   sandbox.Request
	layout    sandbox.Layout
	pod       watcher
	services  []service
	// env is added to each command's variables.
	env []string

	// agent is the words that start `baton agent` in the pod, and hasAgent is true if it need not be sent any more.
	agent    []string
	hasAgent bool
	// digest is that of the agent's token. It is set before the pod is created.
	digest string
	// reason and lastEvent say what the pod's start waits for.
	reason, lastEvent string
	// refusal is set if the cluster refuses the first connection to the agent. A refusal after the agent has been reached
	// is not kept, since it may come from an API server that is starting.
	refusal atomic.Pointer[result.Fault]
	reached atomic.Bool

	lifetime context.Context
	stop     func()
	working  sync.WaitGroup

	mu sync.Mutex
	// secrets names the Secrets to delete, and actions counts the Docker actions so far.
	secrets []string
	actions int
	// adopted holds the words that start each program in the pod, or nil for one that cannot run there.
	adopted map[string][]string
}

// Open returns when the agent answers and the services are healthy.
func (e Executor) Open(ctx context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	s := &podSandbox{
		cluster: e.Cluster,
		name:    newPodName(request.Repository),
		dir:     e.Dir,
		request: request,
		adopted: map[string][]string{},
		layout:  sandbox.ContainerLayout(request.Repository, inject.RunnerArch(runtime.GOARCH)),
	}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(sandbox.CancelledOr(ctx, err), s.Close())
	}
	return s, nil
}

// newPodName returns a name such as baton-repo-k3j5h2g7f4.
func newPodName(repository string) string {
	const randomLength = 10
	random := strings.ToLower(rand.Text()[:randomLength])
	if label := dnsLabel(repository); label != "" {
		return "baton-" + label + "-" + random
	}
	return "baton-" + random
}

func (s *podSandbox) open(ctx context.Context) error {
	wanted, err := s.request.Containers(s.layout)
	if err != nil {
		return err
	}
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
	if err := s.connect(ctx, token); err != nil {
		return err
	}

	s.layout.Arch, err = s.Arch(ctx)
	if err != nil {
		return err
	}
	s.layout.Detached = true
	if wanted.Job != nil {
		s.layout.Container = &sandbox.Running{ID: s.name}
	}
	// The note now names the agent too.
	if err := s.leaveNote(); err != nil {
		return err
	}
	return s.connectServices(ctx, d)
}

// connect waits until the pod's agent answers.
func (s *podSandbox) connect(ctx context.Context, token string) error {
	link := agent.Link{
		Token:  token,
		Dial:   s.dial,
		Gone:   s.gone,
		Paused: func(context.Context) bool { return s.pod.look().away },
	}
	client, err := agent.Connect(ctx, link, s.layout)
	if err != nil {
		return err
	}
	s.Client = client
	s.reached.Store(true)
	// An agent that does not answer must not hold up a kill.
	if lifetime := s.request.Lifetime; lifetime != nil {
		context.AfterFunc(lifetime, func() { time.AfterFunc(killGrace, client.Close) })
	}
	return nil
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
		// After any other error, the client dials again.
		if fault, named := errors.AsType[*result.Fault](err); named && !s.reached.Load() {
			s.refusal.Store(fault)
		}
	})
	s.working.Go(func() {
		defer hangUp()
		_ = s.pod.until(ctx, func(seen sighting) (bool, error) { return seen.ending() != nil, nil })
	})
	return near, nil
}

// gone returns why the agent can never answer again, or nil while it might.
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
		if err != nil {
			return nil, err
		}
		from := filepath.Join(s.cluster.ToolsDir, bundle.Folder)
		if err := s.CopyIn(ctx, from, path.Join(sandbox.ToolsMount, bundle.Folder)); err != nil {
			return nil, err
		}
		s.adopted[program] = bundle.Try(ctx, sandbox.ToolsMount, s.Start)
	}
	if words := s.adopted[program]; words != nil {
		return words, nil
	}
	if err := sandbox.CancelledOr(ctx, s.gone(ctx)); err != nil {
		return nil, err
	}
	return nil, sandbox.ErrNotFound
}

func (*podSandbox) Interact(context.Context, sandbox.Command) error {
	return errors.New("a pod has no debug shell; use kubectl exec")
}

// Close deletes the pod and its Secrets. It waits for the pod's end only if the agent could not end the job's processes,
// since the job's next try must not run beside them.
func (s *podSandbox) Close() error {
	ctx, done := context.WithTimeout(context.Background(), cleanupTime)
	defer done()
	quit := false
	if s.Client != nil {
		s.logImages()
		s.reportDeadServices()
		quitting, done := context.WithTimeout(ctx, briefRequest)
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

	// If the pod was never made, there was none to delete, whatever the cluster has refused.
	if s.pod.look().pod == nil && !isAway(err) {
		err = nil
	}
	if err != nil {
		return fmt.Errorf("deleting the pod %s: %w", s.name, err)
	}
	return s.removeNote()
}
