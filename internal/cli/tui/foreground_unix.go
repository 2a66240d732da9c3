//go:build unix

package tui

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// InForeground is false after `baton run &`, when taking over the terminal would stop the process.
func InForeground(terminal *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	if err != nil {
		return false
	}
	own, _ := unix.Getpgid(0) // A process can always ask about itself.
	return foreground == own
}

// ReclaimTerminal takes the terminal back from a shell that was killed before it could return it.
func ReclaimTerminal() {
	if !InForeground(os.Stdin) {
		signal.Ignore(unix.SIGTTOU)
		defer signal.Reset(unix.SIGTTOU)
		_ = unix.IoctlSetPointerInt(int(os.Stdin.Fd()), unix.TIOCSPGRP, unix.Getpgrp()) // The terminal may be gone.
	}
}
