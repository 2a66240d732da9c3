package job

import (
	"baton/internal/base/shellwords"
	"baton/internal/sandbox"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// actionWorkspace is where a Docker action starts.
const actionWorkspace = "/github/workspace"

// mount is a folder of the job, as a Docker action sees it and as the job does.
type mount struct{ inside, outside string }

// actionMounts lists a folder before any that holds it.
func (r *runner) actionMounts() []mount {
	return []mount{
		{actionWorkspace, r.layout.Workspace},
		{"/github/file_commands", r.commandFolder()},
		{"/github/home", r.layout.Home},
		{"/github/runner_temp", r.layout.Temp},
		{"/github/workflow", r.layout.Event},
	}
}

func rebase(path, from, to string) (string, bool) {
	rest, ok := strings.CutPrefix(path, from)
	if ok && (rest == "" || rest[0] == '/') {
		return to + rest, true
	}
	return path, false
}

// inward rewrites a value that starts with a mounted path, as GitHub does.
func (s *stage) inward(value string) string {
	for _, m := range s.mounts {
		if moved, ok := rebase(value, m.outside, m.inside); ok {
			return moved
		}
	}
	return value
}

// outward turns a path that the stage's process named into the job's.
func (s *stage) outward(path string) string {
	for _, m := range s.mounts {
		if moved, ok := rebase(path, m.inside, m.outside); ok {
			return moved
		}
	}
	return path
}

func (s *stage) runDocker(ctx context.Context, inputs *expr.Object) error {
	manifest := s.task.manifest
	// The manifest's expressions see the action's own inputs.
	scope := s.newStage(nil, s.phase, &frame{inputs: inputs.Value()}, s.vars)
	args, argsErr := manifest.Args.Eval(scope)
	env, envErr := manifest.Env.Eval(scope)
	if err := cmp.Or(argsErr, envErr); err != nil {
		return err
	}
	target := &sandbox.Action{Mounts: map[string]string{}}
	process := sandbox.Command{
		Program: manifest.Entry[s.phase],
		Args:    args.Texts(),
		Dir:     actionWorkspace,
		Env:     s.actionEnv(inputs),
		Action:  target,
	}
	if s.phase == action.Main {
		process.Program = cmp.Or(process.Program, inputs.Get("entrypoint").String())
	}
	if args == nil {
		var err error
		if process.Args, err = shellwords.Split(inputs.Get("args").String()); err != nil {
			return s.mistake("In 'args', "+err.Error(), "")
		}
	}
	set := s.environment()
	for name, value := range env.Entries() {
		if _, taken := set.Lookup(name.Text()); !taken {
			process.Env = append(process.Env, name.Text()+"="+value.Text())
		}
	}
	if image, ok := strings.CutPrefix(manifest.Image, "docker://"); ok {
		target.Image = image
	} else {
		target.Dockerfile = filepath.Join(s.task.dir, filepath.FromSlash(manifest.Image))
		if _, err := s.stat(target.Dockerfile); err != nil {
			return s.mistake(fmt.Sprintf("The action %s has no file '%s'", s.task.origin, manifest.Image), "an image's name starts with docker://")
		}
	}
	s.mounts = s.actionMounts()
	for _, m := range s.mounts {
		target.Mounts[m.inside] = m.outside
	}
	for _, name := range commandFiles {
		target.Writable = append(target.Writable, s.file(name))
	}
	s.overrides = []string{"GITHUB_EVENT_PATH=/github/workflow/" + eventFile}
	if err := s.connect(&process); err != nil {
		return err
	}
	err := s.execute(ctx, process)
	if errors.Is(err, sandbox.ErrNotFound) {
		return s.mistake(fmt.Sprintf("The image of %s has no program '%s'", s.task.origin, cmp.Or(process.Program, "to start with")), "check its entrypoint, and that it is executable")
	}
	return err
}
