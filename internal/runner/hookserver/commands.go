package hookserver

import (
	"baton/internal/base/shellwords"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

func entries(variables map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		list = append(list, name+"="+variables[name])
	}
	return list
}

func volumes(mounts []hookclient.Mount) (list []string) {
	for _, m := range mounts {
		list = append(list, strings.TrimPrefix(m.Source+":"+m.Target, ":")+map[bool]string{true: ":ro"}[m.ReadOnly])
	}
	return list
}

func words(line string) ([]string, error) {
	split, err := shellwords.Split(line)
	if err != nil {
		return nil, &result.Fault{
			Cause:   result.CauseConfig,
			Message: "In a container's options or arguments, " + err.Error(),
		}
	}
	return split, nil
}

// containerOf takes every variable of a service for a secret, since the protocol does not say.
func containerOf(c hookclient.Container) (sandbox.Container, error) {
	login := *cmp.Or(c.Registry, &hookclient.Registry{})
	options, optionsErr := words(c.CreateOptions)
	args, err := words(strings.Join(c.EntryPointArgs, " "))
	return sandbox.Container{
		Name:       c.ContextName,
		Image:      c.Image,
		Username:   login.Username,
		Password:   login.Password,
		Ports:      c.Ports,
		Volumes:    volumes(c.UserMounts),
		Options:    options,
		SecretEnv:  entries(c.Env),
		Entrypoint: c.EntryPoint,
		Command:    args,
	}, cmp.Or(optionsErr, err)
}

func containersOf(args hookclient.Args) (wanted sandbox.Containers, err error) {
	if args.Job != nil && args.Job.Image != "" {
		var own sandbox.Container
		own, err = containerOf(*args.Job)
		own.Env, own.SecretEnv, wanted.Job = own.SecretEnv, nil, &own
	}
	for _, described := range args.Services {
		service, serviceErr := containerOf(described)
		wanted.Services = append(wanted.Services, service)
		err = cmp.Or(err, serviceErr)
	}
	return wanted, err
}

// begin opens the sandbox and, if the command is a step, runs it.
func (k *Keeper) begin(c *conversation) (code int, err error) {
	own := *cmp.Or(c.Args.Job, c.Args.Container, &hookclient.Container{})
	mounts := map[string]string{}
	for _, m := range own.SystemMounts {
		mounts[m.Target] = m.Source
	}
	tell := func(text string) { k.current.Load().print(text) }
	k.sandbox, err = k.executor.Open(c.interrupted, sandbox.Request{
		Repository: path.Base(cmp.Or(own.WorkingDirectory, "job")),
		Resources:  k.Resources,
		Labels:     k.Labels,
		Mounts:     mounts,
		Lifetime:   k.lifetime,
		Containers: func(sandbox.Layout) (sandbox.Containers, error) { return containersOf(c.Args) },
		Log:        tell,
		Notice:     func(text string) { tell(Annotation("warning", text)) },
		Waiting: func(reason string) {
			tell(map[bool]string{true: "The job's pod has a node.", false: "Waiting: " + reason}[reason == ""])
		},
	})
	if err != nil {
		return 1, err
	}
	layout := k.sandbox.Layout()
	if layout.Detached {
		k.files = &mirror{sandbox: k.sandbox, mounts: mounts}
	}
	if c.Command != hookclient.PrepareJob {
		return k.step(c)
	}
	response := hookclient.Response{State: json.RawMessage(`{"keeper": "baton"}`)}
	if layout.Container != nil {
		_, absent := fs.Stat(k.sandbox.FS("/etc"), "alpine-release")
		response.Context.Container = new(runningOf(*layout.Container))
		response.IsAlpine = absent == nil
	}
	for _, service := range c.Args.Services {
		response.Context.Services = append(response.Context.Services, runningOf(layout.Services[service.ContextName]))
	}
	c.final.Response, err = json.Marshal(response)
	return 0, err
}

func runningOf(c sandbox.Running) hookclient.Running {
	running := hookclient.Running{ID: c.ID, Network: c.Network, Ports: map[string]hookclient.Port{}}
	for own, published := range c.Ports {
		running.Ports[own] = hookclient.Port(published)
	}
	return running
}

func (k *Keeper) commandOf(c *conversation) (sandbox.Command, error) {
	step := c.Args.Container
	described, err := containerOf(*step)
	process := sandbox.Command{
		Program: step.EntryPoint,
		Args:    described.Command,
		Dir:     cmp.Or(step.WorkingDirectory, "/"),
		Env:     described.SecretEnv,
		Path:    step.PrependPath,
		Stdout:  stream{to: c},
		Stderr:  stream{to: c, stderr: true},
	}
	if c.Command == hookclient.RunScriptStep {
		if k.sandbox.Layout().Container == nil {
			return process, errors.New("the job has no container to run the step in")
		}
		return process, err
	}
	process.Env = append([]string{"CI=true", "GITHUB_ACTIONS=true"}, process.Env...)
	process.Action = &sandbox.Action{
		Image:      step.Image,
		Dockerfile: step.Dockerfile,
		Mounts:     map[string]string{},
		Options:    described.Options,
	}
	for _, volume := range described.Volumes {
		process.Action.Options = append(process.Action.Options, "--volume="+volume)
	}
	for _, m := range step.SystemMounts {
		if source, seen := k.files.locate(m.Source); seen {
			process.Action.Mounts[m.Target] = source
		}
	}
	return process, err
}

func (k *Keeper) step(c *conversation) (int, error) {
	command, err := k.commandOf(c)
	if err = cmp.Or(err, k.files.send(c.interrupted, command.Program)); err != nil {
		return 1, err
	}
	process, err := k.sandbox.Start(c.interrupted, command)
	if errors.Is(err, sandbox.ErrNotFound) {
		return 127, &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("The container has no program '%s'", command.Program),
		}
	} else if err != nil {
		return 1, err
	}
	for ending := k.lifetime.Done(); ; {
		select {
		case signal := <-c.signals:
			process.Signal(signal)
		case <-ending:
			ending = nil
			process.Signal(sandbox.Kill)
		case exit := <-process.Exited():
			sandbox.AwaitOutput(process, 5*time.Second, &c.mu) // as GitHub's runner waits for a child that holds the output
			if fault := job.ExitFault(exit); exit.Err == nil && exit.Code != 0 && fault.Cause != result.CauseCode {
				exit.Err = fault
			}
			return exit.Code, cmp.Or(exit.Err, k.files.fetch())
		}
	}
}
