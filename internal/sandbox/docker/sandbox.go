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
	workMount, toolsMount, toolCacheMount = sandbox.WorkMount, sandbox.ToolsMount, sandbox.ToolCacheMount
	homeMount, eventMount                 = sandbox.HomeMount, sandbox.EventMount
	socketMount                           = "/var/run/docker.sock"
)

// toolCacheVolume is apart from the host's tool cache, which containers must not fill with root's files.
// Each user has one, since none could add to another's folders.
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

type dockerSandbox struct {
	place
	owner   *Executor
	request sandbox.Request
	root    string
	// onHost is the job's folders as this machine sees them, and layout as its steps do.
	onHost, layout sandbox.Layout
	hostSandbox    sandbox.Sandbox
	// network exists only for a job with services.
	network string

	mu         sync.Mutex
	containers []string
	boxes      []*box
	actions    sync.WaitGroup
}

func (s *dockerSandbox) Layout() sandbox.Layout { return s.layout }

func (s *dockerSandbox) open(ctx context.Context, wanted sandbox.Containers) (err error) {
	if wanted.Job != nil || len(wanted.Services) > 0 {
		if err := s.startContainers(ctx, wanted); err != nil || wanted.Job != nil {
			return err
		}
	}
	s.hostSandbox, err = s.owner.host.OpenIn(s.root, s.onHost, s.request)
	if err == nil {
		s.place = s.hostSandbox
	}
	return err
}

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
		if _, err := engine.NetworkCreate(context.WithoutCancel(ctx), s.network, client.NetworkCreateOptions{Labels: s.owner.labels()}); err != nil {
			return errors.New("Cannot make the job's network: " + engineText(err))
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	running := make([]sandbox.Running, len(wanted.Services))
	for i, service := range wanted.Services {
		group.Go(func() (err error) {
			running[i], err = s.startService(ctx, service)
			return err
		})
	}
	if wanted.Job != nil {
		group.Go(func() error { return s.startJobContainer(ctx, *wanted.Job) })
	}
	err = group.Wait()
	s.layout.Services = map[string]sandbox.Running{}
	for i, service := range wanted.Services {
		s.layout.Services[service.Name] = running[i]
	}
	return err
}

// share makes folders that any user of a container can write. The folders above keep this machine's users out.
func share(dirs ...string) (err error) {
	for _, dir := range dirs {
		err = cmp.Or(err, os.MkdirAll(dir, 0o777), os.Chmod(dir, 0o777))
	}
	return err
}

func (s *dockerSandbox) startJobContainer(ctx context.Context, wanted sandbox.Container) error {
	c, err := s.describe(ctx, wanted)
	if err = cmp.Or(err, share(s.root, s.onHost.Temp, s.onHost.Home)); err != nil {
		return err
	}
	// The agent makes the workspace, so that git finds it owned by the container's user; but for a volume the engine would, as root.
	if slices.ContainsFunc(c.Host.Binds, func(bind string) bool { return strings.HasPrefix(bind, s.onHost.Workspace) }) {
		if err := share(filepath.Dir(s.onHost.Workspace), s.onHost.Workspace); err != nil {
			return err
		}
	}
	c.Config.Env = append(c.Config.Env, wanted.Env...)
	c.Host.Binds = append(c.Host.Binds, toolCacheVolume(cmp.Or(c.Config.User, c.image.user))+":"+toolCacheMount)
	for target, source := range s.mounts() {
		c.mount(source, target, target == sandbox.ExternalsMount)
	}
	layout := sandbox.ContainerLayout(s.request.Repository, inject.RunnerArch(c.image.arch))
	b, err := s.startBox(ctx, c, layout)
	if err != nil {
		return err
	}
	layout.Container = &sandbox.Running{ID: b.id, Network: cmp.Or(string(c.Host.NetworkMode), "bridge")}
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

// hostPath translates a path of the steps' to this machine's.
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
	boxes := s.boxes
	s.mu.Unlock()
	s.reportDeadServices()
	var removals errgroup.Group
	for _, id := range containers {
		removals.Go(func() error { return s.remove(id) })
	}
	err := removals.Wait()
	for _, b := range boxes {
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
