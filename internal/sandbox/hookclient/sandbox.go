package hookclient

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"baton/internal/sandbox/inject"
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
	hook    *caller
	owner   Executor
	request sandbox.Request
	root    string
	// onHost is the job's folders as this machine sees them, and layout as its steps do.
	onHost, layout sandbox.Layout
	// local is the host's sandbox. It writes the job's files, and runs the steps of a job that has no container.
	local sandbox.Sandbox
	// agent is the words that start the agent in the job's container, or nil if there is no such container.
	agent []string
	// prepared says that the hook has been asked to prepare the job, and so must be asked to clean up.
	prepared bool
	// copied says that the container has a copy of the work folder.
	// The hook keeps only the temporary folder of such a copy up to date.
	copied bool

	lifetime context.Context
	stop     func()
	working  sync.WaitGroup

	adopting sync.Mutex
	// adopted holds the words that start each program in the container, or nil for one that cannot run there.
	adopted map[string][]string

	bridging sync.Mutex
	// bridge passes connections from the containers on to the runner's services.
	bridge net.Listener
}

func (s *hookSandbox) Layout() sandbox.Layout { return s.layout }

// hostPath translates a path that the steps see to this machine's.
func (s *hookSandbox) hostPath(inside string) string {
	if s.agent == nil {
		return inside
	}
	for mount, dir := range map[string]string{sandbox.WorkMount: s.root, sandbox.HomeMount: s.onHost.Home} {
		if rest, ok := strings.CutPrefix(inside+"/", mount+"/"); ok {
			return filepath.Join(dir, rest)
		}
	}
	return filepath.Join(s.externals(), inside) // Nothing is there, so the file is not found.
}

func (s *hookSandbox) FS(dir string) fs.FS { return os.DirFS(s.hostPath(dir)) }

func (s *hookSandbox) WriteFiles(files map[string][]byte) error {
	for name, data := range files {
		onHost := s.hostPath(name)
		if err := s.local.WriteFiles(map[string][]byte{onHost: data}); err != nil {
			return err
		}
		_ = os.Chmod(onHost, 0o666) // The container's user need not be the runner's.

		if !s.copied || strings.HasPrefix(name, s.layout.Temp+"/") {
			continue
		}
		isAnother := func(other string) bool { return other != path.Base(name) }
		if err := s.send(s.lifetime, filepath.Dir(onHost), path.Dir(name), isAnother); err != nil {
			return err
		}
	}
	return nil
}

func (s *hookSandbox) Sizes(paths ...string) ([]int64, error) {
	paths = slices.Clone(paths)
	for i := range paths {
		paths[i] = s.hostPath(paths[i])
	}
	return s.local.Sizes(paths...)
}

func (s *hookSandbox) CopyIn(ctx context.Context, from, dir string) error {
	if err := filetree.Copy(ctx, from, s.hostPath(dir)); err != nil {
		return err
	}
	if !s.copied {
		return nil
	}
	return s.send(ctx, from, dir, nil)
}

// send gets files into a container that has a copy, by way of the temporary folder.
func (s *hookSandbox) send(ctx context.Context, from, dir string, skip func(string) bool) error {
	file, err := os.CreateTemp(s.onHost.Temp, "parcel-")
	if err != nil {
		return err
	}
	err = errors.Join(filetree.Pack(file, from, skip), file.Chmod(0o644), file.Close())
	if err == nil {
		err = s.chore(ctx, agent.ModeUnpack, path.Join(s.layout.Temp, filepath.Base(file.Name())), dir)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // The failure to send says more.
		return err
	}
	return os.Remove(file.Name())
}

// Empty empties the folder on this machine. It does so in the container too if that has a copy,
// or if there are files that only the container's user can remove.
func (s *hookSandbox) Empty(dir string) error {
	err := filetree.Empty(s.hostPath(dir))
	if s.agent != nil && (err != nil || s.copied) {
		return s.chore(s.lifetime, agent.ModeWipe, dir)
	}
	return err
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
		if err != nil {
			return nil, err
		}
		if s.copied {
			if err := s.send(ctx, filepath.Join(dir, bundle.Folder), path.Join(inside, bundle.Folder), nil); err != nil {
				return nil, err
			}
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
	if err := s.WriteFiles(command.Files); err != nil {
		return nil, err
	}
	if err := s.reroute(ctx, &command); err != nil {
		return nil, err
	}
	if command.Action != nil {
		return s.startAction(command), nil
	}
	return s.startStep(ctx, command)
}

func (s *hookSandbox) Close() error {
	// What the container has written as root could not be removed afterwards.
	if s.layout.Container != nil && !s.copied && os.Geteuid() != 0 {
		ctx, done := context.WithTimeout(s.lifetime, time.Minute)
		_ = s.chore(ctx, agent.ModeWipe, sandbox.WorkMount) // What is left is reported when the folder goes.
		done()
	}
	s.stop()
	if s.bridge != nil {
		_ = s.bridge.Close() // Nobody is left to serve.
	}
	s.working.Wait()

	var err error
	if s.prepared {
		err = s.hook.cleanUp()
	}
	if s.local == nil {
		s.owner.Executor.Discard(s.root)
		return err
	}
	return errors.Join(err, s.local.Close())
}
