package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// IsGitOverride reports whether a variable points git at one repository, as git sets for its own hooks.
// Left in place, it would make git in a workspace act on the user's own.
func IsGitOverride(name string) bool {
	switch name {
	case "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE",
		"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES":
		return true
	}
	return false
}

// git runs a command in dir and returns its output, less the last newline.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	return gitWithInput(ctx, dir, "", args...)
}

func gitWithInput(ctx context.Context, dir, input string, args ...string) (string, error) {
	cmd := command(ctx, dir, nil, args...)
	if input != "" {
		cmd.Stdin = strings.NewReader(input)
	}
	return run(ctx, cmd)
}

// gitWithEnv is like git, with more variables for the command.
func gitWithEnv(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	return run(ctx, command(ctx, dir, env, args...))
}

// command returns a git command that runs none of the user's hooks, takes no optional locks, and answers in English.
func command(ctx context.Context, dir string, env []string, args ...string) *exec.Cmd {
	settings := []string{"-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + os.DevNull}
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return IsGitOverride(name)
	})
	cmd := exec.CommandContext(ctx, "git", slices.Concat(settings, args)...)
	cmd.Dir = dir
	cmd.Env = slices.Concat(inherited, []string{"LC_ALL=C", "GIT_OPTIONAL_LOCKS=0"}, env)
	cmd.WaitDelay = time.Second // A helper that outlives git must not keep us waiting.
	return cmd
}

// run returns a command's output, less the last newline. Its error holds what git has written to standard error.
func run(ctx context.Context, cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	// ErrWaitDelay only says that a helper has outlived git, as one of ssh's shared connections does.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return strings.TrimSuffix(string(out), "\n"), nil
	}
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return "", err
	}
	if cause := context.Cause(ctx); cause != nil {
		return "", cause
	}
	return "", fmt.Errorf("git %s: %s", verbOf(cmd), bytes.TrimSpace(exit.Stderr))
}

// verbOf returns a command's first argument after its -c settings.
func verbOf(cmd *exec.Cmd) string {
	args := cmd.Args[1:]
	for args[0] == "-c" {
		args = args[2:]
	}
	return args[0]
}

// How the modes begin that git lists for its kinds of entry.
const (
	modeFile      = "100"
	modeLink      = "120000"
	modeSubmodule = "160000"
)

// splitNul splits the output of a command run with -z.
func splitNul(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
