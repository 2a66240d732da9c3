//go:build unix

package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// inForeground is false after `baton run &`, when taking over the terminal would stop the process.
func inForeground(terminal *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground == own
}
