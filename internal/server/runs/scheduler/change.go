package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"time"
)

// maxChain is how many runs may follow from one through workflow_run, as on GitHub.
const maxChain = 3

// change is one transaction, with the runs that it has edited.
type change struct {
	*Scheduler
	ctx    context.Context
	tx     *database.Tx
	now    database.Time
	byID   map[int64]*run
	edited []*run
}

// run is a run within a change.
type run struct {
	store.Run
	*livePlan
	// replanned says that the planner's state must be stored.
	replanned bool
	// finished holds the legs whose jobs this change has ended.
	finished map[string]bool
}

// change runs work, and then whatever the planners decide as a result.
func (s *Scheduler) change(ctx context.Context, work func(*change) error) error {
	return s.DB.Write(ctx, func(tx *database.Tx) error {
		c := &change{Scheduler: s, ctx: ctx, tx: tx, now: database.At(time.Now()), byID: map[int64]*run{}}
		if err := work(c); err != nil {
			return err
		}
		return c.settle()
	})
}

func (c *change) after(d time.Duration) database.Time { return database.At(c.now.Add(d)) }

// edit returns a run that has not ended, for changing.
func (c *change) edit(id int64) (*run, error) {
	if r := c.byID[id]; r != nil {
		return r, nil
	}
	row, err := store.RunByID(c.ctx, c.tx, id)
	if err != nil {
		return nil, err
	}
	p, err := c.planOf(row)
	if err != nil {
		return nil, err
	}
	return c.adopt(row, p), nil
}

// adopt gives the plan a revision that the database gets only if the change is committed.
func (c *change) adopt(row store.Run, p *livePlan) *run {
	row.Revision = rand.Text()
	p.revision = row.Revision
	c.plans.Add(row.ID, p)
	r := &run{Run: row, livePlan: p, finished: map[string]bool{}}
	c.byID[row.ID] = r
	c.edited = append(c.edited, r)
	return r
}

// settle applies decisions until there are none, since one run's can unblock another.
func (c *change) settle() error {
	for moved := true; moved; {
		moved = false
		for i := 0; i < len(c.edited); i++ {
			r := c.edited[i]
			if r.Unapproved && r.CancelledBy == "" { // it may not even ask for a concurrency group, which could cancel another run
				continue
			}
			for _, decision := range r.planner.Advance() {
				if err := c.apply(r, decision); err != nil {
					return err
				}
				moved = true
			}
		}
	}
	for _, r := range c.edited {
		if err := c.save(r); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) save(r *run) error {
	waiting, err := database.Value[bool](c.ctx, c.tx, `SELECT EXISTS (SELECT 1 FROM jobs WHERE run_id = $1 AND status = 'waiting')`, r.ID)
	switch {
	case r.planner.Done():
		r.Conclusion = r.planner.Conclusion()
		if r.CancelledBy != "" {
			r.Conclusion = result.Cancelled
		}
		c.plans.Remove(r.ID)
		if r.Unapproved {
			c.markCheck(r.Run, 0)
		}
		c.conclude(&r.Run)
	case r.planner.State().Root.Status == plan.Blocked:
		r.Status = store.Pending
	case waiting || r.Unapproved:
		r.Status = store.Waiting
	case r.Begun:
		r.Status = store.InProgress
	default:
		r.Status = store.Queued
	}
	r.Updated = c.now
	r.Save(c.tx)
	if r.replanned {
		c.tx.Exec(`UPDATE plans SET state = $2 WHERE run_id = $1`, r.ID, database.JSON(r.planner.State()))
	}
	c.wake(wakeViewers, r.ID)
	return err
}

func (c *change) conclude(r *store.Run) {
	r.Status = store.Completed
	r.Updated = c.now
	c.announce(*r, "completed")
	c.retireChecks(*r)
	c.tx.Afterwards(func() {
		c.Metrics.RunEnded(r.Conclusion)
		c.Log.Info("run ended", "run", r.ID, "attempt", r.Attempt, "repository", r.Repository, "conclusion", r.Conclusion)
	})
}

// announce leaves word for the workflows that listen for workflow_run, if there are any.
func (c *change) announce(r store.Run, action string) {
	if r.Depth < maxChain && !r.Unapproved && c.tx.Change(`
		INSERT INTO run_events (id, run_id, action, run) SELECT (SELECT COALESCE(MAX(id), 0) + 1 FROM run_events), $1, $2, $3
		WHERE EXISTS (SELECT 1 FROM workflows WHERE repository_id = $4 AND follows_runs)`, r.ID, action, database.JSON(r), r.RepositoryID) {
		c.tx.Afterwards(c.Events.Raise)
	}
}
