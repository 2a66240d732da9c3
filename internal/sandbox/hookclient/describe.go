package hookclient

import (
	"baton/internal/base/shellwords"
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/inject"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// describeJob describes the job's container to the hook. It first puts the agent in the work folder,
// since some hooks copy that folder into the container only when they prepare the job.
func (s *hookSandbox) describeJob(ctx context.Context, wanted sandbox.Container) (*Container, error) {
	program, _, err := inject.FindAgent(s.owner.Agent, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	bundle, err := inject.Place(ctx, program, "baton", filepath.Join(s.root, toolsFolder))
	if err != nil {
		return nil, err
	}
	s.agent = bundle.Agent(sandbox.WorkMount + "/" + toolsFolder)
	s.layout = sandbox.ContainerLayout(s.request.Repository, host.Arch())
	// Every hook keeps the temporary folder up to date, but not every hook does so for /github.
	s.layout.Event = s.layout.Temp + "/_github_workflow"
	s.layout.ToolCache = sandbox.WorkMount + "/_tool"
	s.layout.Detached = true

	wanted.Options = slices.Concat(wanted.Options, limitOptions(s.request.Resources))
	job := describe(wanted)
	job.EntryPoint = "tail"
	job.EntryPointArgs = []string{"-f", "/dev/null"}
	job.WorkingDirectory = s.layout.Workspace
	job.SystemMounts = []Mount{
		{Source: s.root, Target: sandbox.WorkMount},
		{Source: s.externals(), Target: sandbox.ExternalsMount, ReadOnly: true},
		{Source: s.onHost.Home, Target: sandbox.HomeMount},
		{Source: s.onHost.Event, Target: sandbox.EventMount},
	}
	if s.onHost.ToolCache != "" {
		job.SystemMounts = append(job.SystemMounts, Mount{Source: s.onHost.ToolCache, Target: s.layout.ToolCache})
	}
	return &job, nil
}

// limitOptions returns the words of `docker create` that set a job's limits.
func limitOptions(limits sandbox.Resources) []string {
	var options []string
	if limits.Memory > 0 {
		options = append(options, fmt.Sprint("--memory=", limits.Memory), fmt.Sprint("--memory-swap=", limits.Memory))
	}
	if limits.CPUs > 0 {
		options = append(options, fmt.Sprint("--cpus=", limits.CPUs))
	}
	return options
}

// describe puts a workflow's container into the protocol's terms.
func describe(wanted sandbox.Container) Container {
	c := Container{
		ContextName:    wanted.Name,
		Image:          wanted.Image,
		EntryPoint:     wanted.Entrypoint,
		EntryPointArgs: cutAtSpaces(wanted.Command),
		CreateOptions:  shellwords.Join(wanted.Options),
		Env:            variables(wanted.Env, wanted.SecretEnv),
		Ports:          wanted.Ports,
		SystemMounts:   []Mount{},
		UserMounts:     []Mount{},
	}
	if wanted.Password != "" {
		server, _, _ := strings.Cut(wanted.Image, "/")
		c.Registry = &Registry{Username: wanted.Username, Password: wanted.Password, Server: server}
		if !strings.ContainsAny(server, ".:") || !strings.Contains(wanted.Image, "/") {
			c.Registry.Server = "" // The image is on Docker Hub.
		}
	}
	for _, volume := range wanted.Volumes {
		c.UserMounts = append(c.UserMounts, mountOf(volume))
	}
	return c
}

// mountOf reads a volume, which is TARGET or SOURCE:TARGET[:ro].
func mountOf(volume string) Mount {
	parts := strings.Split(volume, ":")
	if len(parts) == 1 {
		return Mount{Target: volume}
	}
	return Mount{Source: parts[0], Target: parts[1], ReadOnly: len(parts) > 2 && parts[2] == "ro"}
}

// cutAtSpaces returns words as Container.EntryPointArgs wants them.
func cutAtSpaces(words []string) []string {
	if len(words) == 0 {
		return []string{}
	}
	return strings.Split(shellwords.Join(words), " ")
}

// variables turns lists of NAME=value entries into a map. Later entries win.
func variables(lists ...[]string) map[string]string {
	byName := map[string]string{}
	for _, entry := range slices.Concat(lists...) {
		name, value, _ := strings.Cut(entry, "=")
		byName[name] = value
	}
	return byName
}
