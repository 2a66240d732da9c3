package hookclient

import (
	"baton/internal/sandbox"
	"context"
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// startAction runs a Docker action. It uses no agent, since only the hook knows the image's entrypoint.
// The exit code is therefore taken from what the hook says.
func (s *hookSandbox) startAction(command sandbox.Command) sandbox.Process {
	step := &Container{
		Image:            command.Action.Image,
		EntryPoint:       command.Program,
		EntryPointArgs:   cutAtSpaces(command.Args),
		WorkingDirectory: command.Dir,
		Env:              variables(command.Env),
		UserMounts:       []Mount{},
	}
	if step.Image == "" {
		step.Dockerfile = s.hostPath(command.Action.Dockerfile)
	}
	for inside, outside := range command.Action.Mounts {
		step.SystemMounts = append(step.SystemMounts, Mount{Source: s.hostPath(outside), Target: inside})
	}
	calling, hangUp := context.WithCancel(s.lifetime)
	p := newProcess()
	p.signal = func(sandbox.Signal) { hangUp() }
	s.working.Go(func() {
		defer hangUp()
		// A line that looks like the hook's is held back. It was the step's if more of the step's output follows.
		const maxHeld = 100
		var held []string
		stdout := &lines{each: func(line string) {
			held = append(held, line)
			if isForRunner(line) && len(held) <= maxHeld {
				return
			}
			held = slices.DeleteFunc(held, func(line string) bool { return strings.HasPrefix(line, "[command]") })
			p.write(command.Stdout, strings.Join(held, ""))
			held = nil
		}}
		stderr := p.stream(command.Stderr)
		_, err := s.hook.call(calling, RunContainerStep, Args{Container: step}, stdout, stderr)
		stdout.flush()
		stderr.flush()
		if err == nil {
			p.write(command.Stdout, strings.Join(held, ""))
		}
		p.end(command)
		p.exited <- exitOfAction(err, held)
	})
	return p
}

// dockerFailure is the exit code by which `docker run` says that it failed itself.
const dockerFailure = "125"

// exitOfAction works out how a Docker action ended, from the hook's own end and its last lines.
func exitOfAction(err error, lastLines []string) sandbox.Exit {
	if err == nil {
		return sandbox.Exit{}
	}
	var said hookErrors
	for _, line := range lastLines {
		said.absorb(line)
	}

	code := regexp.MustCompile(`exit code (\d+)`).FindStringSubmatch(strings.Join(said.messages, " "))
	if code != nil && code[1] != dockerFailure {
		number, _ := strconv.Atoi(code[1])
		return sandbox.Exit{Code: number}
	}
	// A hook that fails itself exits with 1, and says why. Any other exit passes on the action's.
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && (len(said.messages) == 0 || failed.ExitCode() > 1) {
		return sandbox.Exit{Code: failed.ExitCode()}
	}
	return sandbox.Exit{Code: -1, Err: said.fault(RunContainerStep, err)}
}
