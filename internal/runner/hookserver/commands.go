package hookserver

import (
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"
)

// begin opens the sandbox and, if the command is a step, runs it.
func (k *Keeper) begin(c *conversation) (int, error) {
	if err := k.openSandbox(c); err != nil {
		return failureCode, err
	}
	if c.request.Command != hookclient.PrepareJob {
		return k.step(c)
	}
	response, err := json.Marshal(k.describeJob(c.request.Args.Services))
	if err != nil {
		return failureCode, err
	}
	c.final.Response = response
	return 0, nil
}

// openSandbox opens the sandbox that a conversation's request describes.
func (k *Keeper) openSandbox(c *conversation) error {
	own := *cmp.Or(c.request.Args.Job, c.request.Args.Container, &hookclient.Container{})
	mounts := map[string]string{}
	for _, m := range own.SystemMounts {
		mounts[m.Target] = m.Source
	}
	tell := func(text string) { k.current.Load().print(text) }
	opened, err := k.executor.Open(c.interrupted, sandbox.Request{
		Repository: path.Base(cmp.Or(own.WorkingDirectory, "job")),
		Resources:  k.Resources,
		Labels:     k.Labels,
		Mounts:     mounts,
		Lifetime:   k.lifetime,
		Containers: func(sandbox.Layout) (sandbox.Containers, error) { return containersOf(c.request.Args) },
		Log:        tell,
		Notice:     func(text string) { tell(Annotation("warning", text)) },
		Waiting: func(reason string) {
			if reason == "" {
				tell("The job's pod has a node.")
			} else {
				tell("Waiting: " + reason)
			}
		},
	})
	if err != nil {
		return err
	}
	k.sandbox = opened
	if opened.Layout().Detached {
		k.files = newMirror(opened, mounts)
	}
	return nil
}

// describeJob returns the response to PrepareJob.
func (k *Keeper) describeJob(services []hookclient.Container) hookclient.Response {
	layout := k.sandbox.Layout()
	response := hookclient.Response{State: json.RawMessage(`{"keeper": "baton"}`)}
	if layout.Container != nil {
		response.Context.Container = new(runningOf(*layout.Container))
		_, err := fs.Stat(k.sandbox.FS("/etc"), "alpine-release")
		response.IsAlpine = err == nil
	}
	for _, service := range services {
		response.Context.Services = append(response.Context.Services, runningOf(layout.Services[service.ContextName]))
	}
	return response
}

// commandOf returns the command of the step that a conversation asks for.
func (k *Keeper) commandOf(c *conversation) (sandbox.Command, error) {
	isScript := c.request.Command == hookclient.RunScriptStep
	if isScript && k.sandbox.Layout().Container == nil {
		return sandbox.Command{}, errors.New("the job has no container to run the step in")
	}
	step := c.request.Args.Container
	described, err := containerOf(*step)
	if err != nil {
		return sandbox.Command{}, err
	}

	command := sandbox.Command{
		Program: step.EntryPoint,
		Args:    described.Command,
		Dir:     cmp.Or(step.WorkingDirectory, "/"),
		Env:     described.SecretEnv,
		Path:    step.PrependPath,
		Stdout:  stream{to: c},
		Stderr:  stream{to: c, stderr: true},
	}
	if isScript {
		return command, nil
	}

	command.Env = append([]string{"CI=true", "GITHUB_ACTIONS=true"}, command.Env...)
	command.Action = &sandbox.Action{
		Image:      step.Image,
		Dockerfile: step.Dockerfile,
		Mounts:     map[string]string{},
		Options:    described.Options,
	}
	for _, volume := range described.Volumes {
		command.Action.Options = append(command.Action.Options, "--volume="+volume)
	}
	for _, m := range step.SystemMounts {
		if source, seen := k.files.locate(m.Source); seen {
			command.Action.Mounts[m.Target] = source
		}
	}
	return command, nil
}

// step runs a script step or a container step, and returns its exit code.
func (k *Keeper) step(c *conversation) (int, error) {
	const notFoundCode = 127 // A shell gives the same code.
	// GitHub's runner waits as long for a child that holds the output.
	const outputPatience = 5 * time.Second

	command, err := k.commandOf(c)
	if err != nil {
		return failureCode, err
	}
	if err := k.files.send(c.interrupted, command.Program); err != nil {
		return failureCode, err
	}
	process, err := k.sandbox.Start(c.interrupted, command)
	if errors.Is(err, sandbox.ErrNotFound) {
		return notFoundCode, &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("The container has no program '%s'", command.Program),
		}
	}
	if err != nil {
		return failureCode, err
	}

	exit := k.awaitExit(process, c.signals)
	sandbox.AwaitOutput(process, outputPatience, &c.mu)
	// The runner reads the command files of a step that failed too.
	fetchErr := k.files.fetch()
	if exit.Err != nil {
		return exit.Code, exit.Err
	}
	if fault := job.ExitFault(exit); exit.Code != 0 && fault.Cause != result.CauseCode {
		return exit.Code, fault
	}
	return exit.Code, fetchErr
}

// awaitExit passes signals on to a process until it exits. It kills the process if the keeper ends.
func (k *Keeper) awaitExit(process sandbox.Process, signals <-chan sandbox.Signal) sandbox.Exit {
	ending := k.lifetime.Done()
	for {
		select {
		case signal := <-signals:
			process.Signal(signal)
		case <-ending:
			ending = nil
			process.Signal(sandbox.Kill)
		case exit := <-process.Exited():
			return exit
		}
	}
}
