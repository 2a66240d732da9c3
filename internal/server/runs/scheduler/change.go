package scheduler

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/matching"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"errors"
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
	// ration is shared by their planners.
	ration *plan.Ration
	warmth *warmth
	// fleet is read when a timeout is first explained.
	fleet *[]matching.Candidate

	// unfinished says that the change has done only a part of its work.
	unfinished bool
	// trouble is set when a run is to blame for the change's failure.
	trouble *trouble
	// begun holds the runs of which the change begins an attempt. After a rollback there is nothing of those to set aside.
	begun map[int64]bool
	// cancelling says who is cancelling which run.
	cancelling map[int64]string
}

// editedRun is a run that has not ended, within a change.
type editedRun struct {
	row store.Run
	// live is nil if the change needs only the row.
	live *livePlan
	// halting says that some of the run's jobs may have yet to be halted.
	halting bool
	// finished holds the keys of the legs whose results this change has given to the planner.
	finished map[string]bool
}

// change runs work in a transaction, and then carries out whatever the planners decide as a result.
// If a run is to blame for a failure, that run is set aside, and the work is done again. So it must be fit to repeat.
func (s *Scheduler) change(ctx context.Context, work func(*change) error) error {
	setAside := map[int64]bool{}
	for {
		c, err := s.transact(ctx, work)
		found := c.trouble
		switch {
		case found == nil:
			return err
		case c.begun[found.runID] || setAside[found.runID]:
			return found
		}
		setAside[found.runID] = true
		if err := s.setAside(ctx, found); err != nil {
			return fmt.Errorf("set aside %w: %w", found, err)
		}
	}
}

// transact runs the transaction of a change, and repeats it only after reading a plan that it needs.
func (s *Scheduler) transact(ctx context.Context, work func(*change) error) (*change, error) {
	read := &warmth{plans: map[int64]*livePlan{}}
	for {
		c := &change{s: s, ctx: ctx, byID: map[int64]*editedRun{}, ration: plan.NewQuickRation(s.decisionsAtOnce), warmth: read}
		err := s.db.Write(ctx, func(tx *database.Tx) error {
			c.tx = tx
			c.now = tx.Now()
			if err := work(c); err != nil {
				return err
			}
			return c.settle()
		})
		cold, isCold := errors.AsType[coldPlan](err)
		if !isCold {
			return c, err
		}
		s.warm(ctx, cold.runID, read)
	}
}

// after returns the moment that lies some time after the change.
func (c *change) after(d time.Duration) database.Time { return database.At(c.now.Add(d)) }

// editRow returns a run that has not ended, for a change that does not concern its plan.
func (c *change) editRow(id int64) (*editedRun, error) {
	if r := c.byID[id]; r != nil {
		return r, nil
	}
	row, err := store.RunByID(c.ctx, c.tx, id)
	if err != nil {
		return nil, err
	}
	return c.add(row), nil
}

func (c *change) add(row store.Run) *editedRun {
	r := &editedRun{row: row, halting: row.Halted && row.Behind, finished: map[string]bool{}}
	c.byID[row.ID] = r
	c.edited = append(c.edited, r)
	return r
}

// edit returns a run that has not ended, with its plan, for changing.
func (c *change) edit(id int64) (*editedRun, error) {
	var r *editedRun
	err := c.about(id, func() error {
		var err error
		r, err = c.editRow(id)
		if err != nil || r.live != nil {
			return err
		}
		live, err := c.planOf(r.row)
		if err != nil {
			return fmt.Errorf("load the plan: %w", err)
		}
		c.adopt(r, live)
		return nil
	})
	return r, err
}

// begin makes a new attempt of a run one of the change's.
func (c *change) begin(row store.Run, live *livePlan) *editedRun {
	r := c.add(row)
	c.adopt(r, live)
	return r
}

// markBegun notes that the change begins an attempt of a run.
func (c *change) markBegun(id int64) {
	if c.begun == nil {
		c.begun = map[int64]bool{}
	}
	c.begun[id] = true
}

// view returns a run that has not ended, with its plan, for reading.
func (c *change) view(id int64) (store.Run, *livePlan, error) {
	if r := c.byID[id]; r != nil && r.live != nil {
		return r.row, r.live, nil
	}
	var row store.Run
	var live *livePlan
	err := c.about(id, func() error {
		var err error
		row, err = store.RunByID(c.ctx, c.tx, id)
		if err != nil {
			return err
		}
		live, err = c.planOf(row)
		if err != nil {
			return fmt.Errorf("load the plan: %w", err)
		}
		return nil
	})
	return row, live, err
}

// adopt lets a change alter a run's plan. The plan in memory gets a revision that the database gets only if the change
// is committed. So after a rollback, the next change finds that plan out of date, and reads the stored one.
func (c *change) adopt(r *editedRun, live *livePlan) {
	r.live = live
	r.row.Plan.Revision = rand.Text()
	live.standsFor(r.row, c.s.db.Continuity())
	if r.row.Behind { // One loop goes on with such runs. Were each of their jobs' reports to help, all writes would wait.
		live.planner.Limit(plan.NewRation(0))
	} else {
		live.planner.Limit(c.ration)
	}
}

// settle applies the planners' decisions, and stores the runs.
func (c *change) settle() error {
	if len(c.edited) == 0 {
		return nil
	}
	runs := &changedRuns{change: c}
	driver := drive.Driver{
		Runs:   runs,
		Groups: groupTable{change: c, runs: runs},
		Jobs:   decisions{change: c},
		Around: func(run int, work func() error) error { return c.about(int64(run), work) },
	}
	if err := driver.Settle(); err != nil {
		return err
	}
	for _, r := range c.edited {
		if err := c.about(r.row.ID, func() error { return c.save(r) }); err != nil {
			return fmt.Errorf("store run %d: %w", r.row.ID, err)
		}
	}
	return nil
}

func (c *change) save(r *editedRun) error {
	if r.live != nil {
		r.row.Behind = r.live.planner.Interrupted() || r.halting
		if err := c.storePlan(&r.row, r.live); err != nil {
			return err
		}
		c.tx.Afterwards(r.live.standsFor(r.row, c.s.db.Continuity()))
		c.s.plans.keep(r.row.ID, r.live)
	}
	if r.live != nil && r.live.planner.Done() {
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
	if r.row.Behind {
		c.tx.Afterwards(c.s.behind.Raise)
	}
	c.wake(wakeViewers, r.row.ID)
	return nil
}

// statusOf returns the status of a run that has not ended.
func (c *change) statusOf(r *editedRun) (store.Status, error) {
	if r.live != nil && r.live.planner.State().Root.Status == plan.Blocked {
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
	c.s.plans.forget(r.row.ID)
	if r.row.Unapproved {
		c.s.checks.MarkApproval(c.tx, r.row)
	}
	c.conclude(&r.row, r.live.planner.Conclusion())
}

// conclude ends an attempt, and tells those who are to know. The caller stores the row.
func (c *change) conclude(row *store.Run, conclusion result.Conclusion) {
	if row.CancelledBy != "" {
		conclusion = result.Cancelled
	}
	row.Status = store.Completed
	row.Conclusion = conclusion
	row.Behind = false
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
