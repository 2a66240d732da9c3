package hookclient

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"baton/internal/sandbox/inject"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// hookSandbox keeps the job's files on this machine, as GitHub's runner does.
type hookSandbox struct {
	*caller
	owner   Executor
	request sandbox.Request
	root    string
	// onHost is the job's folders as this machine sees them, and layout as its steps do.
	onHost, layout sandbox.Layout
	local          sandbox.Sandbox
	// agent is the words that start it in the job's container, if there is one.
	agent []string
	// copied says that the container has a copy of the work folder, of which the hook keeps only the temporary folder up to date.
	prepared, copied bool

	lifetime context.Context
	stop     func()
	working  sync.WaitGroup

	adopting sync.Mutex
	adopted  map[string][]string
	bridging sync.Mutex
	bridge   net.Listener
}

func (s *hookSandbox) Layout() sandbox.Layout { return s.layout }

func (s *hookSandbox) hostPath(inside string) string {
	if s.agent == nil {
		return inside
	}
	for mount, dir := range map[string]string{sandbox.WorkMount: s.root, sandbox.HomeMount: s.onHost.Home} {
		if rest, ok := strings.CutPrefix(inside+"/", mount+"/"); ok {
			return filepath.Join(dir, rest)
		}
	}
	return filepath.Join(s.externals(), inside) // where there is nothing
}

func (s *hookSandbox) FS(dir string) fs.FS { return os.DirFS(s.hostPath(dir)) }

func (s *hookSandbox) WriteFiles(files map[string][]byte) (err error) {
	for name, data := range files {
		// The container's user need not be the runner's.
		err = cmp.Or(err, s.local.WriteFiles(map[string][]byte{s.hostPath(name): data}))
		_ = os.Chmod(s.hostPath(name), 0o666)
		if s.copied && err == nil && !strings.HasPrefix(name, s.layout.Temp+"/") {
			err = s.send(s.lifetime, filepath.Dir(s.hostPath(name)), path.Dir(name), func(other string) bool {
				return other != path.Base(name)
			})
		}
	}
	return err
}

func (s *hookSandbox) Sizes(paths ...string) ([]int64, error) {
	paths = slices.Clone(paths)
	for i := range paths {
		paths[i] = s.hostPath(paths[i])
	}
	return s.local.Sizes(paths...)
}

func (s *hookSandbox) CopyIn(ctx context.Context, from, dir string) error {
	if err := filetree.Copy(ctx, from, s.hostPath(dir)); err != nil || !s.copied {
		return err
	}
	return s.send(ctx, from, dir, nil)
}

// send gets files into a container that has a copy, by way of the temporary folder.
func (s *hookSandbox) send(ctx context.Context, from, dir string, skip func(string) bool) error {
	file, err := os.CreateTemp(s.onHost.Temp, "parcel-")
	if err != nil {
		return err
	}
	err = cmp.Or(filetree.Pack(file, from, skip), file.Chmod(0o644), file.Close())
	if err == nil {
		err = s.chore(ctx, agent.ModeUnpack, path.Join(s.layout.Temp, filepath.Base(file.Name())), dir)
	}
	return cmp.Or(err, os.Remove(file.Name()))
}

// Empty leaves to the container what only its user can remove.
func (s *hookSandbox) Empty(dir string) error {
	if err := filetree.Empty(s.hostPath(dir)); s.agent == nil || err == nil && !s.copied {
		return err
	}
	return s.chore(s.lifetime, agent.ModeWipe, dir)
}

func (s *hookSandbox) Adopt(ctx context.Context, program string) ([]string, error) {
	if s.agent == nil {
		return s.local.Adopt(ctx, program)
	}
	s.adopting.Lock()
	defer s.adopting.Unlock()
	if _, tried := s.adopted[program]; !tried {
		dir := filepath.Join(s.root, toolsFolder)
		inside := sandbox.WorkMount + "/" + toolsFolder
		bundle, err := inject.Place(ctx, program, "node", dir)
		if err == nil && s.copied {
			err = s.send(ctx, filepath.Join(dir, bundle.Folder), path.Join(inside, bundle.Folder), nil)
		}
		if err != nil {
			return nil, err
		}
		s.adopted[program] = bundle.Try(ctx, inside, s.Start)
	}
	if s.adopted[program] == nil {
		return nil, sandbox.ErrNotFound
	}
	return s.adopted[program], nil
}

func (*hookSandbox) Interact(context.Context, sandbox.Command) error {
	return errors.New("a container hook has no debug shell")
}

func (s *hookSandbox) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	if command.Action == nil && s.agent == nil {
		return s.local.Start(ctx, command)
	}
	command.Env = slices.Concat([]string{"HOME=" + sandbox.HomeMount}, s.owner.Env, command.Env)
	if err := cmp.Or(s.WriteFiles(command.Files), s.reroute(ctx, &command)); err != nil {
		return nil, err
	}
	if command.Action != nil {
		return s.startAction(command), nil
	}
	return s.startStep(ctx, command)
}

// reroute offers the runner's services on this machine's network address, since a hook gives no way to its loopback. They still need the job's token.
func (s *hookSandbox) reroute(ctx context.Context, command *sandbox.Command) error {
	if command.Service == "" {
		return nil
	}
	s.bridging.Lock()
	defer s.bridging.Unlock()
	if s.bridge == nil {
		addresses, err := net.InterfaceAddrs()
		i := slices.IndexFunc(addresses, func(a net.Addr) bool {
			own, ok := a.(*net.IPNet)
			return ok && own.IP.IsGlobalUnicast()
		})
		if i < 0 {
			return cmp.Or(err, errors.New("this machine has no address at which a container could reach the artifact and cache services"))
		}
		ip, _, _ := strings.Cut(addresses[i].String(), "/")
		if s.bridge, err = new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(ip, "0")); err != nil {
			return err
		}
		loopback := command.Service
		s.working.Go(func() { _ = agent.Relay(s.lifetime, s.bridge, loopback) }) // it ends with Close
	}
	for i, entry := range command.Env {
		command.Env[i] = strings.ReplaceAll(entry, "http://"+command.Service+"/", "http://"+s.bridge.Addr().String()+"/")
	}
	command.Service = s.bridge.Addr().String()
	return nil
}

func (s *hookSandbox) Close() (err error) {
	if s.layout.Container != nil && !s.copied && os.Geteuid() != 0 { // root's files could not be removed afterwards
		ctx, done := context.WithTimeout(s.lifetime, time.Minute)
		_ = s.chore(ctx, agent.ModeWipe, sandbox.WorkMount) // what is left is reported when the folder goes
		done()
	}
	s.stop()
	if s.bridge != nil {
		_ = s.bridge.Close() // nobody is left to serve
	}
	s.working.Wait()
	if s.prepared {
		err = s.cleanUp()
	}
	if s.local == nil {
		s.owner.Discard(s.root)
		return err
	}
	return errors.Join(err, s.local.Close())
}
