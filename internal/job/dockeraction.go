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

// The folders in which a Docker action finds the workspace, where it also starts, and the event's payload.
const (
	actionWorkspace   = "/github/workspace"
	actionEventFolder = "/github/workflow"
)

// dockerActions runs the stages of Docker actions.
type dockerActions struct {
	space     *workspace
	processes *processes
	grant     *serviceGrant
}

func (d *dockerActions) run(ctx context.Context, s *stage, inputs *expr.Object) error {
	command, err := dockerCommand(s, inputs)
	if err != nil {
		return err
	}
	target, err := d.imageOf(s)
	if err != nil {
		return err
	}

	s.mounts = actionMounts(d.space)
	s.overrides = []string{"GITHUB_EVENT_PATH=" + actionEventFolder + "/" + eventFile}
	target.Mounts = map[string]string{}
	for _, m := range s.mounts {
		target.Mounts[m.inside] = m.outside
	}
	target.Writable = s.fileSet().paths()
	command.Action = target
	if err := d.grant.connect(&command); err != nil {
		return err
	}

	err = d.processes.execute(ctx, s, command)
	if errors.Is(err, sandbox.ErrNotFound) {
		message := fmt.Sprintf("The image of %s has no program '%s'", s.task.origin, cmp.Or(command.Program, "to start with"))
		return s.mistake(message, "check its entrypoint, and that it is executable")
	}
	return err
}

// dockerCommand returns the entrypoint, the arguments and the variables of an action's stage.
func dockerCommand(s *stage, inputs *expr.Object) (sandbox.Command, error) {
	manifest := s.task.manifest
	// The manifest's expressions see the action's own inputs.
	scope := newStage(s.job, nil, s.phase, &frame{list: newStepList(), inputs: inputs.Value()}, s.vars)
	args, err := manifest.Args.Eval(scope)
	if err != nil {
		return sandbox.Command{}, err
	}
	env, err := manifest.Env.Eval(scope)
	if err != nil {
		return sandbox.Command{}, err
	}

	command := sandbox.Command{
		Program: manifest.Entry[s.phase],
		Args:    args.Texts(),
		Dir:     actionWorkspace,
		Env:     actionEnv(s, inputs),
	}
	if s.phase == action.Main {
		command.Program = cmp.Or(command.Program, inputs.Get("entrypoint").String())
	}
	if args == nil {
		command.Args, err = shellwords.Split(inputs.Get("args").String())
		if err != nil {
			return sandbox.Command{}, s.mistake("In 'args', "+err.Error(), "")
		}
	}
	// The workflow's variables win over the manifest's.
	workflowEnv := s.environment()
	for name, value := range env.Entries() {
		if _, taken := workflowEnv.Lookup(name.Text()); !taken {
			command.Env = append(command.Env, name.Text()+"="+value.Text())
		}
	}
	return command, nil
}

// imageOf returns the image to pull, or the Dockerfile to build, for the stage's action.
func (d *dockerActions) imageOf(s *stage) (*sandbox.Action, error) {
	named := s.task.manifest.Image
	if image, ok := strings.CutPrefix(named, "docker://"); ok {
		return &sandbox.Action{Image: image}, nil
	}
	dockerfile := filepath.Join(s.task.dir, filepath.FromSlash(named))
	if _, err := d.space.stat(dockerfile); err != nil {
		message := fmt.Sprintf("The action %s has no file '%s'", s.task.origin, named)
		return nil, s.mistake(message, "an image's name starts with docker://")
	}
	return &sandbox.Action{Dockerfile: dockerfile}, nil
}

// mount is one of the job's folders, as a Docker action sees it (inside) and as the job does (outside).
type mount struct{ inside, outside string }

// mounts translates paths between a Docker action and its job. The nil value leaves every path as it is.
type mounts []mount

// actionMounts lists the folders that a Docker action gets. A folder comes before any that holds it.
func actionMounts(space *workspace) mounts {
	return mounts{
		{actionWorkspace, space.layout.Workspace},
		{"/github/file_commands", space.commandFolder()},
		{"/github/home", space.layout.Home},
		{"/github/runner_temp", space.layout.Temp},
		{actionEventFolder, space.layout.Event},
	}
}

// inward rewrites a value that starts with one of the job's mounted paths, as GitHub does.
func (all mounts) inward(value string) string {
	for _, m := range all {
		if moved, ok := rebase(value, m.outside, m.inside); ok {
			return moved
		}
	}
	return value
}

// outward turns a path that the action has named into the job's path.
func (all mounts) outward(path string) string {
	for _, m := range all {
		if moved, ok := rebase(path, m.inside, m.outside); ok {
			return moved
		}
	}
	return path
}

// rebase moves a path from one folder to another, and reports whether it was in the first.
func rebase(path, from, to string) (string, bool) {
	rest, ok := strings.CutPrefix(path, from)
	if ok && (rest == "" || rest[0] == '/') {
		return to + rest, true
	}
	return path, false
}
