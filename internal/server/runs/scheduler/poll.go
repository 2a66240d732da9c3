package scheduler

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/protocol/rpc"
	"baton/internal/server/runs/store"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxReason bounds what a runner says of its health.
const maxReason = 500

// maxTasksAtOnce bounds the tasks that one transaction makes.
const maxTasksAtOnce = 32

func reasonOf(text string) string { return fmt.Sprintf("%.*s", maxReason, logs.OneLine(text)) }

// Poll renews a runner's leases, and waits a while for something to tell it.
func (s *Scheduler) Poll(ctx context.Context, key string, in *rpc.PollRequest) (*rpc.PollResponse, error) {
	if len(in.Held) > 2*maxSlots {
		return nil, usererr.Invalid.Errorf("a runner cannot hold %d leases", len(in.Held))
	}
	runner, err := runnerInSession(ctx, s.db, key, in.Session)
	if err != nil {
		return nil, err
	}
	woken, stopWatching := s.polls.Watch(runner.ID)
	defer stopWatching()

	p := poll{key: key, request: in}
	defer func() {
		if p.arrived {
			s.ready.depart(runner.ID, ctx.Err() == nil)
		}
	}()
	if err := s.change(ctx, p.look); err != nil {
		return nil, err
	}
	p.renewed = true
	if !in.Hurry && !p.hasNews() && woken.Raised(ctx, s.patience(in)) {
		if err := s.change(ctx, p.look); err != nil {
			return nil, err
		}
	}
	p.answer.Assignments = s.encodeTasks(ctx, p.tasks)
	p.answer.Stops = slices.DeleteFunc(p.answer.Stops, func(stop *rpc.Stop) bool { return !p.tellsOf(stop.Lease) })
	return p.answer, nil
}

// tellsOf reports whether the runner will know of a lease once it has the answer.
func (p *poll) tellsOf(lease int64) bool {
	return slices.ContainsFunc(p.request.Held, func(h *rpc.Held) bool { return h.Lease == lease }) ||
		slices.ContainsFunc(p.answer.Assignments, func(a *rpc.Assignment) bool { return a.Lease == lease })
}

// patience is how long a poll may wait. The runner counts its leases from before the wait, so one that has jobs waits less.
func (s *Scheduler) patience(in *rpc.PollRequest) time.Duration {
	if len(in.Held) > 0 {
		return s.limits.Lease / 10
	}
	return s.limits.Lease / 4
}

// poll is one call of Poll, which looks at the database once or twice.
type poll struct {
	key     string
	request *rpc.PollRequest
	// arrived says that the runner has been entered in the roster, and renewed that its leases have been extended.
	arrived, renewed bool
	// answer lacks the assignments. Their tasks can be large, and so are encoded outside the transaction.
	answer *rpc.PollResponse
	tasks  []leasedTask
}

func (p *poll) hasNews() bool {
	return len(p.tasks) > 0 || len(p.answer.Stops) > 0 || len(p.answer.Revoked) > 0
}

// look makes the answer. The first look also renews the runner's leases, and offers it to the dispatcher.
func (p *poll) look(c *change) error {
	runner, err := runnerInSession(c.ctx, c.tx, p.key, p.request.Session)
	if err != nil {
		return err
	}
	if !p.renewed {
		c.renew(&runner, p.request)
	}
	candidate, leases, err := c.candidate(runner)
	if err != nil {
		return err
	}
	if !p.arrived {
		p.arrived = true
		if c.s.ready.arrive(candidate) {
			c.s.work.Raise() // The dispatcher's transaction comes after this one.
		}
	}
	return p.gatherNews(c, leases)
}

// renew stores what a runner says of itself, and extends its leases.
func (c *change) renew(runner *store.Runner, in *rpc.PollRequest) {
	if unhealthy := reasonOf(in.Unhealthy); unhealthy != runner.Unhealthy {
		runner.Unhealthy = unhealthy
		c.tx.Afterwards(func() {
			c.s.log.Warn("runner's health changed", "runner", runner.Name, "healthy", unhealthy == "", "reason", unhealthy)
		})
	}
	readings := in.GetReadings()
	runner.Readings = report.Readings{
		MemoryTotal:     readings.GetMemoryTotal(),
		MemoryAvailable: readings.GetMemoryAvailable(),
		DiskFree:        readings.GetDiskFree(),
	}
	runner.Leaving = runner.Leaving || in.Leaving
	runner.Seen = c.now
	runner.OnlineUntil = c.after(c.s.limits.Lease)
	runner.Save(c.tx)
	runner.RenewLeases(c.tx)
}

// gatherNews finds the difference between the leases that the runner has and those that it knows of.
func (p *poll) gatherNews(c *change, leases []store.Lease) error {
	held := p.request.Held
	p.answer = &rpc.PollResponse{LeaseMilliseconds: c.s.limits.Lease.Milliseconds()}
	p.tasks = nil
	for _, h := range held {
		if !slices.ContainsFunc(leases, func(l store.Lease) bool { return l.ID == h.Lease }) {
			p.answer.Revoked = append(p.answer.Revoked, h.Lease)
		}
	}

	for _, l := range leases {
		known := &rpc.Held{}
		if i := slices.IndexFunc(held, func(h *rpc.Held) bool { return h.Lease == l.ID }); i >= 0 {
			known = held[i]
		} else if len(p.tasks) < maxTasksAtOnce {
			if err := p.addTask(c, l); err != nil {
				return fmt.Errorf("describe job %d to its runner: %w", l.JobID, err)
			}
		}
		if needsStop(l, known) {
			p.answer.Stops = append(p.answer.Stops, &rpc.Stop{Lease: l.ID, Reason: l.StopReason, AtOnce: l.StopAtOnce})
		}
	}
	return nil
}

// addTask adds the task of a lease. If its plan must be read first, and there are other tasks, it is left for the next poll.
// So one poll holds no more plans in memory than the cache does, and one more.
func (p *poll) addTask(c *change, l store.Lease) error {
	described, err := c.describe(l)
	if _, isCold := errors.AsType[coldPlan](err); isCold && len(p.tasks) > 0 {
		return nil
	}
	if err != nil {
		return err
	}
	p.tasks = append(p.tasks, leasedTask{lease: l, task: described})
	return nil
}

// needsStop reports whether a runner has yet to hear that a job must wind down, or that it must be killed.
func needsStop(l store.Lease, known *rpc.Held) bool {
	if l.StopReason == "" {
		return false
	}
	return !known.Stopping || l.StopAtOnce && !known.Killed
}
