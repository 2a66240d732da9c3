package hookserver

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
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
	files    *mirror
	lifetime context.Context
	// current is the conversation that gets what the sandbox has to say.
	current atomic.Pointer[conversation]
}

// Serve returns when the job has been cleaned up after: on request, or because ctx has ended.
func (k *Keeper) Serve(ctx context.Context, dir string) error {
	lock, err := filelock.Acquire(ctx, filepath.Join(dir, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	workDir := filepath.Join(dir, "work")
	if k.executor, err = k.NewExecutor(workDir); err != nil {
		return err
	}
	if err := cmp.Or(filetree.Remove(workDir), os.MkdirAll(workDir, 0o700), filetree.Remove(socketIn(dir))); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socketIn(dir))
	if err != nil {
		return fmt.Errorf("%w; set BATON_HOME to a short path that you can write", err)
	}
	var stop func()
	k.lifetime, stop = context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(k.lifetime, func() { _ = listener.Close() })
	var steps sync.WaitGroup
	var last *conversation
	for last == nil {
		conn, err := listener.Accept()
		if err != nil {
			break
		}
		c := k.listen(conn)
		switch {
		case c.Command == hookclient.CleanupJob:
			last = c
		case c.Command == hookclient.PrepareJob, k.sandbox == nil: // a step that comes without a job has a keeper to itself
			c.outcome(k.begin(c))
			if c.Command != hookclient.PrepareJob || c.final.Code != 0 {
				last = c
			} else {
				c.end()
			}
		default:
			steps.Go(func() {
				c.outcome(k.step(c))
				c.end()
			})
		}
	}
	stop()
	_ = listener.Close() // so that the next command starts another keeper
	steps.Wait()
	if k.sandbox != nil {
		err = k.sandbox.Close()
	}
	err = errors.Join(err, k.executor.Close())
	if last != nil {
		if err != nil {
			last.outcome(1, err)
		}
		last.end()
	}
	return err
}

// conversation is one command.
type conversation struct {
	hookclient.Request
	conn net.Conn
	// signals has a Kill when the hook has gone, and interrupted ends with the first.
	signals     chan sandbox.Signal
	interrupted context.Context
	final       message

	mu      sync.Mutex
	encoder *gob.Encoder
}

func (k *Keeper) listen(conn net.Conn) *conversation {
	c := &conversation{
		conn:    conn,
		signals: make(chan sandbox.Signal, 8),
		encoder: gob.NewEncoder(conn),
		final:   message{Done: true},
	}
	decoder := json.NewDecoder(conn)
	err := decoder.Decode(&c.Request)
	var interrupt context.CancelCauseFunc
	c.interrupted, interrupt = context.WithCancelCause(k.lifetime)
	go func() { // it ends with the connection
		for err == nil {
			signal := sandbox.Kill
			err = decoder.Decode(&signal)
			interrupt(&result.Fault{Cause: result.CauseCancelled, Message: "Cancelled"})
			select {
			case c.signals <- signal:
			default:
			}
		}
	}()
	k.current.Store(c)
	return c
}

func (c *conversation) say(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.encoder.Encode(m) // signals tells of a hook that has gone
}

func (c *conversation) print(text string) { c.say(message{Stdout: []byte(text + "\n")}) }

// Annotation is a workflow command with a message.
func Annotation(level, text string) string {
	return "::" + level + "::" + strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(text)
}

// outcome names a failure once. A step's own needs no word: GitHub's runner prints the exit code.
func (c *conversation) outcome(code int, err error) {
	c.final.Code = code
	if err == nil {
		return
	}
	fault := job.Classify(err)
	c.final.Code = cmp.Or(max(code, 0), 1)
	if fault.Cause == result.CauseCancelled {
		return
	}
	for _, line := range fault.Evidence {
		c.print("| " + line)
	}
	c.print(Annotation("error", strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", fault.Cause, fault.Message, fault.Advice), "; ")))
}

func (c *conversation) end() {
	c.say(c.final)
	_ = c.conn.Close() // all is said
}

// stream implements a process's Stdout or Stderr.
type stream struct {
	sandbox.Discard
	to     *conversation
	stderr bool
}

func (s stream) Write(p []byte) (int, error) {
	if s.stderr {
		s.to.say(message{Stderr: p})
	} else {
		s.to.say(message{Stdout: p})
	}
	return len(p), nil
}
