package job

import (
	"baton/internal/base/logs"
	"baton/internal/sandbox"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// scripts does the work of `run` steps.
type scripts struct {
	space     *workspace
	processes *processes
	forge     *forgeTokens
	// defaults is Progress.Defaults.
	defaults *RunDefaults
}

func (sc *scripts) run(ctx context.Context, s *stage) error {
	step := s.task.step
	script, err := step.Run.Eval(s)
	if err != nil {
		return err
	}
	named, err := step.Shell.Eval(s)
	if err != nil {
		return err
	}
	directory, err := step.WorkingDirectory.Eval(s)
	if err != nil {
		return err
	}

	defaults := *sc.defaults
	if s.frame.isComposite() {
		defaults = RunDefaults{}
		s.record.aside(logs.GroupMarker, s.displayName())
		defer s.record.aside(logs.EndGroupMarker, "")
	}
	candidates := defaultShells(sc.space.layout)
	if chosen := cmp.Or(named.Text(), defaults.Shell); chosen != "" {
		candidates = []string{chosen}
	}
	dir := sc.space.absolute(cmp.Or(directory.Text(), defaults.Directory))
	return sc.runWithFirstFound(ctx, s, candidates, script.Text(), dir)
}

// runWithFirstFound runs a script with the first of the shells that the sandbox has.
func (sc *scripts) runWithFirstFound(ctx context.Context, s *stage, shells []string, script, dir string) error {
	var missing string
	for _, candidate := range shells {
		sh, err := parseShell(candidate)
		if err != nil {
			const hint = "name bash, sh, python, pwsh, powershell or cmd, or give a command with {0} for the script"
			return s.mistake(err.Error(), hint)
		}
		if err := sc.runWith(ctx, s, sh, script, dir); !errors.Is(err, sandbox.ErrNotFound) {
			return err
		}
		missing = sh.program
	}
	return s.mistake(fmt.Sprintf("The shell '%s' is not on the job's PATH", missing), "install it, or name another under 'shell'")
}

func (sc *scripts) runWith(ctx context.Context, s *stage, sh shell, script, dir string) error {
	path := filepath.Join(sc.space.layout.Temp, "step"+s.fileSet().suffix+sh.extension)
	content := sh.fileContent(sc.forge.fill(ctx, script), sc.space.isWindows())
	command := sandbox.Command{
		Program: sh.program,
		Args:    sh.argsFor(path),
		Dir:     dir,
		Files:   map[string][]byte{path: content},
	}
	if s.job.facts.debug {
		s.trace(sh.program + " " + strings.Join(command.Args, " ") + "\n" + script)
	}
	return sc.processes.execute(ctx, s, command)
}
