package scheduler

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"fmt"
	"time"
)

// maxChain is how many runs may follow from one through workflow_run, as on GitHub.
const maxChain = 3

// change is one transaction, with the runs that it has edited.
type change struct {
	s   *Scheduler
	ctx context.Context
	tx  *database.Tx
	now database.Time

	// edited has the runs in the order of their first edit, and byID has the same ones.
	edited []*editedRun
	byID   map[int64]*editedRun
}

// editedRun is a run that has not ended, within a change.
type editedRun struct {
	row     store.Run
	planner *plan.Planner
	policy  policy.Policy
	// replanned says that the planner's state must be stored.
	replanned bool
	// finished holds the keys of the legs whose results this change has given to the planner.
	finished map[string]bool
}

// change runs work in a transaction, and then carries out whatever the planners decide as a result.
func (s *Scheduler) change(ctx context.Context, work func(*change) error) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		c := &change{s: s, ctx: ctx, tx: tx, now: database.At(time.Now()), byID: map[int64]*editedRun{}}
		if err := work(c); err != nil {
			return err
		}
		return c.settle()
	})
}

// after returns the moment that lies some time after the change.
func (c *change) after(d time.Duration) database.Time { return database.At(c.now.Add(d)) }

// edit returns a run that has not ended, for changing.
func (c *change) edit(id int64) (*editedRun, error) {
	if r := c.byID[id]; r != nil {
		return r, nil
	}
	row, live, err := c.view(id)
	if err != nil {
		return nil, err
	}
	return c.adopt(row, live), nil
}

// view returns a run that has not ended, and that this change has not edited, for reading.
func (c *change) view(id int64) (store.Run, *livePlan, error) {
	row, err := store.RunByID(c.ctx, c.tx, id)
	if err != nil {
		return store.Run{}, nil, err
	}
	live, err := c.s.plans.current(c.ctx, c.tx, row)
	if err != nil {
		return store.Run{}, nil, fmt.Errorf("load the plan of run %d: %w", id, err)
	}
	return row, live, nil
}

// adopt makes a run one of the change's. Its plan in memory gets a revision that the database gets only if the change
// is committed. So after a rollback, the next change finds that plan out of date, and reads the stored one.
func (c *change) adopt(row store.Run, live *livePlan) *editedRun {
	row.Revision = rand.Text()
	c.s.plans.keep(row, live)
	r := &editedRun{row: row, planner: live.planner, policy: live.policy, finished: map[string]bool{}}
	c.byID[row.ID] = r
	c.edited = append(c.edited, r)
	return r
}

// settle applies the planners' decisions, and stores the runs.
func (c *change) settle() error {
	if len(c.edited) == 0 {
		return nil
	}
	runs := &changedRuns{change: c}
	driver := drive.Driver{Runs: runs, Groups: groupTable{change: c, runs: runs}, Jobs: decisions{change: c}}
	if err := driver.Settle(); err != nil {
		return err
	}
	for _, r := range c.edited {
		if err := c.save(r); err != nil {
			return fmt.Errorf("store run %d: %w", r.row.ID, err)
		}
	}
	return nil
}

func (c *change) save(r *editedRun) error {
	if r.planner.Done() {
		c.endRun(r)
	} else {
		status, err := c.statusOf(r)
		if err != nil {
			return err
		}
		r.row.Status = status
	}

	r.row.Updated = c.now
	r.row.Save(c.tx)
	if r.replanned {
		store.SavePlanState(c.tx, r.row.ID, r.planner.State())
	}
	c.wake(wakeViewers, r.row.ID)
	return nil
}

// statusOf returns the status of a run that has not ended.
func (c *change) statusOf(r *editedRun) (store.Status, error) {
	if r.planner.State().Root.Status == plan.Blocked {
		return store.Pending, nil
	}
	inReview, err := store.HasJobInReview(c.ctx, c.tx, r.row.ID)
	switch {
	case err != nil:
		return "", err
	case inReview || r.row.Unapproved:
		return store.Waiting, nil
	case r.row.Begun:
		return store.InProgress, nil
	default:
		return store.Queued, nil
	}
}

// endRun concludes a run whose planner is done.
func (c *change) endRun(r *editedRun) {
	conclusion := r.planner.Conclusion()
	if r.row.CancelledBy != "" {
		conclusion = result.Cancelled
	}
	c.s.plans.forget(r.row.ID)
	if r.row.Unapproved {
		c.s.checks.MarkApproval(c.tx, r.row)
	}
	c.conclude(&r.row, conclusion)
}

// conclude ends an attempt, and tells those who are to know. The caller stores the row.
func (c *change) conclude(row *store.Run, conclusion result.Conclusion) {
	row.Status = store.Completed
	row.Conclusion = conclusion
	row.Updated = c.now
	c.announce(*row, "completed")
	c.s.checks.Retire(c.tx, *row)
	c.tx.Afterwards(func() {
		c.s.metrics.RunEnded(conclusion)
		c.s.log.Info("run ended", "run", row.ID, "attempt", row.Attempt, "repository", row.Repository, "conclusion", conclusion)
	})
}

// announce leaves word for the workflows that listen for workflow_run, if there are any.
func (c *change) announce(row store.Run, action string) {
	if row.Depth >= maxChain || row.Unapproved {
		return
	}
	if row.AddEvent(c.tx, action) {
		c.tx.Afterwards(c.s.Events.Raise)
	}
}
