package coordinator

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/task"
	"context"
	"slices"
	"time"
)

// state is where a job stands.
type state int

const (
	inQueue state = iota
	running
	// delayed is the pause before a retry.
	delayed
	ended
)

// queuedJob is a leg that its planner has started. The coordinator's mutex guards it.
type queuedJob struct {
	member plan.Member
	// name stands before its lines in the log.
	name  string
	rule  policy.Rule
	state state
	// spec is nil once the job has ended, since it can be large.
	spec *job.Spec
	// resources are those of the next try.
	resources policy.Resources

	tries []*lease
	// retryTimer is set while the job is delayed.
	retryTimer *time.Timer
	// notices tell of its retries.
	notices []string

	// cancelled ends when the job is asked to stop.
	cancelled context.Context
	cancel    context.CancelCauseFunc
}

// decisions implements drive.Jobs. The driver calls it while the coordinator's mutex is held.
type decisions struct{ coordinator *Coordinator }

func (d decisions) Start(run int, place *plan.Place) error {
	d.coordinator.start(run, place)
	return nil
}

func (d decisions) Stop(run int, place *plan.Place, reason string) error {
	d.coordinator.stop(d.coordinator.jobs[plan.Member{Run: run, Key: place.Leg.Key}], reason)
	return nil
}

func (d decisions) Ended(run int, place *plan.Place) error {
	if c := d.coordinator; place.IsJob() {
		c.config.Observer.JobEnded(c.label(run, place), c.describe(run, place))
	}
	return nil
}

func (c *Coordinator) start(run int, place *plan.Place) {
	rule := c.config.Policy.For(place.Job.ID, place.Leg.Labels)
	queued := &queuedJob{
		member:    plan.Member{Run: run, Key: place.Leg.Key},
		name:      c.label(run, place),
		rule:      rule,
		resources: rule.Resources,
	}
	queued.cancelled, queued.cancel = context.WithCancelCause(context.Background())
	c.jobs[queued.member] = queued
	c.open++

	spec, err := c.specify(int64(len(c.jobs)), c.config.Planners[run], place)
	if err != nil {
		c.end(queued, result.Job{Conclusion: result.Failure, Fault: plan.ConfigFault(err)})
		return
	}
	queued.spec = spec
	c.enqueue(queued)
	if c.halted != "" {
		c.stop(queued, c.halted)
	}
}

func (c *Coordinator) specify(id int64, planner *plan.Planner, place *plan.Place) (*job.Spec, error) {
	secrets, err := planner.Secrets(place, c.config.Secrets)
	if err != nil {
		return nil, err
	}
	ordered := task.New(id, planner, place, c.config.Policy)
	ordered.Secrets = secrets
	spec, err := ordered.Spec()
	if err != nil {
		return nil, err
	}
	// A host job can come across a secret that was not passed to it.
	spec.Masks = job.Masks(c.config.Secrets)
	return spec, nil
}

func (c *Coordinator) enqueue(queued *queuedJob) {
	queued.state = inQueue
	c.queue = append(c.queue, queued)
}

// stop tells a running job to wind down, and ends one that waits.
func (c *Coordinator) stop(queued *queuedJob, reason string) {
	fault := plan.CancelFault(reason)
	switch queued.state {
	case running:
		queued.cancel(fault)
	case inQueue:
		c.queue = slices.DeleteFunc(c.queue, func(other *queuedJob) bool { return other == queued })
		c.end(queued, result.Job{Conclusion: result.Cancelled, Fault: fault})
	case delayed:
		queued.retryTimer.Stop()
		c.end(queued, result.Job{Conclusion: result.Cancelled, Fault: fault})
	case ended:
	}
}

// end gives the planner a job's result.
func (c *Coordinator) end(queued *queuedJob, outcome result.Job) {
	queued.state = ended
	queued.spec = nil
	queued.cancel(nil)
	c.open--
	c.config.Planners[queued.member.Run].Finish(queued.member.Key, outcome)
}
