package docker

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// killGrace is how long the agent of a killed job has to deliver the last lines.
const killGrace = 3 * time.Second

// agentContainer is a container whose main process is the agent: a job's container, or a Docker action's.
// No variable of a step is in its configuration, so `docker inspect` shows no secret.
type agentContainer struct {
	// The client is most of a place. An agentContainer decorates its Start, and adds the rest.
	*agent.Client
	owner  *Executor
	engine *client.Client
	id     string
	image  image
	// agent is the words that start `baton agent` inside.
	agent []string
	// env is added to each command's variables.
	env []string
	// survivedKill is set once a process was killed for memory, after which the engine's own flag says nothing.
	survivedKill atomic.Bool
}

// startWithAgent starts the container of a blueprint with the agent as its main process, and connects to that.
func (s *dockerSandbox) startWithAgent(ctx context.Context, c *blueprint, layout sandbox.Layout) (*agentContainer, error) {
	e := s.owner
	engine, err := e.engine()
	if err != nil {
		return nil, err
	}
	words, err := e.agentFor(ctx, c.image, s.request.Log)
	if err != nil {
		return nil, err
	}
	tpuEnv := sandbox.Resources{TPUs: s.request.Resources.TPUs}.DeviceEnv()
	b := &agentContainer{
		owner:  e,
		engine: engine,
		image:  c.image,
		agent:  words,
		env:    slices.Concat([]string{"HOME=" + homeMount}, e.Env, c.options.Config.Env, tpuEnv),
	}

	// Only NVIDIA's variables stay in the configuration, since the container's runtime reads them.
	isForSteps := func(entry string) bool { return !strings.HasPrefix(entry, "NVIDIA_") }
	c.options.Config.Env = slices.DeleteFunc(c.options.Config.Env, isForSteps)
	c.limit(withinEngine(ctx, engine, s.request.Resources))
	e.addMounts(c)
	token := rand.Text()
	digest := agent.Digest(token)
	c.options.Config.Entrypoint = words
	c.options.Config.Cmd = []string{agent.ModeServe, digest}
	// The image's health check is for the image's own command.
	c.options.Config.Healthcheck = &container.HealthConfig{Test: []string{"NONE"}}
	b.id, err = s.run(ctx, c)
	if err != nil {
		return nil, err
	}

	dial := func(ctx context.Context) (net.Conn, error) { return b.dial(ctx, digest) }
	b.Client, err = agent.Connect(ctx, agent.Link{Token: token, Dial: dial, Gone: b.gone, Paused: b.paused}, layout)
	if err != nil {
		return nil, err
	}
	// An agent that does not answer must not hold up a kill.
	if lifetime := s.request.Lifetime; lifetime != nil {
		context.AfterFunc(lifetime, func() { time.AfterFunc(killGrace, b.Close) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connected = append(s.connected, b)
	return b, nil
}

// withinEngine lowers a CPU limit to what the engine has. The engine would refuse a higher one, though it limits nothing.
func withinEngine(ctx context.Context, engine *client.Client, resources sandbox.Resources) sandbox.Resources {
	if resources.CPUs > 0 {
		if system, err := engine.Info(ctx, client.InfoOptions{}); err == nil {
			resources.CPUs = min(resources.CPUs, float64(system.Info.NCPU))
		}
	}
	return resources
}

// addMounts gives a container the agent, the engine's socket if jobs may have it, and the folders that checkouts refer to.
func (e *Executor) addMounts(c *blueprint) {
	c.mount(e.toolsDir(), toolsMount, true)
	mountsSocket := func(bind string) bool { return strings.Contains(bind, ":"+socketMount) }
	if e.Socket != "" && !slices.ContainsFunc(c.options.Host.Binds, mountsSocket) {
		c.mount(e.Socket, socketMount, false)
	}
	if e.Borrowed != nil {
		for _, dir := range e.Borrowed() {
			c.mount(dir, dir, true)
		}
	}
}

// exec runs a mode of the agent in the container. It returns the attached streams, and the id of the exec.
func (b *agentContainer) exec(
	ctx context.Context, options client.ExecCreateOptions, args ...string,
) (client.HijackedResponse, string, error) {
	options.Cmd = slices.Concat(b.agent, args)
	options.AttachStdout = true
	options.AttachStderr = true
	options.WorkingDir = "/"
	created, err := b.engine.ExecCreate(ctx, b.id, options)
	if err != nil {
		return client.HijackedResponse{}, "", err
	}
	attached, err := b.engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{
		TTY:         options.TTY,
		ConsoleSize: options.ConsoleSize,
	})
	if err != nil {
		return client.HijackedResponse{}, "", err
	}
	return attached.HijackedResponse, created.ID, nil
}

// dial reaches the agent through the engine, which works wherever the engine's API does: no port, and no shared socket.
func (b *agentContainer) dial(ctx context.Context, digest string) (net.Conn, error) {
	attached, _, err := b.exec(ctx, client.ExecCreateOptions{AttachStdin: true}, agent.ModeDial, digest)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { // The goroutine ends when the connection is closed.
		_, err := stdcopy.StdCopy(writer, io.Discard, attached.Reader)
		_ = writer.CloseWithError(err)
	}()
	return execConn{Conn: attached.Conn, stdout: reader}, nil
}

// execConn is the connection of an exec, from which only the exec's standard output is read.
type execConn struct {
	net.Conn
	stdout *io.PipeReader
}

func (c execConn) Read(p []byte) (int, error) { return c.stdout.Read(p) }
func (c execConn) Close() error {
	return errors.Join(c.Conn.Close(), c.stdout.Close())
}

// gone asks the engine why the agent does not answer. It returns nil if the agent may still do so.
func (b *agentContainer) gone(ctx context.Context) error {
	found, err := b.owner.inspect(ctx, b.id)
	fault := &result.Fault{Cause: result.CauseExecutor, SandboxLost: true}
	switch {
	case cerrdefs.IsNotFound(err):
		fault.Message = "The container was removed while the job ran"
	case err != nil || found.State.Running:
		return nil //nolint:nilerr // An engine that is away may come back.
	case found.State.OOMKilled && (!b.survivedKill.Load() || b.endedByMemory(ctx, found.State.FinishedAt)):
		fault.Cause = result.CauseOutOfMemory
		fault.Message = "The kernel killed the whole container for memory"
		if limit := found.HostConfig.Memory; limit > 0 {
			fault.Message += ", at its limit of " + bytesize.Format(limit)
		}
	default:
		fault.Message = fmt.Sprintf("The container stopped while the job ran, with exit code %d", found.State.ExitCode)
		fault.Evidence = b.owner.lastLines(ctx, b.id)
	}
	return fault
}

// endedByMemory reports whether the engine saw a memory kill, and no kill of its own, in the container's last second.
func (b *agentContainer) endedByMemory(ctx context.Context, finished string) bool {
	end, _ := time.Parse(time.RFC3339Nano, finished)
	seen := b.engine.Events(ctx, client.EventsListOptions{
		Since:   end.Add(-time.Second).Format(time.RFC3339Nano),
		Until:   time.Now().Format(time.RFC3339Nano),
		Filters: client.Filters{}.Add("container", b.id).Add("event", "oom", "kill"),
	})
	killed := false
	signalled := false
	for {
		select {
		case event := <-seen.Messages:
			killed = killed || event.Action == "oom"
			signalled = signalled || event.Action == "kill"
		case <-seen.Err:
			return killed && !signalled
		}
	}
}

// shareToolCache lets a user other than root fill the volume, which root owns when it is new.
func (b *agentContainer) shareToolCache(ctx context.Context) error {
	info, err := fs.Stat(b.FS(toolCacheMount), ".")
	if err != nil {
		return err
	}
	if b.UID == 0 || info.Mode().Perm() == 0o777 {
		return nil
	}
	attached, _, err := b.exec(ctx, client.ExecCreateOptions{User: "0"}, agent.ModeShare, toolCacheMount)
	if err != nil {
		return err
	}
	defer attached.Close()
	_, err = io.Copy(io.Discard, attached.Reader)
	return err
}

func (b *agentContainer) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	command.Env = slices.Concat(b.env, command.Env)
	process, err := b.Client.Start(ctx, command)
	if err != nil {
		return nil, err
	}
	watched := watchedProcess{Process: process, exited: make(chan sandbox.Exit, 1)}
	go func() { // The process exits when the client closes, at the latest.
		exit := <-process.Exited()
		if exit.MemoryKills > 0 {
			b.survivedKill.Store(true)
		}
		watched.exited <- exit
	}()
	return watched, nil
}

// watchedProcess passes on an exit that its executor has seen first.
type watchedProcess struct {
	sandbox.Process
	exited chan sandbox.Exit
}

func (p watchedProcess) Exited() <-chan sandbox.Exit { return p.exited }

func (b *agentContainer) paused(ctx context.Context) bool {
	found, err := b.owner.inspect(ctx, b.id)
	return err == nil && found.State.Paused
}
