// Package hookclient is the executor that leaves a job's containers to a container hook. It drives the hook as GitHub's
// runner would; package hookserver is the other end of the same protocol. Each step runs under Baton's agent, which
// reports what the protocol has no place for: the step's exit code and its usage.
package hookclient

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"baton/internal/sandbox/host"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// toolsFolder, in the work folder, holds the agent and Node.
const toolsFolder = "_baton"

// Executor implements sandbox.Executor for one job at a time, since a hook knows a job by its runner's name.
type Executor struct {
	// Executor makes and removes the job's folders, and runs the steps of a job that has no container.
	Executor *host.Executor
	// Hook is the words that start the hook, as Command returns them.
	Hook       []string
	RunnerName string
	// Agent and Env mean what they do in docker.Config.
	Agent string
	Env   []string
}

// Close returns when the folders of every closed sandbox are gone.
func (e Executor) Close() error { return e.Executor.Close() }

// Open makes a job's sandbox. It calls the hook only if the job has a container or a service.
func (e Executor) Open(ctx context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	onHost, root, err := e.Executor.Prepare(request.Repository)
	if err != nil {
		e.Executor.Discard(root)
		return nil, sandbox.CancelledOr(ctx, err)
	}
	onHost.Event = filepath.Join(onHost.Temp, "_github_workflow")
	onHost.Home = filepath.Join(onHost.Temp, "_github_home")

	s := &hookSandbox{
		hook:    e.newCaller(onHost),
		owner:   e,
		request: request,
		root:    root,
		onHost:  onHost,
		layout:  onHost,
		adopted: map[string][]string{},
	}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(sandbox.CancelledOr(ctx, err), s.Close())
	}
	return s, nil
}

func (e Executor) newCaller(onHost sandbox.Layout) *caller {
	return &caller{
		Argv: e.Hook,
		Dir:  e.Executor.WorkDir,
		// A hook's settings are among the variables that steps do not get, so it gets the runner's own too.
		environ: slices.Concat(os.Environ(), e.Executor.Environ),
		Env: []string{
			"RUNNER_NAME=" + e.RunnerName,
			"RUNNER_TEMP=" + onHost.Temp,
			"RUNNER_WORKSPACE=" + filepath.Dir(onHost.Workspace),
			"GITHUB_WORKSPACE=" + onHost.Workspace,
		},
	}
}

func (s *hookSandbox) open(ctx context.Context) error {
	wanted, err := s.request.Containers(s.onHost)
	if err != nil {
		return err
	}
	if wanted.Job == nil && strings.EqualFold(os.Getenv("ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER"), "true") {
		return &result.Fault{
			Cause:   result.CauseConfig,
			Message: "This runner takes only jobs that have a container",
			Advice:  "give the job a 'container'",
		}
	}

	if err := s.makeFolders(); err != nil {
		return err
	}
	s.local, err = s.owner.Executor.OpenIn(s.root, s.onHost, s.hostRequest(wanted))
	if err != nil {
		return err
	}
	if wanted.Job == nil && len(wanted.Services) == 0 {
		return nil
	}
	return s.prepareJob(ctx, wanted)
}

// makeFolders makes the folders that a hook expects GitHub's runner to have made.
func (s *hookSandbox) makeFolders() error {
	commandFiles := filepath.Join(s.onHost.Temp, "_runner_file_commands")
	dirs := []string{s.onHost.Workspace, s.onHost.Actions, s.onHost.Event, s.onHost.Home, commandFiles, s.externals()}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	return nil
}

// prepareJob has the hook start the job's containers.
func (s *hookSandbox) prepareJob(ctx context.Context, wanted sandbox.Containers) error {
	var args Args
	if wanted.Job != nil {
		job, err := s.describeJob(ctx, *wanted.Job)
		if err != nil {
			return err
		}
		args.Job = job
	}
	for _, service := range wanted.Services {
		args.Services = append(args.Services, describe(service))
	}

	// From here on, the hook must be asked to clean up, even by another process.
	s.prepared = true
	if err := s.hook.save(); err != nil {
		return err
	}
	response, err := s.hook.callAndLog(ctx, PrepareJob, args, s.request.Log)
	if err != nil {
		return err
	}
	return s.enter(ctx, wanted, response)
}

// hostRequest returns the request for the host's sandbox. The limits of a job that has a container are left to the hook.
func (s *hookSandbox) hostRequest(wanted sandbox.Containers) sandbox.Request {
	request := s.request
	if wanted.Job != nil {
		request.Resources = sandbox.Resources{}
	}
	return request
}

// externals returns the folder in which GitHub's runner would keep its Nodes. Hooks mount it, and Baton leaves it empty.
func (s *hookSandbox) externals() string { return filepath.Join(s.owner.Executor.WorkDir, "externals") }

// enter records the containers that the hook has started.
// It also finds out whether the job's container has the runner's work folder itself, or a copy.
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

	// A link that is made in the container shows here only if the folder is shared.
	probeErr := s.chore(ctx, agent.ModeLink, sandbox.WorkMount+"/_probe", "probe")
	if _, err := os.Lstat(filepath.Join(s.root, "_probe")); err != nil {
		s.copied = true // That holds after a failed probe too, so that Close does not use the container.
	}
	return probeErr
}
