//go:build unix

package testenv

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Alive reports whether the process with an id is running and is no zombie.
// A text that is no id counts as alive, so that a test which failed to note the id does not pass.
func Alive(pidText string) bool {
	pid, err := strconv.Atoi(strings.TrimSpace(pidText))
	if err != nil {
		return true
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // Only Linux has this file.
	isZombie := bytes.Contains(status, []byte("State:\tZ"))
	return syscall.Kill(pid, 0) == nil && !isZombie
}
