package server

import (
	"baton/internal/server/runs/logstore"
	"baton/internal/server/runs/store"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"time"
)

// sweep removes all that has had its time. One kind's failure holds up no other kind.
func (p *Parts) sweep(ctx context.Context) error {
	now := time.Now()
	return errors.Join(
		p.sweepCaches(ctx, now),
		p.sweepRuns(ctx, now),
		p.artifacts.Sweep(ctx, now),
		p.Access.Sweep(ctx, now),
		p.issuer.Rotate(ctx, now),
		p.Scheduler.ExpireUnapproved(ctx, now),
		p.Triggers.Sweep(ctx, now),
		p.data.DB.Write(ctx, func(tx *database.Tx) error {
			store.DeleteUnusedBundles(tx)
			store.DeleteAbsentRunners(tx, now)
			return nil
		}),
	)
}

func (p *Parts) sweepCaches(ctx context.Context, now time.Time) error {
	_, err := p.caches.Prune(ctx, "", now.Add(-cache.DefaultIdle), p.config.CacheQuota)
	return err
}

func (p *Parts) sweepRuns(ctx context.Context, now time.Time) error {
	retention := time.Duration(p.config.Retention) * day
	cutoff := now.Add(-retention)
	old, err := store.RunsEndedBefore(ctx, p.data.DB, cutoff)
	if err != nil {
		return fmt.Errorf("find the runs that are too old to keep: %w", err)
	}
	return p.purger.purgeEndedBefore(ctx, cutoff, old)
}

// purger removes runs, with what they have left in the blobs.
type purger struct {
	db        database.DB
	artifacts artifact.Store
	logs      logstore.Store
}

// Purge removes runs that have ended, with their logs and artifacts. A run that has been started again meanwhile stays whole.
func (p purger) Purge(ctx context.Context, runIDs ...int64) error {
	const anyClock = 200 * 365 * day // A clock that was ahead may have stamped their ends.
	return p.purgeEndedBefore(ctx, time.Now().Add(anyClock), runIDs)
}

// purgeEndedBefore removes those of the runs whose latest attempt still ended before a moment when their turn comes.
// It goes on after a run that it cannot remove, unless the database is away.
func (p purger) purgeEndedBefore(ctx context.Context, moment time.Time, runIDs []int64) error {
	var first error
	for _, id := range runIDs {
		err := p.purge(ctx, id, moment)
		if database.IsOutage(err) || ctx.Err() != nil {
			return err
		}
		if first == nil {
			first = err
		}
	}
	return first
}

func (p purger) purge(ctx context.Context, id int64, endedBefore time.Time) error {
	removed, err := store.DeleteEndedRun(ctx, p.db, id, endedBefore)
	if err != nil {
		return fmt.Errorf("remove run %d: %w", id, err)
	}
	if !removed {
		return nil
	}
	// With the run gone, nothing would find its artifacts and logs later. So this must not be cut short.
	finishing := context.WithoutCancel(ctx)
	if err := errors.Join(p.artifacts.DeleteRun(finishing, store.RunKey(id)), p.logs.DeleteRun(finishing, id)); err != nil {
		return fmt.Errorf("remove the artifacts and logs of run %d: %w", id, err)
	}
	return nil
}
