package daemon

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/rpc"
	"baton/internal/runner"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// programTimeout bounds the programs before and after a job, which no timeout-minutes does.
const programTimeout = 10 * time.Minute

// execute runs a job, between the runner's own programs. Release removes what the job has left.
func (d *Daemon) execute(l *lease) (outcome result.Job, release func() error) {
	supply := &supply{daemon: d, lease: l, held: map[string]func(){}}
	executor := d.runner.Executor(runner.Workspace{Dir: l.dir, Borrowed: supply.borrowed})
	release = func() error {
		defer d.jobEnded.Raise()
		defer supply.release()
		supply.wait()
		return errors.Join(executor.Close(), removeJob(l.dir))
	}
	if err := notify.Contain(func() error { return d.prepare(l) }); err != nil {
		return l.fail(job.Classify(err)), release
	}

	l.Log(0, fmt.Appendf(nil, "Runner: %s\n", d.config.Name))
	if err := d.runAroundJob(l.ctx, l, "job-started", d.config.BeforeJob); err != nil {
		outcome = l.fail(&result.Fault{Cause: result.CauseExecutor, Message: d.onThisRunner(err)})
	} else {
		outcome = d.runner.Run(l.ctx, l, runner.Supplies{
			Executor: fenced{Executor: executor, fence: &d.fence},
			Source:   supply,
			Actions:  supply,
			Services: supply,
			Passes:   passes{lease: l},
		})
	}
	d.amendFault(l, &outcome)

	// This one also runs after a job that was killed.
	if err := d.runAroundJob(context.WithoutCancel(l.ctx), l, "job-completed", d.config.AfterJob); err != nil {
		outcome.Notices = append(outcome.Notices, d.onThisRunner(err))
	}
	return outcome, release
}

func (d *Daemon) onThisRunner(err error) string {
	return fmt.Sprintf("On the runner '%s', %v", d.config.Name, err)
}

// prepare gives a lease its spec and its folder.
func (d *Daemon) prepare(l *lease) error {
	spec, err := l.task.Spec()
	if err != nil {
		return err
	}
	spec.Exact = true
	spec.IdentityPath = rpc.IdentityPath
	if token := l.task.ForgeToken; token != nil {
		spec.Secrets = spec.Secrets.Clone().Merge(token.Secrets)
		spec.ForgeToken = &job.ForgeToken{StandIn: token.StandIn, Current: d.forgeToken(l).current}
	}
	l.spec = spec
	return os.Mkdir(l.dir, 0o777)
}

// amendFault adds what only the daemon knows to the fault of a job that has one.
func (d *Daemon) amendFault(l *lease, outcome *result.Job) {
	if outcome.Fault == nil {
		return
	}
	cause, killed := errors.AsType[*result.Fault](context.Cause(l.ctx))
	if killed && cause.Cause == result.CauseRunnerLost {
		lost := *cause // Whatever else went wrong followed from that.
		lost.Step = outcome.Fault.Step
		outcome.Conclusion = result.Failure
		outcome.Fault = &lost
	}
	if fault := outcome.Fault; fault.Cause == result.CauseDiskFull && !fault.Likely && d.cluster == nil {
		fault.Advice = fmt.Sprintf("free some space on the runner '%s'", d.config.Name)
	}
}

// runAroundJob runs one of the runner's own programs on this machine. It gets the job's facts, and none of its secrets.
func (d *Daemon) runAroundJob(ctx context.Context, l *lease, name string, argv []string) error {
	if argv == nil {
		return nil
	}
	github := l.task.Contexts.Get("github").Object().Clone().SetString("job", l.task.Job)
	env := slices.Concat(d.runner.Environ(), job.Exported(github), []string{"RUNNER_NAME=" + d.config.Name})

	l.Log(0, []byte(logs.GroupMarker+"The runner's "+name+" hook\n"))
	output, err := runProgram(ctx, argv, d.config.WorkDir, env, programTimeout)
	l.Log(0, []byte(output+logs.EndGroupMarker+"\n"))
	if err != nil {
		return fmt.Errorf("the %s hook %w", name, err)
	}
	return nil
}
