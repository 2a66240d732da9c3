package scheduler

import (
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// grace keeps the server's own absence from counting against runners, which could not reach it.
type grace struct {
	lastLook time.Time
	until    time.Time
}

// holds is called at each look at the clock, and reports whether runners still have time to get back in touch.
// It goes by the wall clock, as deadlines do, so that a machine's sleep or a step of the clock counts as an absence.
func (g *grace) holds(now time.Time, lease time.Duration) bool {
	now = now.Round(0) // This drops the monotonic reading.
	if now.Sub(g.lastLook).Abs() > lease/4 {
		g.until = now.Add(lease)
	}
	g.lastLook = now
	return now.Before(g.until)
}

func (c *change) inGrace() bool { return c.s.grace.holds(c.now.Time, c.s.limits.Lease) }

// checkDeadlines ends the pauses before retries and, unless the grace holds, the leases that have run out.
func (s *Scheduler) checkDeadlines(ctx context.Context) error {
	// Runners renew by writing, so the server counts as present only while it can write.
	err := s.change(ctx, func(c *change) error {
		c.inGrace()
		c.mendClock()
		return nil
	})
	if err != nil {
		return fmt.Errorf("write to the database: %w", err)
	}

	if err := s.eachDue(ctx, store.DueRetries, forEach((*change).jobDue)); err != nil {
		return err
	}
	if err := s.eachDue(ctx, store.DueLeases, unlessInGrace((*change).leaseDue)); !errors.Is(err, errInGrace) {
		return err
	}
	return nil
}

// mendClock pulls back the deadlines that were stored while a clock was ahead. It does so once a minute, by any clock.
func (c *change) mendClock() {
	if c.now.Sub(c.s.clockMended).Abs() < time.Minute {
		return
	}
	c.s.clockMended = c.now.Time
	limits := c.s.limits
	store.PullBackDeadlines(c.tx, store.Waits{
		Lease:      limits.Lease,
		Quarantine: limits.Quarantine,
		Retry:      limits.Retries.LongestDelay(),
		Queue:      limits.QueueTimeout,
		Review:     reviewTimeout,
	})
}

// dueQuery returns the things of one kind that are due.
type dueQuery func(context.Context, database.Querier, database.Time) ([]store.Due, error)

// dueAction acts on some things that are due, all of one run.
type dueAction func(c *change, batch []store.Due) error

// eachDue takes a transaction for each run that has something due, or several if it has much.
func (s *Scheduler) eachDue(ctx context.Context, find dueQuery, act dueAction) error {
	const dueAtOnce = 100
	all, err := find(ctx, s.db, database.At(time.Now()))
	if err != nil {
		return fmt.Errorf("find what is due: %w", err)
	}
	byRun := map[int64][]store.Due{}
	for _, due := range all {
		byRun[due.RunID] = append(byRun[due.RunID], due)
	}

	for _, runID := range slices.Sorted(maps.Keys(byRun)) {
		for batch := range slices.Chunk(byRun[runID], dueAtOnce) {
			if err := s.change(ctx, func(c *change) error { return act(c, batch) }); err != nil {
				return fmt.Errorf("act on what is due in run %d: %w", runID, err)
			}
		}
	}
	return nil
}

func forEach(act func(*change, store.Due) error) dueAction {
	return func(c *change, batch []store.Due) error {
		for _, due := range batch {
			if err := c.about(due.RunID, func() error { return act(c, due) }); err != nil {
				return err
			}
		}
		return nil
	}
}

var errInGrace = errors.New("runners still have time to get back in touch")

// unlessInGrace is forEach, but returns errInGrace while the grace holds.
func unlessInGrace(act func(*change, store.Due) error) dueAction {
	return func(c *change, batch []store.Due) error {
		if c.inGrace() {
			return errInGrace
		}
		return forEach(act)(c, batch)
	}
}

func (c *change) leaseDue(due store.Due) error {
	lease, err := store.LeaseIfDue(c.ctx, c.tx, due.ID, c.now)
	if err != nil || lease == nil {
		return err
	}
	return c.lose(*lease, fmt.Sprintf("was not heard from for %v", c.s.limits.Lease))
}
