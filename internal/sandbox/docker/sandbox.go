package docker

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/inject"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"
)

const (
	workMount      = sandbox.WorkMount
	toolsMount     = sandbox.ToolsMount
	toolCacheMount = sandbox.ToolCacheMount
	homeMount      = sandbox.HomeMount
	eventMount     = sandbox.EventMount
	socketMount    = "/var/run/docker.sock"
)

// toolCacheVolume names the volume that holds a user's tool cache. It is apart from the host's tool cache, which
// containers must not fill with root's files. Each user has a volume, since none could add to another's folders.
func toolCacheVolume(user string) string {
	name, _, _ := strings.Cut(user, ":")
	return "baton-tool-cache-" + cmp.Or(name, "root")
}

// place is where a job's steps run: the host's sandbox, or a container.
type place interface {
	Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error)
	FS(dir string) fs.FS
	WriteFiles(files map[string][]byte) error
	Sizes(paths ...string) ([]int64, error)
	CopyIn(ctx context.Context, from, dir string) error
	Empty(dir string) error
	Adopt(ctx context.Context, program string) ([]string, error)
	Interact(ctx context.Context, command sandbox.Command) error
}

// dockerSandbox decorates the place where the steps run with the job's services and Docker actions.
type dockerSandbox struct {
	place
	owner   *Executor
	request sandbox.Request
	root    string
	// onHost is the job's folders as this machine sees them, and layout as its steps do.
	onHost, layout sandbox.Layout
	// hostSandbox is the place of a job that has no container, and otherwise nil.
	hostSandbox sandbox.Sandbox
	// network exists only for a job with services.
	network string

	mu sync.Mutex
	// containers holds the ids of all that must be removed, and connected those whose agents have a client to close.
	containers []string
	connected  []*agentContainer
	// actions waits for the goroutines that remove the containers of Docker actions.
	actions sync.WaitGroup
}

func (s *dockerSandbox) Layout() sandbox.Layout { return s.layout }

func (s *dockerSandbox) open(ctx context.Context) error {
	var wanted sandbox.Containers
	var err error
	if s.request.Containers != nil {
		wanted, err = s.request.Containers(s.onHost)
		if err != nil {
			return err
		}
	}
	if wanted.Job != nil || len(wanted.Services) > 0 {
		if err := s.startContainers(ctx, wanted); err != nil {
			return err
		}
	}
	if wanted.Job != nil {
		return nil
	}

	onHost, err := s.owner.host.OpenIn(s.root, s.onHost, s.request)
	if err != nil {
		return err
	}
	s.hostSandbox = onHost
	s.place = onHost
	return nil
}

// startContainers starts the services and the job's container, all at once.
func (s *dockerSandbox) startContainers(ctx context.Context, wanted sandbox.Containers) error {
	engine, err := s.owner.engine()
	if err != nil {
		return err
	}
	if s.owner.Ready != nil {
		s.owner.Ready()
	}
	if len(wanted.Services) > 0 {
		s.owner.noteUse("")
		s.network = "baton-" + strings.ToLower(rand.Text())
		options := client.NetworkCreateOptions{Labels: s.owner.labels()}
		if _, err := engine.NetworkCreate(context.WithoutCancel(ctx), s.network, options); err != nil {
			return errors.New("Cannot make the job's network: " + engineText(err))
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	running := make([]sandbox.Running, len(wanted.Services))
	for i, service := range wanted.Services {
		group.Go(func() error {
			var err error
			running[i], err = s.startService(ctx, service)
			return err
		})
	}
	if wanted.Job != nil {
		group.Go(func() error { return s.startJobContainer(ctx, *wanted.Job) })
	}
	err = group.Wait()

	// The services that did start are recorded after a failure too, so that Close can report one that died.
	s.layout.Services = map[string]sandbox.Running{}
	for i, service := range wanted.Services {
		s.layout.Services[service.Name] = running[i]
	}
	return err
}

// share makes folders that any user of a container can write. The folders above keep this machine's users out.
func share(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		if err := os.Chmod(dir, 0o777); err != nil {
			return err
		}
	}
	return nil
}

func (s *dockerSandbox) startJobContainer(ctx context.Context, wanted sandbox.Container) error {
	c, err := s.describe(ctx, wanted)
	if err != nil {
		return err
	}
	if err := share(s.root, s.onHost.Temp, s.onHost.Home); err != nil {
		return err
	}
	// The agent makes the workspace, so that git finds it owned by the container's user.
	// But if a volume lies within it, the engine would make it first, as root.
	if slices.ContainsFunc(c.options.Host.Binds, func(bind string) bool { return strings.HasPrefix(bind, s.onHost.Workspace) }) {
		if err := share(filepath.Dir(s.onHost.Workspace), s.onHost.Workspace); err != nil {
			return err
		}
	}

	c.options.Config.Env = append(c.options.Config.Env, wanted.Env...)
	toolCache := toolCacheVolume(cmp.Or(c.options.Config.User, c.image.user))
	c.options.Host.Binds = append(c.options.Host.Binds, toolCache+":"+toolCacheMount)
	for target, source := range s.mounts() {
		c.mount(source, target, target == sandbox.ExternalsMount)
	}

	layout := sandbox.ContainerLayout(s.request.Repository, inject.RunnerArch(c.image.arch))
	b, err := s.startWithAgent(ctx, c, layout)
	if err != nil {
		return err
	}
	layout.Container = &sandbox.Running{ID: b.id, Network: cmp.Or(string(c.options.Host.NetworkMode), "bridge")}
	s.place = b
	s.layout = layout
	return b.shareToolCache(ctx)
}

// mounts maps the job container's folders to this machine's.
func (s *dockerSandbox) mounts() map[string]string {
	if s.request.Mounts != nil {
		return s.request.Mounts
	}
	return map[string]string{workMount: s.root, homeMount: s.onHost.Home, eventMount: s.onHost.Event}
}

// hostPath translates a path that the steps see to this machine's. It returns "" for a path that is only in the container.
func (s *dockerSandbox) hostPath(inside string) string {
	if s.layout.Container == nil || s.request.Mounts != nil {
		return inside
	}
	for mount, dir := range s.mounts() {
		if rest, ok := strings.CutPrefix(inside+"/", mount+"/"); ok {
			return filepath.Join(dir, rest)
		}
	}
	return ""
}

func (s *dockerSandbox) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	if command.Action == nil {
		return s.place.Start(ctx, command)
	}
	return s.startAction(ctx, command)
}

// remove ends a container with all its processes, and waits until it is gone.
func (s *dockerSandbox) remove(id string) error {
	s.mu.Lock()
	mine := slices.Contains(s.containers, id)
	s.containers = slices.DeleteFunc(s.containers, func(other string) bool { return other == id })
	s.mu.Unlock()
	if !mine {
		return nil
	}
	return s.owner.removeContainer(id)
}

func (s *dockerSandbox) Close() error {
	// Services and Docker actions have the host's files mounted, so they go before the host's sandbox does.
	s.mu.Lock()
	containers := slices.Clone(s.containers)
	connected := s.connected
	s.mu.Unlock()
	s.reportDeadServices()
	var removals errgroup.Group
	for _, id := range containers {
		removals.Go(func() error { return s.remove(id) })
	}
	err := removals.Wait()
	for _, b := range connected {
		b.Close()
	}
	s.actions.Wait()
	if s.network != "" {
		err = errors.Join(err, s.owner.removeNetwork(s.network))
	}
	if s.hostSandbox != nil {
		return errors.Join(err, s.hostSandbox.Close())
	}
	s.owner.host.Discard(s.root)
	return err
}
