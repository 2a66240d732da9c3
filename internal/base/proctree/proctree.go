// Package proctree runs a helper program so that what it starts does not outlive it.
// Killing only the program, as package exec does, would leave git's ssh or a script's children behind.
package proctree

import "os/exec"

// Run runs a command that was made with a context. It kills the command and all that it has started
// when that context ends or this process dies, and kills what is left when the command has exited.
// A process that has left the command's process group on purpose, as a daemon does, is spared.
func Run(cmd *exec.Cmd) error { return run(cmd, false) }

// RunLeavingDaemons is like Run, but leaves the children of a command that has ended by itself.
func RunLeavingDaemons(cmd *exec.Cmd) error { return run(cmd, true) }

func run(cmd *exec.Cmd, leaveDaemons bool) error {
	t, err := start(cmd)
	if err != nil {
		return err
	}
	err = cmd.Wait()
	if leaveDaemons && !t.cancelled.Load() {
		t.release()
	} else {
		t.end()
	}
	return err
}
