package testenv

import (
	"errors"
	"os"
	"os/exec"
	"strings"
)

// Isolated returns the variables that keep the user's own git configuration, and the network, out of a test.
func Isolated() []string {
	return []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=ada",
		"GIT_AUTHOR_EMAIL=ada@localhost",
		"GIT_COMMITTER_NAME=ada",
		"GIT_COMMITTER_EMAIL=ada@localhost",
		"BATON_OFFLINE=1",
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}
}

// OutputOf runs a command, and returns what it printed and its exit code.
func OutputOf(cmd *exec.Cmd) (stdout, stderr string, code int) {
	var out, diagnostics strings.Builder
	cmd.Stdout = &out
	cmd.Stderr = &diagnostics
	code = ExitCode(cmd.Run())
	return out.String(), diagnostics.String(), code
}

// ExitCode returns the exit code in the error of a command. It is -1 if the command was killed or could not start.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
