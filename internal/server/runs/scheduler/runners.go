package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/matching"
	"baton/internal/protocol/rpc"
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Limits on what a runner says of itself.
const (
	minKey    = 26
	maxName   = 100
	maxLabels = 100
	maxSlots  = 1024
)

// ErrOver means that a lease or a session has ended, so that its runner's writes count for nothing.
var ErrOver = errors.New("it is over")

func checkOffer(key string, in *rpc.RegisterRequest) error {
	unfit := func(name string) bool { return len(name) > maxName || strings.ContainsFunc(name, unicode.IsControl) }
	switch {
	case len(key) < minKey:
		return usererr.Invalid.Errorf("a runner needs a random key of at least %d characters in %s", minKey, rpc.KeyHeader)
	case in.Name == "" || slices.ContainsFunc(append([]string{in.Name, in.Group, in.Version, in.Os}, in.Labels...), unfit):
		return usererr.Invalid.Errorf("a runner's name, group and labels are text of up to %d bytes", maxName)
	case len(in.Labels) > maxLabels:
		return usererr.Invalid.Errorf("a runner may have %d labels", maxLabels)
	case in.Slots < 1 || in.Slots > maxSlots || min(in.Memory, in.JobMemory) < 0 || min(in.Gpus, in.Tpus, in.JobGpus) < 0:
		return usererr.Invalid.Errorf("a runner has from 1 to %d slots, and no negative amount of anything", maxSlots)
	}
	return nil
}

// Register starts a runner's session. A runner is known by its key; a new key can take over the name of one that is offline.
func (s *Scheduler) Register(ctx context.Context, key string, in *rpc.RegisterRequest) (*rpc.RegisterResponse, error) {
	if err := checkOffer(key, in); err != nil {
		return nil, err
	}
	var row store.Runner
	err := s.change(ctx, func(c *change) error {
		digest := access.Digest(key)
		known, err := store.Runners(ctx, c.tx, `key_digest = $1 OR name = $2 ORDER BY name = $2`, digest, in.Name)
		for _, other := range known {
			if other.KeyDigest != digest && other.OnlineUntil.After(c.now.Time) {
				return usererr.Conflict.Errorf("another runner called '%s' is online; give this one another --name", in.Name)
			}
			err = cmp.Or(err, c.loseAll(other, "was restarted"))
		}
		if err != nil {
			return err
		}
		if len(known) > 0 { // the one with the name carries on, so that nobody gets out of a quarantine by a new key
			id := known[len(known)-1].ID
			c.tx.Exec(`DELETE FROM runners WHERE key_digest = $1 AND id <> $2`, digest, id)
			if known, err = store.Runners(ctx, c.tx, `id = $1`, id); err != nil {
				return err
			}
			row = known[0]
		}
		row.Name = in.Name
		row.KeyDigest = digest
		row.Session = row.Session + 1
		row.Version = in.Version
		row.Ephemeral = in.Ephemeral
		row.Spent = false
		row.Leaving = false
		row.Seen = c.now
		row.OnlineUntil = c.after(c.Lease)
		row.Offer = matching.Offer{
			OS:        in.Os,
			Labels:    matching.Normalize(in.Labels),
			Group:     cmp.Or(in.Group, "default"),
			JobMemory: in.JobMemory,
			JobGPUs:   int(in.JobGpus),
			Share:     matching.Share{Slots: int(in.Slots), Memory: in.Memory, GPUs: int(in.Gpus), TPUs: int(in.Tpus)},
		}
		row.Save(c.tx)
		c.tx.Afterwards(func() {
			c.Log.Info("runner registered", "runner", row.Name, "labels", strings.Join(row.Labels, ","), "slots", row.Slots)
		})
		return nil
	})
	return &rpc.RegisterResponse{Session: row.Session, LeaseMilliseconds: s.Lease.Milliseconds()}, err
}

func runnerInSession(ctx context.Context, q database.Querier, key string, session int64) (store.Runner, error) {
	found, err := store.Runners(ctx, q, `key_digest = $1 AND session = $2`, access.Digest(key), session)
	return database.First(found, err, fmt.Errorf("the server has no such session of this runner: %w", ErrOver))
}

// loseAll ends the leases of a runner that no longer has their jobs.
func (c *change) loseAll(row store.Runner, how string) error {
	leases, err := store.Attempts(c.ctx, c.tx, `runner_id = $1 AND ended_at IS NULL`, row.ID)
	for _, l := range leases {
		err = cmp.Or(err, c.lose(l, how))
	}
	return err
}

// Leave records that a runner has stopped.
func (s *Scheduler) Leave(ctx context.Context, key string, session int64) error {
	return s.change(ctx, func(c *change) error {
		row, err := runnerInSession(ctx, c.tx, key, session)
		if err != nil {
			return err
		}
		row.OnlineUntil = database.Time{}
		row.Session = row.Session + 1
		row.Save(c.tx)
		if row.Ephemeral {
			c.tx.Exec(`DELETE FROM runners WHERE id = $1`, row.ID)
		}
		c.tx.Afterwards(func() { c.Log.Info("runner left", "runner", row.Name) })
		return c.loseAll(row, "was shut down")
	})
}

func (s *Scheduler) editRunner(ctx context.Context, name string, edit func(*change, *store.Runner) error) error {
	return s.change(ctx, func(c *change) error {
		row, err := store.RunnerCalled(ctx, c.tx, name)
		if err != nil {
			return err
		}
		c.wake(wakeRunner, row.ID)
		return edit(c, &row)
	})
}

// Drain lets a runner finish its jobs, and gives it no more until Resume.
func (s *Scheduler) Drain(ctx context.Context, name, actor string) error {
	return s.editRunner(ctx, name, func(c *change, row *store.Runner) error {
		row.DrainedBy = actor
		row.Save(c.tx)
		return nil
	})
}

// Resume ends a drain, and a quarantine for repeated failures.
func (s *Scheduler) Resume(ctx context.Context, name string) error {
	return s.editRunner(ctx, name, func(c *change, row *store.Runner) error {
		row.DrainedBy = ""
		row.Strikes = nil
		row.QuarantinedUntil = database.Time{}
		row.Save(c.tx)
		return nil
	})
}

// Forget removes a runner that is offline.
func (s *Scheduler) Forget(ctx context.Context, name string) error {
	return s.editRunner(ctx, name, func(c *change, row *store.Runner) error {
		if row.OnlineUntil.After(c.now.Time) {
			return usererr.Conflict.Errorf("the runner '%s' is online; stop it first, or drain it", row.Name)
		}
		c.tx.Exec(`DELETE FROM runners WHERE id = $1`, row.ID)
		return nil
	})
}
