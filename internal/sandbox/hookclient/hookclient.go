// Package hookclient leaves a job's containers to a container hook, which it drives as GitHub's runner would.
// Each step runs under Baton's agent, which reports what the protocol has no place for: its exit code and its usage.
package hookclient

import (
	"baton/internal/base/shellwords"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/inject"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// toolsFolder, in the work folder, holds the agent and Node.
const toolsFolder = "_baton"

// Executor implements sandbox.Executor for one job at a time, since a hook knows a job by its runner's name.
type Executor struct {
	*host.Executor
	// Hook is what Command returns.
	Hook       []string
	RunnerName string
	// Agent and Env are as for Docker.
	Agent string
	Env   []string
}

// Open calls the hook only if the job has a container or a service.
func (e Executor) Open(ctx context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	onHost, root, err := e.Prepare(request.Repository)
	onHost.Event = filepath.Join(onHost.Temp, "_github_workflow")
	onHost.Home = filepath.Join(onHost.Temp, "_github_home")
	s := &hookSandbox{
		owner:   e,
		request: request,
		root:    root,
		onHost:  onHost,
		layout:  onHost,
		adopted: map[string][]string{},
		caller: &caller{
			Argv:    e.Hook,
			Dir:     e.WorkDir,
			environ: slices.Concat(os.Environ(), e.Environ), // a hook's settings are among those that steps do not get
			Env:     []string{"RUNNER_NAME=" + e.RunnerName, "RUNNER_TEMP=" + onHost.Temp, "RUNNER_WORKSPACE=" + filepath.Dir(onHost.Workspace), "GITHUB_WORKSPACE=" + onHost.Workspace},
		},
	}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	var wanted sandbox.Containers
	if err == nil {
		wanted, err = request.Containers(onHost)
	}
	if err == nil {
		err = s.open(ctx, wanted)
	}
	if err != nil {
		return nil, errors.Join(cmp.Or(context.Cause(ctx), err), s.Close())
	}
	return s, nil
}

func (s *hookSandbox) open(ctx context.Context, wanted sandbox.Containers) (err error) {
	if wanted.Job == nil && strings.EqualFold(os.Getenv("ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER"), "true") {
		return &result.Fault{
			Cause:   result.CauseConfig,
			Message: "This runner takes only jobs that have a container",
			Advice:  "give the job a 'container'",
		}
	}
	for _, dir := range []string{s.onHost.Workspace, s.onHost.Actions, s.onHost.Event, s.onHost.Home, filepath.Join(s.onHost.Temp, "_runner_file_commands"), s.externals()} {
		err = cmp.Or(err, os.MkdirAll(dir, 0o777))
	}
	if err != nil {
		return err
	}
	s.local, err = s.owner.OpenIn(s.root, s.onHost, s.hostRequest(wanted))
	if err != nil || wanted.Job == nil && len(wanted.Services) == 0 {
		return err
	}
	var args Args
	if wanted.Job != nil {
		if args.Job, err = s.describeJob(ctx, *wanted.Job); err != nil {
			return err
		}
	}
	for _, service := range wanted.Services {
		args.Services = append(args.Services, describe(service))
	}
	s.prepared = true
	if err := s.save(); err != nil {
		return err
	}
	response, err := s.chat(ctx, PrepareJob, args, s.request.Log)
	if err != nil {
		return err
	}
	return s.enter(ctx, wanted, response)
}

// hostRequest leaves a container's limits to the hook.
func (s *hookSandbox) hostRequest(wanted sandbox.Containers) sandbox.Request {
	request := s.request
	if wanted.Job != nil {
		request.Resources = sandbox.Resources{}
	}
	return request
}

func (s *hookSandbox) externals() string { return filepath.Join(s.owner.WorkDir, "externals") }

// describeJob puts the agent in the work folder first, since some hooks copy that only now.
func (s *hookSandbox) describeJob(ctx context.Context, wanted sandbox.Container) (*Container, error) {
	program, _, err := inject.FindAgent(s.owner.Agent, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	bundle, err := inject.Place(ctx, program, "baton", filepath.Join(s.root, toolsFolder))
	s.agent = bundle.Agent(sandbox.WorkMount + "/" + toolsFolder)
	s.layout = sandbox.ContainerLayout(s.request.Repository, host.Arch())
	// Every hook keeps the temporary folder up to date, and not every one /github.
	s.layout.Event = s.layout.Temp + "/_github_workflow"
	s.layout.ToolCache = sandbox.WorkMount + "/_tool"
	s.layout.Detached = true
	if limits := s.request.Resources; limits.Memory > 0 {
		wanted.Options = append(slices.Clip(wanted.Options), fmt.Sprint("--memory=", limits.Memory), fmt.Sprint("--memory-swap=", limits.Memory))
	}
	if cpus := s.request.Resources.CPUs; cpus > 0 {
		wanted.Options = append(slices.Clip(wanted.Options), fmt.Sprint("--cpus=", cpus))
	}
	job := describe(wanted)
	job.EntryPoint = "tail"
	job.EntryPointArgs = []string{"-f", "/dev/null"}
	job.WorkingDirectory = s.layout.Workspace
	job.SystemMounts = []Mount{
		{s.root, sandbox.WorkMount, false}, {s.externals(), sandbox.ExternalsMount, true}, {s.onHost.Home, sandbox.HomeMount, false}, {s.onHost.Event, sandbox.EventMount, false},
	}
	if s.onHost.ToolCache != "" {
		job.SystemMounts = append(job.SystemMounts, Mount{s.onHost.ToolCache, s.layout.ToolCache, false})
	}
	return &job, err
}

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
		c.Registry = (&Registry{wanted.Username, wanted.Password, server})
		if !strings.ContainsAny(server, ".:") || !strings.Contains(wanted.Image, "/") {
			c.Registry.Server = "" // Docker Hub
		}
	}
	for _, volume := range wanted.Volumes {
		if parts := append(strings.Split(volume, ":"), ""); len(parts) == 2 {
			c.UserMounts = append(c.UserMounts, Mount{Target: volume})
		} else {
			c.UserMounts = append(c.UserMounts, Mount{parts[0], parts[1], parts[2] == "ro"})
		}
	}
	return c
}

func cutAtSpaces(words []string) []string {
	if len(words) == 0 {
		return []string{}
	}
	return strings.Split(shellwords.Join(words), " ")
}

func variables(lists ...[]string) map[string]string {
	byName := map[string]string{}
	for _, entry := range slices.Concat(lists...) {
		name, value, _ := strings.Cut(entry, "=")
		byName[name] = value
	}
	return byName
}

// enter also finds out whether the container has the runner's folder, or a copy.
func (s *hookSandbox) enter(ctx context.Context, wanted sandbox.Containers, response Response) error {
	running := func(c Running) sandbox.Running {
		ports := map[string]string{}
		for own, published := range c.Ports {
			ports[own] = string(published)
		}
		return sandbox.Running{ID: c.ID, Network: c.Network, Ports: ports}
	}
	s.layout.Services = map[string]sandbox.Running{}
	for i, service := range response.Context.Services[:min(len(response.Context.Services), len(wanted.Services))] {
		s.layout.Services[wanted.Services[i].Name] = running(service)
	}
	if wanted.Job == nil {
		return nil
	}
	s.layout.Container = new(running(*cmp.Or(response.Context.Container, &Running{})))
	err := s.chore(ctx, agent.ModeLink, sandbox.WorkMount+"/_probe", "probe")
	_, unseen := os.Lstat(filepath.Join(s.root, "_probe"))
	s.copied = unseen != nil
	return err
}
