package scheduler

import (
	"baton/internal/engine/matching"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"slices"
)

// maxAssignments bounds one transaction, so that other writers get their turn.
const maxAssignments = 32

// line is a line of the queue, with the claim that it shares with its repository's other lines.
type line struct {
	jobs   store.Line
	demand matching.Demand
	claim  *store.Claim
}

// inTurn orders lines. First comes the repository with the highest priority, then the one with the fewest jobs running,
// and then the one that was served longest ago. Within a repository, the job's priority counts, and then its age.
func inTurn(a, b *line) int {
	return cmp.Or(
		cmp.Compare(b.claim.Priority, a.claim.Priority),
		cmp.Compare(a.claim.Running, b.claim.Running),
		cmp.Compare(a.claim.LastLease, b.claim.LastLease),
		cmp.Compare(b.demand.Priority, a.demand.Priority),
		cmp.Compare(a.jobs.First, b.jobs.First),
	)
}

func (s *Scheduler) dispatch(ctx context.Context) error { return s.change(ctx, (*change).dispatch) }

// dispatch gives queued jobs to the runners that are listening.
func (c *change) dispatch() error {
	runners := c.s.ready.available()
	if len(runners) == 0 {
		return nil
	}
	if ready, err := c.lineUp(); err != nil || !ready {
		return err
	}
	lines, err := c.lines(runners)
	if err != nil {
		return err
	}

	for assigned := 0; len(lines) > 0; {
		if assigned == maxAssignments {
			c.tx.Afterwards(c.s.work.Raise)
			break
		}
		next := slices.MinFunc(lines, inTurn)
		i, hasRoom := choose(next.demand, runners)
		if hasRoom {
			if err := c.assign(next, &runners[i]); err != nil {
				return fmt.Errorf("assign job %d: %w", next.jobs.First, err)
			}
			assigned++
		} else if i >= 0 {
			// Smaller jobs would keep this runner from ever having room, so it is left to empty.
			runners = slices.Delete(runners, i, i+1)
		}
		if !hasRoom || next.jobs.First == 0 {
			lines = slices.DeleteFunc(lines, func(other *line) bool { return other == next })
		}
	}
	return nil
}

// lineUp reports whether every queued job is in a line. Those that an earlier release has queued are not, at first.
func (c *change) lineUp() (bool, error) {
	if c.s.linedUp.Load() {
		return true, nil
	}
	found, err := store.LineUpOldJobs(c.ctx, c.tx)
	if err != nil {
		return false, err
	}
	if found {
		c.tx.Afterwards(c.s.work.Raise)
	} else {
		c.tx.Afterwards(func() { c.s.linedUp.Store(true) })
	}
	return !found, nil
}

func (c *change) lines(runners []matching.Candidate) ([]*line, error) {
	queue, err := store.Lines(c.ctx, c.tx, runners)
	if err != nil {
		return nil, err
	}
	claims := map[int64]*store.Claim{}
	lines := make([]*line, len(queue))
	for i, jobs := range queue {
		lines[i] = &line{jobs: jobs}
		if err := c.about(jobs.RunID, func() error { return c.readLine(lines[i], claims) }); err != nil {
			return nil, err
		}
	}
	return lines, nil
}

// readLine gives a line its demand, and its repository's claim.
func (c *change) readLine(l *line, claims map[int64]*store.Claim) error {
	var err error
	l.demand, err = l.jobs.Demand()
	if err != nil {
		return err
	}
	repositoryID := l.demand.Repository
	if claims[repositoryID] == nil {
		claim, err := store.ClaimOf(c.ctx, c.tx, repositoryID)
		if err != nil {
			return err
		}
		claims[repositoryID] = &claim
	}
	l.claim = claims[repositoryID]
	return nil
}

// choose returns the index of the best runner that has room for a job.
// If none has, it returns a runner that has a free slot and too little of something else, or -1.
func choose(demand matching.Demand, runners []matching.Candidate) (index int, hasRoom bool) {
	best := -1
	crowded := -1
	for i, runner := range runners {
		switch {
		case runner.Obstacle != "" || runner.Used.Slots >= runner.Slots || !demand.Suits(runner):
		case demand.HasRoom(runner):
			if best < 0 || demand.Prefer(runner, runners[best]) < 0 {
				best = i
			}
		case crowded < 0 || runner.ID < runners[crowded].ID: // Every dispatch must leave the same one to empty.
			crowded = i
		}
	}
	if best >= 0 {
		return best, true
	}
	return crowded, false
}

// candidate returns a runner as the database has it, with its live leases.
func (c *change) candidate(runner store.Runner) (matching.Candidate, []store.Lease, error) {
	leases, err := runner.LiveLeases(c.ctx, c.tx)
	if err != nil {
		return matching.Candidate{}, nil, err
	}
	return runner.Standing(leases, c.now.Time).Candidate(), leases, nil
}

// assign leases a line's first job to a runner, unless the database shows that it has no room. It brings both up to date.
func (c *change) assign(next *line, candidate *matching.Candidate) error {
	defer func() { c.s.ready.update(*candidate) }()
	runner, err := store.RunnerByID(c.ctx, c.tx, candidate.ID)
	if err != nil {
		return err
	}
	if runner == nil {
		candidate.Obstacle = store.Offline
		return nil
	}
	current, _, err := c.candidate(*runner)
	if err != nil {
		return err
	}
	*candidate = current
	demand := next.demand
	if current.Obstacle != "" || !demand.Suits(current) || !demand.HasRoom(current) {
		return nil
	}

	var lease *store.Lease
	err = c.about(next.jobs.RunID, func() error {
		lease, err = c.leaseIfAllowed(next.jobs.First, *runner)
		return err
	})
	if err != nil {
		return err
	}
	if lease != nil {
		next.claim.LastLease = lease.ID
		next.claim.Running++
		candidate.Used = candidate.Used.Plus(lease.Share)
		if runner.Ephemeral {
			runner.Spent = true
			runner.Save(c.tx)
			candidate.Obstacle = store.Draining
		}
	}
	return next.jobs.Refresh(c.ctx, c.tx)
}

// leaseIfAllowed begins a try of a queued job. It returns nil if the job may no longer start.
func (c *change) leaseIfAllowed(jobID int64, runner store.Runner) (*store.Lease, error) {
	job, err := store.JobByID(c.ctx, c.tx, jobID)
	if err != nil {
		return nil, err
	}
	r, err := c.editRow(job.RunID)
	if err != nil {
		return nil, err
	}
	if r.row.Halted || job.Facts.Environment != "" {
		allowed, err := c.mayStillStart(&job)
		if err != nil || !allowed {
			return nil, err
		}
	}

	job.Deadline = database.Time{}
	if err := c.move(r, &job, store.InProgress); err != nil {
		return nil, err
	}
	lease := &store.Lease{
		JobID:        job.ID,
		RunID:        r.row.ID,
		RepositoryID: r.row.RepositoryID,
		RunnerID:     runner.ID,
		RunnerName:   runner.Name,
		Session:      runner.Session,
		Share:        job.Demand.ShareOf(runner.Offer),
		Started:      c.now,
		Expires:      c.after(c.s.limits.Lease),
		Readings:     runner.Readings,
	}
	lease.Insert(c.tx)
	repos.NoteLease(c.tx, lease.RepositoryID, lease.ID)

	if !r.row.Begun {
		r.row.Begun = true
		r.row.Status = store.InProgress
		c.announce(r.row, "in_progress")
	}
	c.wake(wakeRunner, runner.ID)
	c.tx.Afterwards(func() {
		c.s.metrics.Assigned(job.Demand.Labels, c.now.Sub(job.Queued.Time))
		c.s.log.Debug("job assigned", "run", job.RunID, "job", job.ID, "runner", runner.Name, "lease", lease.ID)
	})
	return lease, nil
}

// mayStillStart reports whether a queued job may start. If its run was halted, or its environment has got rules
// that stop it, the job has ended instead, or waits for a review.
func (c *change) mayStillStart(job *store.Job) (bool, error) {
	r, err := c.edit(job.RunID)
	if err != nil {
		return false, err
	}
	if r.row.Halted {
		return false, c.stop(r, job, r.live.planner.State().Root.Cancellation)
	}
	return c.gate(r, job)
}
