//go:build unix

package proctree

import (
	"cmp"
	"errors"
	"io"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

// tree is a process group. Its leader is a shell, which kills the group when its input ends, as at this process's death.
// The leader also keeps the group's id from being given out again.
type tree struct {
	leader    *exec.Cmd
	input     io.Closer
	cancelled atomic.Bool
}

func start(cmd *exec.Cmd) (*tree, error) {
	t := &tree{leader: exec.Command("/bin/sh", "-c", "read -r _; kill -s KILL 0")} //nolint:noctx // It ends with the tree.
	t.leader.Env = []string{}
	t.leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var err error
	t.input, err = t.leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := t.leader.Start(); err != nil {
		return nil, err
	}

	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = true
	cmd.SysProcAttr.Pgid = t.leader.Process.Pid
	cmd.Cancel = func() error {
		t.cancelled.Store(true)
		_ = t.kill() // The group may hold only processes of another user.
		return cmd.Process.Kill()
	}
	if err := cmd.Start(); err != nil {
		t.end()
		return nil, err
	}
	return t, nil
}

func (t *tree) kill() error { return syscall.Kill(-t.leader.Process.Pid, syscall.SIGKILL) }

// release ends only the leader.
func (t *tree) release() {
	_ = t.leader.Process.Kill()
	_ = t.leader.Wait() // It was killed.
	_ = t.input.Close()
}

// end kills the group. Its orphans come to this process if that is a subreaper or process 1, and must then be reaped.
func (t *tree) end() {
	_ = t.kill()
	t.release()
	// The wait is short, since a process may belong to another user, or hang in a driver.
	const patience = time.Second
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		reaped, err := syscall.Wait4(-t.leader.Process.Pid, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if reaped <= 0 {
			time.Sleep(time.Millisecond)
		}
	}
}
