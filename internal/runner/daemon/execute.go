package daemon

import (
	"baton/internal/base/logs"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/rpc"
	"baton/internal/runner"
	"baton/internal/sandbox/dockeropts"
	"baton/internal/sandbox/host"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// hookTimeout bounds a hook, which no timeout-minutes does.
const hookTimeout = 10 * time.Minute

// execute runs a job between its hooks. Release removes what it has left.
func (r *Runner) execute(l *lease) (outcome result.Job, release func() error) {
	supply := &supply{Runner: r, lease: l}
	sandboxes := r.executorFor(l, supply)
	release = func() error {
		supply.wait()
		return errors.Join(sandboxes.Close(), removeJob(l.dir))
	}
	if err := r.specify(l); err != nil {
		return l.fail(job.Classify(err)), release
	}
	l.Log(0, fmt.Appendf(nil, "Runner: %s\n", r.Name))
	placement := r.Placement
	placement.OS = host.OS()
	placement.Chosen = true
	machine := runner.Runner{
		Placement: placement,
		Allowance: runner.Allowance{
			Policy:        policy.Fixed(l.task.Resources, l.task.Signatures),
			Flags:         r.Limits,
			Devices:       r.pool,
			GPUsInOptions: dockeropts.GPUsAskedFor,
			Counted:       r.cluster != nil,
		},
		Machine: job.Machine{
			Name:     r.Name,
			Executor: fenced{sandboxes, &r.fence},
			Source:   supply,
			Actions:  supply,
			Node:     r.node,
			Services: supply,
			Passes:   passes{l},
		},
	}
	if err := r.hook(l, "job-started", r.StartedHook); err != nil {
		outcome = l.fail(&result.Fault{
			Cause:   result.CauseExecutor,
			Message: fmt.Sprintf("On the runner '%s', %v", r.Name, err),
		})
	} else {
		outcome = machine.Run(l.ctx, l)
	}
	if cause, killed := errors.AsType[*result.Fault](context.Cause(l.ctx)); killed && cause.Cause == result.CauseRunnerLost && outcome.Fault != nil {
		fault := *cause // whatever else went wrong followed from that
		fault.Step, outcome.Conclusion, outcome.Fault = outcome.Fault.Step, result.Failure, &fault
	}
	if fault := outcome.Fault; fault != nil && fault.Cause == result.CauseDiskFull && !fault.Likely && r.cluster == nil {
		fault.Advice = fmt.Sprintf("free some space on the runner '%s'", r.Name)
	}
	if err := r.hook(l, "job-completed", r.CompletedHook); err != nil {
		outcome.Notices = append(outcome.Notices, fmt.Sprintf("On the runner '%s', %v", r.Name, err))
	}
	return outcome, release
}

// environ leaves out where this runner finds its server and its token.
func (r *Runner) environ() []string {
	own := map[string]string{}
	for _, name := range []string{"BATON_SERVER", "BATON_TOKEN_FILE", "BATON_CA_FILE", "CREDENTIALS_DIRECTORY"} {
		own[name] = os.Getenv(name)
	}
	return append(runner.Environ(own), r.Env...)
}

func (r *Runner) specify(l *lease) error {
	task := l.task
	if task.Fault != nil {
		return task.Fault
	}
	w, err := task.Workflow.Parse()
	if err != nil {
		return err
	} else if w.Job(task.Job) == nil {
		return fmt.Errorf("the workflow has no job '%s'", task.Job)
	}
	l.spec = &job.Spec{
		ID:            int(task.JobID),
		Workflow:      w,
		Job:           w.Job(task.Job),
		Leg:           task.Leg,
		Contexts:      task.Contexts,
		Secrets:       task.Secrets,
		Masks:         []string{task.Token, task.IdentityToken},
		Exact:         true,
		IdentityToken: task.IdentityToken,
		IdentityPath:  rpc.IdentityPath,
	}
	if token := task.ForgeToken; token != nil {
		l.spec.Secrets, l.spec.ForgeToken = task.Secrets.Clone().Merge(token.Secrets), &job.ForgeToken{
			StandIn: token.StandIn,
			Current: r.forgeToken(l).current,
		}
	}
	return os.Mkdir(l.dir, 0o777)
}

// hook runs on this machine, also after a job that was killed. It gets the job's facts, and none of its secrets.
func (r *Runner) hook(l *lease, name string, argv []string) error {
	if argv == nil {
		return nil
	}
	ctx := l.ctx
	if name == "job-completed" {
		ctx = context.WithoutCancel(ctx)
	}
	github := l.task.Contexts.Get("github").Object().Clone().SetString("job", l.task.Job)
	l.Log(0, []byte(logs.GroupMarker+"The runner's "+name+" hook\n"))
	output, err := runProgram(ctx, argv, r.WorkDir, slices.Concat(r.environ(), job.Exported(github), []string{"RUNNER_NAME=" + r.Name}), hookTimeout)
	l.Log(0, []byte(output+logs.EndGroupMarker+"\n"))
	if err != nil {
		return fmt.Errorf("the %s hook %w", name, err)
	}
	return nil
}

// tidy clears up after a runner that was killed: it sends the ends of its logs, if the server still takes them, and removes its jobs' folders.
func (r *Runner) tidy(ctx context.Context) {
	sending, done := context.WithTimeout(ctx, lastWords)
	defer done()
	err := eachFolder(r.path(spoolFolder), func(path string) error {
		r.uploadLeftover(sending, path)
		return os.Remove(path)
	})
	err = errors.Join(err, eachFolder(r.path(jobsFolder), func(dir string) error {
		host.EndStrays(dir)
		err := removeJob(dir)
		if _, statErr := os.Stat(dir); statErr == nil {
			var number int
			_, _ = fmt.Sscan(filepath.Base(dir), &number) // a folder of another name is in no job's way
			r.folders[number] = true
		}
		return err
	}))
	if err != nil {
		r.Log.Error("clearing up after the last runner failed", "error", err)
	}
}
