package runner

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/hookclient"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/kube"
)

// Workspace is the folder in which an executor makes its sandboxes.
type Workspace struct {
	Dir string
	// Borrowed returns the folders outside Dir to which checkouts refer, so that containers can mount them.
	Borrowed func() []string
	// ReuseCopies lets the checkout of a job that has ended pass to a later one.
	ReuseCopies bool
}

// Executor returns the executor that the runner was configured with, for one workspace. It must be closed.
func (r *Runner) Executor(workspace Workspace) sandbox.Executor {
	switch {
	case r.config.Cluster != nil:
		return kube.Executor{Cluster: r.config.Cluster, Dir: workspace.Dir}
	case r.config.ContainerHook != nil:
		return hookclient.Executor{
			Executor:   r.hostExecutor(workspace),
			Hook:       r.config.ContainerHook,
			RunnerName: r.config.Name,
			Agent:      r.config.Settings.Docker.Agent,
			Env:        r.config.Settings.Env,
		}
	default:
		return r.DockerExecutor(workspace)
	}
}

// DockerExecutor returns the executor that runs jobs on this machine, and their containers on its engine. It must be closed.
func (r *Runner) DockerExecutor(workspace Workspace) *docker.Executor {
	config := r.config.Settings.Docker
	config.Env = r.config.Settings.Env
	config.Borrowed = workspace.Borrowed
	executor := docker.New(config, r.hostExecutor(workspace))
	executor.Ready = r.config.ClearUp
	return executor
}

func (r *Runner) hostExecutor(workspace Workspace) *host.Executor {
	return &host.Executor{
		WorkDir:     workspace.Dir,
		ToolCache:   r.config.ToolCache,
		Environ:     r.Environ(),
		ReuseCopies: workspace.ReuseCopies,
	}
}
