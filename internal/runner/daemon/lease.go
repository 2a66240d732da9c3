package daemon

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/rpc"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// The folders, in the work folder, for jobs' workspaces and for their logs.
const (
	jobsFolder  = "jobs"
	spoolFolder = "spool"
)

// lease is a job in this runner's hands. It implements runner.Job.
type lease struct {
	id     int64
	task   rpc.Task
	spec   *job.Spec
	folder int
	dir    string
	spool  *spool
	log    *logs.File
	// news wakes the uploader, and ended ends its pauses.
	news  notify.Signal
	ended chan struct{}

	// The job winds down when cancelled ends, and dies with ctx. Once valid ends, the server takes nothing more of it.
	cancelled, ctx, valid context.Context
	cancel, kill          context.CancelCauseFunc
	invalidate            func()

	mu sync.Mutex
	// state has a conclusion once the log is complete. Its version counts the changes.
	state     result.Job
	version   int
	unhealthy string
	// sketch is set once the job has passed.
	sketch []byte
}

func (l *lease) Spec() *job.Spec { return l.spec }

func (l *lease) Cancelled() context.Context { return l.cancelled }

func (l *lease) Log(step int, lines []byte) {
	l.log.Append(step, lines)
	l.news.Raise()
}

func (l *lease) Replay(to io.Writer) {
	for offset, last := int64(0), false; !last; {
		lines, end, err := l.spool.read(offset)
		_, _ = to.Write(lines)
		offset = offset + int64(len(lines))
		last = end || err != nil
	}
}

func (l *lease) Step(step result.Step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.state.Steps) < step.Number {
		l.state.Steps = append(l.state.Steps, result.Step{Number: len(l.state.Steps) + 1})
	}
	step.Summary = "" // it comes with the result
	l.state.Steps[step.Number-1] = step
	l.version = l.version + 1
	l.news.Raise()
}

func (l *lease) Waiting(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Waiting = reason
	l.version = l.version + 1
	l.news.Raise()
}

func (l *lease) finish(outcome result.Job, unhealthy string) {
	_ = l.log.Close() // a spool does not fail
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = outcome
	l.version = l.version + 1
	l.unhealthy = unhealthy
	close(l.ended)
	l.news.Raise()
}

// lost is the fault of a job that this runner gives up. How completes "The runner ...".
func (r *Runner) lost(how string) *result.Fault {
	return &result.Fault{Cause: result.CauseRunnerLost, Message: fmt.Sprintf("The runner '%s' %s", r.Name, how)}
}

func (r *Runner) lease(id int64) *lease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held[id]
}

func (r *Runner) leases() []*lease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.held))
}

// accept starts a job. It gets the lowest folder that is free, so that paths repeat, which compilers' caches need.
func (r *Runner) accept(assignment *rpc.Assignment) {
	l := &lease{id: assignment.Lease, news: notify.NewSignal(), ended: make(chan struct{})}
	if err := json.Unmarshal(assignment.Task, &l.task); err != nil {
		l.task.Fault = &result.Fault{
			Cause:   result.CauseExecutor,
			Message: fmt.Sprintf("The runner '%s' cannot read the job", r.Name),
			Advice:  "give it the server's version of Baton",
		}
	}
	l.cancelled, l.cancel = context.WithCancelCause(context.Background())
	l.ctx, l.kill = context.WithCancelCause(r.lifetime)
	l.valid, l.invalidate = context.WithCancel(context.Background())
	l.spool = newSpool(l.valid, r.path(spoolFolder, strconv.FormatInt(l.id, 10)))
	l.log = logs.Over(l.spool, logs.MaxSize)
	r.mu.Lock()
	defer r.mu.Unlock()
	for l.folder = 1; r.folders[l.folder]; l.folder++ { //nolint:revive // it only counts
	}
	l.dir = r.path(jobsFolder, strconv.Itoa(l.folder))
	r.held[l.id] = l
	r.folders[l.folder] = true
	r.leaving = r.leaving || r.Ephemeral
	r.working.Go(func() { r.carry(l) })
}

// carry runs a job and reports it. Its files are removed meanwhile, since the next job need not wait for that.
func (r *Runner) carry(l *lease) {
	log := r.Log.With("job", l.task.JobID, "name", l.task.Leg.Name)
	log.Info("job started")
	var uploading sync.WaitGroup
	uploading.Go(func() {
		r.upload(l)
		r.revoke([]*lease{l}) // before a poll without it can lift the fence
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.held, l.id)
		if len(r.held) == 0 && (r.leaving || r.orphaned) {
			r.changed.Raise()
		}
	})
	outcome, release := r.execute(l)
	unhealthy := ""
	if fault := outcome.Fault; fault != nil && fault.Cause != result.CauseCancelled && l.ctx.Err() == nil {
		unhealthy = r.checkHealth(l.ctx)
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
	r.mu.Lock()
	r.folders[l.folder] = err != nil // no other job may find what is left there
	r.mu.Unlock()
	uploading.Wait()
	l.cancel(nil)
	l.spool.remove()
}

// revoke ends jobs whose leases are over. Those that are suspended are gone when it returns, so that they never run again.
func (r *Runner) revoke(leases []*lease) {
	for _, l := range leases {
		l.invalidate()
		l.kill(r.lost("lost its lease"))
	}
	for _, l := range leases {
		if r.fence.lapsed() > 0 && !l.hasEnded() {
			if err := endStrays(l.dir); err != nil {
				r.Log.Error("ending a job failed", "job", l.task.JobID, "error", err)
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
	return result.Job{
		Conclusion: cmp.Or(map[result.Cause]result.Conclusion{result.CauseCancelled: result.Cancelled}[fault.Cause], result.Failure),
		Fault:      fault,
	}
}
