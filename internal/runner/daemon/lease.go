package daemon

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/rpc"
	"baton/internal/protocol/task"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// lease is one try of a job, in this daemon's hands. It implements runner.Lease.
type lease struct {
	id     int64
	task   task.Task
	spec   *job.Spec
	folder int
	dir    string
	spool  *spool
	log    *logs.File
	// news wakes the uploader, and ended ends its pauses.
	news  notify.Signal
	ended chan struct{}

	// The job winds down when cancelled ends.
	cancelled context.Context
	cancel    context.CancelCauseFunc
	// The job dies when ctx ends.
	ctx  context.Context
	kill context.CancelCauseFunc
	// Once valid ends, the server takes nothing more of the job.
	valid      context.Context
	invalidate func()

	mu sync.Mutex
	// state has a conclusion once the log is complete. Its version counts the changes.
	state     result.Job
	version   int
	unhealthy string
	// sketch is set once the job has passed.
	sketch []byte
}

func (l *lease) Spec() *job.Spec { return l.spec }

func (l *lease) Resources() policy.Resources { return l.task.Resources }

func (l *lease) Cancelled() context.Context { return l.cancelled }

func (l *lease) Log(step int, lines []byte) {
	l.log.Append(step, lines)
	l.news.Raise()
}

func (l *lease) Replay(to io.Writer) {
	var offset int64
	for {
		lines, last, err := l.spool.read(offset)
		_, _ = to.Write(lines) // The caller asks only for as much as there is.
		if last || err != nil {
			return
		}
		offset += int64(len(lines))
	}
}

func (l *lease) Step(step result.Step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.state.Steps) < step.Number {
		l.state.Steps = append(l.state.Steps, result.Step{Number: len(l.state.Steps) + 1})
	}
	step.Summary = "" // It comes with the result.
	l.state.Steps[step.Number-1] = step
	l.version++
	l.news.Raise()
}

func (l *lease) Waiting(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Waiting = reason
	l.version++
	l.news.Raise()
}

func (l *lease) finish(outcome result.Job, unhealthy string) {
	_ = l.log.Close() // A spool does not fail.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = outcome
	l.version++
	l.unhealthy = unhealthy
	close(l.ended)
	l.news.Raise()
}

// lost is the fault of a job that this runner gives up. How completes "The runner ...".
func (d *Daemon) lost(how string) *result.Fault {
	return &result.Fault{Cause: result.CauseRunnerLost, Message: fmt.Sprintf("The runner '%s' %s", d.config.Name, how)}
}

func (d *Daemon) lease(id int64) *lease {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.held[id]
}

func (d *Daemon) leases() []*lease {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.held))
}

// accept starts a job. It gets the lowest folder that is free, so that paths repeat, which compilers' caches need.
func (d *Daemon) accept(assignment *rpc.Assignment) {
	l := &lease{id: assignment.Lease, news: notify.NewSignal(), ended: make(chan struct{})}
	if err := json.Unmarshal(assignment.Task, &l.task); err != nil {
		l.task.Fault = &result.Fault{
			Cause:   result.CauseExecutor,
			Message: fmt.Sprintf("The runner '%s' cannot read the job", d.config.Name),
			Advice:  "give it the server's version of Baton",
		}
	}
	l.cancelled, l.cancel = context.WithCancelCause(context.Background())
	l.ctx, l.kill = context.WithCancelCause(d.lifetime)
	l.valid, l.invalidate = context.WithCancel(context.Background())
	l.spool = newSpool(l.valid, d.path(spoolFolder, strconv.FormatInt(l.id, 10)))
	l.log = logs.Over(l.spool, logs.MaxSize)
	d.mu.Lock()
	defer d.mu.Unlock()
	l.folder = 1
	for d.folders[l.folder] {
		l.folder++
	}
	l.dir = d.path(jobsFolder, strconv.Itoa(l.folder))
	d.held[l.id] = l
	d.folders[l.folder] = true
	d.leaving = d.leaving || d.config.Ephemeral
	d.working.Go(func() { d.carry(l) })
}

// logOf returns the runner's log for lines about one job.
func (d *Daemon) logOf(l *lease) *slog.Logger {
	github := l.task.Contexts.Value().At("github")
	return d.config.Log.With(
		"job", l.task.JobID,
		"name", l.task.Leg.Name,
		"run", github.At("run_id").String(),
		"repository", github.At("repository").String(),
	)
}

// carry runs a job and reports it. Its files are removed meanwhile, since the next job need not wait for that.
func (d *Daemon) carry(l *lease) {
	log := d.logOf(l)
	log.Info("job started")
	var uploading sync.WaitGroup
	uploading.Go(func() {
		d.upload(l)
		d.revoke([]*lease{l}) // This must come before a poll without the lease can lift the fence.
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.held, l.id)
		if len(d.held) == 0 && (d.leaving || d.orphaned) {
			d.changed.Raise()
		}
	})
	outcome, release := d.execute(l)
	unhealthy := ""
	if fault := outcome.Fault; fault != nil && fault.Cause != result.CauseCancelled && l.ctx.Err() == nil {
		unhealthy = d.checkHealth(l.ctx)
	}
	l.finish(outcome, unhealthy)
	if l.valid.Err() != nil {
		log.Warn("job given up, since its lease is over")
	} else {
		log.Info("job ended", "conclusion", outcome.Conclusion)
	}
	err := release()
	if err != nil {
		log.Error("cleaning up failed", "folder", l.dir, "error", err)
	}
	d.mu.Lock()
	d.folders[l.folder] = err != nil // No other job may find what is left there.
	d.mu.Unlock()
	uploading.Wait()
	l.cancel(nil)
	l.spool.remove()
}

// revoke ends jobs whose leases are over. Those that are suspended are gone when it returns, so that they never run again.
func (d *Daemon) revoke(leases []*lease) {
	for _, l := range leases {
		l.invalidate()
		l.kill(d.lost("lost its lease"))
	}
	for _, l := range leases {
		if d.fence.lapsed() > 0 && !l.hasEnded() {
			if err := endStrays(l.dir); err != nil {
				d.logOf(l).Error("ending a job failed", "error", err)
			}
		}
	}
}

func (l *lease) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// fail is the result of a job that did not get as far as its steps.
func (l *lease) fail(fault *result.Fault) result.Job {
	l.Log(0, []byte(logs.ErrorMarker+logs.OneLine(fault.Message)+"\n"))
	if fault.Cause == result.CauseCancelled {
		return result.Job{Conclusion: result.Cancelled, Fault: fault}
	}
	return result.Job{Conclusion: result.Failure, Fault: fault}
}
