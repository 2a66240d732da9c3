package server

import (
	"baton/internal/server/api"
	"baton/internal/server/runs/store"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"context"
	"errors"
	"time"
)

// How long a runner that is offline stays listed, as on GitHub.
const (
	forgetRunner    = 14 * day
	forgetEphemeral = day
)

// forgetDelivery is how long a webhook's replay is known for one.
const forgetDelivery = 400 * day

// keeper removes what has had its time.
type keeper struct {
	*api.API
	config Config
}

func (k keeper) sweep(ctx context.Context) error {
	now := time.Now()
	runs, err := database.Column[int64](ctx, k.DB, `SELECT id FROM runs WHERE status = 'completed' AND updated_at < $1`, database.At(now.Add(-time.Duration(k.config.Retention)*day)))
	_, cachesErr := k.Caches.Prune(ctx, "", now.Add(-cache.DefaultIdle), k.config.CacheQuota)
	return errors.Join(err, cachesErr, k.purge(ctx, runs...), k.Artifacts.Sweep(ctx, now), k.Access.Sweep(ctx, now), k.Issuer.Rotate(ctx, now), k.ExpireUnapproved(ctx, now), k.DB.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`DELETE FROM bundles WHERE NOT EXISTS (SELECT 1 FROM plans WHERE plans.bundle = bundles.digest)`)
		tx.Exec(`DELETE FROM runners WHERE seen_at < $1 OR ephemeral AND seen_at < $2`, database.At(now.Add(-forgetRunner)), database.At(now.Add(-forgetEphemeral)))
		tx.Exec(`DELETE FROM deliveries WHERE received_at < $1`, database.At(now.Add(-forgetDelivery)))
		return nil
	}))
}

// purge removes runs that have ended. One that has been started again meanwhile stays whole.
func (k keeper) purge(ctx context.Context, runs ...int64) error {
	for _, id := range runs {
		removed, err := k.DB.Change(ctx, `DELETE FROM runs WHERE id = $1 AND status = 'completed'`, id)
		if removed {
			var own database.Filter
			own.Add("run_key = ?", store.RunKey(id))
			finishing := context.WithoutCancel(ctx) // nothing would find these later
			err = errors.Join(k.Artifacts.Delete(finishing, own), k.Logs.DeleteRun(finishing, id))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
