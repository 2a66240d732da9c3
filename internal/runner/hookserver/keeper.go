package hookserver

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// Keeper holds one job's sandbox.
type Keeper struct {
	// NewExecutor clears up after an earlier keeper in the same folder, and returns one that works there.
	NewExecutor func(workDir string) (sandbox.Executor, error)
	Resources   sandbox.Resources
	Labels      []string

	executor sandbox.Executor
	sandbox  sandbox.Sandbox
	// files is nil unless the sandbox has copies of the runner's folders.
	files    *mirror
	lifetime context.Context
	// current is the conversation that gets what the sandbox has to say.
	current atomic.Pointer[conversation]
}

// Serve answers commands on the socket in dir. It returns when the job has been cleaned up after:
// on request, or because ctx has ended.
func (k *Keeper) Serve(ctx context.Context, dir string) error {
	lock, err := filelock.Acquire(ctx, filepath.Join(dir, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := k.takeOver(ctx, dir)
	if err != nil {
		return err
	}

	var stop func()
	k.lifetime, stop = context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(k.lifetime, func() { _ = listener.Close() })
	var steps sync.WaitGroup
	last := k.acceptCommands(listener, &steps)

	stop()
	_ = listener.Close() // From now on, a command starts another keeper.
	steps.Wait()
	if k.sandbox != nil {
		err = k.sandbox.Close()
	}
	err = errors.Join(err, k.executor.Close())
	if last != nil {
		if err != nil {
			last.outcome(failureCode, err)
		}
		last.end()
	}
	return err
}

// takeOver makes the executor, removes what an earlier keeper has left in dir, and listens there.
func (k *Keeper) takeOver(ctx context.Context, dir string) (net.Listener, error) {
	workDir := filepath.Join(dir, "work")
	executor, err := k.NewExecutor(workDir)
	if err != nil {
		return nil, err
	}
	k.executor = executor

	if err := filetree.Remove(workDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(workDir, 0o700); err != nil {
		return nil, err
	}
	if err := filetree.Remove(socketIn(dir)); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socketIn(dir))
	if err != nil {
		return nil, fmt.Errorf("%w; set BATON_HOME to a short path that you can write", err)
	}
	return listener, nil
}

// acceptCommands carries out commands until one is the keeper's last. It returns that one's conversation,
// which is to be ended after the clean-up. It returns nil if the listener was closed first.
func (k *Keeper) acceptCommands(listener net.Listener, steps *sync.WaitGroup) *conversation {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return nil
		}
		c := k.listen(conn)
		switch {
		case c.request.Command == hookclient.CleanupJob:
			return c
		case c.request.Command == hookclient.PrepareJob:
			c.outcome(k.begin(c))
			if c.final.Code != 0 {
				return c
			}
			c.end()
		case k.sandbox == nil:
			// A step that comes without a job has a keeper to itself.
			c.outcome(k.begin(c))
			return c
		default:
			steps.Go(func() {
				c.outcome(k.step(c))
				c.end()
			})
		}
	}
}
