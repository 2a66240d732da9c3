package job

import (
	"baton/internal/action"
	"baton/internal/executor"
	"baton/internal/expr"
	"baton/internal/template"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// ContainerOptions returns the words of a job's container options. A mistake in them is reported when the job runs.
func ContainerOptions(spec *Spec) []string {
	r := &runner{spec: spec, github: spec.Contexts.Get("github").Object()}
	options, _ := spec.Job.Container.Eval(r.jobScope(newVariables()))
	words, _ := splitWords(options.Get("options").Text())
	return words
}

// containers evaluates `container` and `services`, whose credentials may read the job's env.
func (r *runner) containers(provisional executor.Layout) (wanted executor.Containers, err error) {
	if r.spec.Leg.Container == "" && r.spec.Job.Services == nil {
		return wanted, nil
	}
	r.layout = provisional
	r.describeJob()
	scope := r.jobScope(newVariables())
	if err := r.evaluateEnv(scope); err != nil {
		return wanted, err
	}
	if image := r.spec.Leg.Container; image != "" {
		definition, err := r.spec.Job.Container.Eval(scope)
		if err != nil {
			return wanted, err
		}
		container, err := r.container(definition)
		if err != nil {
			return wanted, err
		}
		container.Image, container.Location = image, cmp.Or(definition, r.spec.Job.RunsOn).Pos.String()
		r.containerEnv = slices.Concat(container.Env, container.SecretEnv)
		wanted.Job, container.SecretEnv = &container, nil
	}
	services, err := r.spec.Job.Services.Eval(scope)
	for name, definition := range services.Entries() {
		service, serviceErr := r.container(definition)
		if service.Name, err = name.Text(), cmp.Or(err, serviceErr); service.Image != "" {
			service.Location = definition.Pos.String()
			wanted.Services = append(wanted.Services, service)
		}
	}
	return wanted, err
}

func (r *runner) container(definition *template.Node) (executor.Container, error) {
	credentials := definition.Get("credentials")
	c := executor.Container{
		Image:    strings.TrimPrefix(strings.TrimSpace(cmp.Or(definition.Text(), definition.Get("image").Text())), "docker://"),
		Username: credentials.Get("username").Text(), Password: credentials.Get("password").Text(),
		Ports: definition.Get("ports").Texts(), Volumes: definition.Get("volumes").Texts(),
		Entrypoint: definition.Get("entrypoint").Text(),
	}
	r.masker.Add(c.Password)
	for name, value := range definition.Get("env").Entries() {
		if entry := name.Text() + "=" + value.Text(); r.masker.Holds(value.Text()) {
			c.SecretEnv = append(c.SecretEnv, entry)
		} else {
			c.Env = append(c.Env, entry)
		}
	}
	for key, words := range map[string]*[]string{"options": &c.Options, "command": &c.Command} {
		var err error
		if *words, err = splitWords(definition.Get(key).Text()); err != nil {
			return c, template.Problems{{Pos: definition.Get(key).Pos, Message: fmt.Sprintf("In '%s', %v", key, err)}}
		}
	}
	return c, nil
}

// describeContainers adds `container` and `services` to the job context.
func (r *runner) describeContainers(job *expr.Object) *expr.Object {
	describe := func(c executor.Running) *expr.Object {
		return expr.NewObject().SetString("id", c.ID).SetString("network", c.Network)
	}
	if c := r.layout.Container; c != nil {
		job.Set("container", describe(*c).Value())
	}
	if len(r.layout.Services) > 0 {
		services := expr.NewObject()
		for name, c := range r.layout.Services {
			services.Set(name, describe(c).Set("ports", expr.ObjectOf(c.Ports).Value()).Value())
		}
		job.Set("services", services.Value())
	}
	return job
}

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
	target := &executor.Action{Mounts: map[string]string{}}
	command := executor.Command{Program: manifest.Entry[s.phase], Args: args.Texts(), Dir: actionWorkspace, Env: s.actionEnv(inputs), Action: target}
	if s.phase == action.Main {
		command.Program = cmp.Or(command.Program, inputs.Get("entrypoint").String())
	}
	if args == nil {
		var err error
		if command.Args, err = splitWords(inputs.Get("args").String()); err != nil {
			return s.mistake("In 'args', "+err.Error(), "")
		}
	}
	set := s.environment()
	for name, value := range env.Entries() {
		if _, taken := set.Lookup(name.Text()); !taken {
			command.Env = append(command.Env, name.Text()+"="+value.Text())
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
	if err := s.connect(&command); err != nil {
		return err
	}
	err := s.execute(ctx, command)
	if errors.Is(err, executor.ErrNotFound) {
		return s.mistake(fmt.Sprintf("The image of %s has no program '%s'", s.task.origin, cmp.Or(command.Program, "to start with")), "check its entrypoint, and that it is executable")
	}
	return err
}
