// Package runner runs jobs on one machine: it places them, allots their resources, and gives them their sandboxes.
// `baton run` and `baton runner` each have one Runner, and differ only in where its jobs and their files come from.
package runner

import (
	"baton/internal/base/notify"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"baton/internal/sandbox/devices"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/kube"
	"baton/internal/source/node"
	"context"
)

// Settings are what a machine's owner chooses for its jobs. `baton run` and `baton runner` take the same flags for them.
type Settings struct {
	Placement Placement
	// Env holds NAME=value entries for every step. They are all that containers get of this machine's environment.
	Env []string
	// Limits are the default for a job. For memory and CPUs they are also the most that it can get.
	Limits policy.Resources
	// Processes is the limit of every job. See ProcessLimit.
	Processes sandbox.ProcessLimit
	Devices   map[devices.Kind][]string
	// Docker needs neither Env nor Borrowed, and Node needs no ToolCache: the runner sets them.
	Docker docker.Config
	Node   node.Config
}

// Config is all that a Runner is made from.
type Config struct {
	Name     string
	Settings Settings
	// Withheld holds variables that host jobs must not inherit, if this process has them with these values.
	Withheld map[string]string
	// ToolCache is RUNNER_TOOL_CACHE, and DeviceDir holds the locks of the devices.
	ToolCache string
	DeviceDir string
	// CountedKinds are the kinds of device that no job may see unless it asks for some.
	CountedKinds []devices.Kind
	// ClearUp, if set, is called before a job gets a device or a container. It frees what a killed process may have left.
	ClearUp func()
	// Cluster or ContainerHook, if set, makes the containers in place of Docker.
	Cluster       *kube.Cluster
	ContainerHook []string
	// Debugger may be nil.
	Debugger job.Debugger
}

// Runner is safe for concurrent use.
type Runner struct {
	config  Config
	devices *devices.Pool
	node    *node.Finder
}

// New returns a runner, which must be closed.
func New(config Config) *Runner {
	config.Settings.Placement.OS = host.OS()
	config.Settings.Node.ToolCache = config.ToolCache
	if config.ClearUp == nil {
		config.ClearUp = func() {}
	}
	return &Runner{
		config:  config,
		devices: devices.NewPool(config.DeviceDir, config.Settings.Devices, config.ClearUp),
		node:    node.New(config.Settings.Node),
	}
}

// Close ends any download of Node that is still going on.
func (r *Runner) Close() { r.node.Close() }

// Lease is a runner's hold on one try of a job.
type Lease interface {
	job.Observer
	Spec() *job.Spec
	// Resources are what the repository's policy, or a retry, asks for.
	Resources() policy.Resources
	// Cancelled ends when the job should wind down.
	Cancelled() context.Context
}

// Supplies are what a job needs from outside the machine, and the executor that works in its folder.
type Supplies struct {
	Executor sandbox.Executor
	Source   job.Source
	Actions  job.Actions
	Services job.Services
	// Passes may be nil.
	Passes job.Passes
}

// Run carries one job through. Ending ctx kills it.
func (r *Runner) Run(ctx context.Context, lease Lease, supplies Supplies) result.Job {
	spec := *lease.Spec()
	if refusal, refused := r.config.Settings.Placement.place(&spec); refused {
		return refusal
	}
	allotment, fault := r.allot(lease, &spec)
	switch {
	case fault == nil:
	case fault.Cause == result.CauseCancelled:
		return result.Job{Conclusion: result.Cancelled, Fault: fault}
	default:
		return result.Job{Conclusion: result.Failure, Fault: fault, Refused: true}
	}

	machine := job.Machine{
		Name:     r.config.Name,
		Executor: supplies.Executor,
		Source:   supplies.Source,
		Actions:  supplies.Actions,
		Node:     r.node,
		Services: supplies.Services,
		Debugger: r.config.Debugger,
		Passes:   supplies.Passes,
	}
	var outcome result.Job
	err := notify.Contain(func() error {
		outcome = job.Run(ctx, lease.Cancelled(), &spec, machine, lease)
		return nil
	})
	if err != nil {
		// The error may quote a secret, and only the job could have masked it.
		const message = "Baton met an internal error while it ended the job"
		outcome = result.Job{Conclusion: result.Failure, Fault: &result.Fault{Cause: result.CauseExecutor, Message: message}}
	}

	outcome.Devices = allotment.Names()
	if outcome.Lingering { // A process that would not die may still be using the devices.
		allotment.Withhold()
	} else {
		allotment.Release()
	}
	return outcome
}
