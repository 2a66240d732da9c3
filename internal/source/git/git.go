package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// IsGitOverride reports whether a variable points git at one repository, as in a hook.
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

func command(ctx context.Context, dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + os.DevNull}, args...)...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second // a helper that outlives git must not keep us waiting
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return IsGitOverride(name)
	})
	cmd.Env = append(append(cmd.Env, "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0"), env...)
	return cmd
}

func run(ctx context.Context, cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		verb := cmd.Args[1:]
		for verb[0] == "-c" {
			verb = verb[2:]
		}
		err = cmp.Or(context.Cause(ctx), fmt.Errorf("git %s: %s", verb[0], bytes.TrimSpace(exit.Stderr)))
	} else if errors.Is(err, exec.ErrWaitDelay) { // as with ssh's shared connections
		err = nil
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// splitNul splits the output of a command run with -z.
func splitNul(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
