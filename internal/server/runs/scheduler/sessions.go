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
	texts := append([]string{in.Name, in.Group, in.Version, in.Os}, in.Labels...)
	unfit := func(text string) bool { return len(text) > maxName || strings.ContainsFunc(text, unicode.IsControl) }
	negative := min(in.Memory, in.JobMemory) < 0 || min(in.Gpus, in.Tpus, in.JobGpus) < 0
	switch {
	case len(key) < minKey:
		return usererr.Invalid.Errorf("a runner needs a random key of at least %d characters in %s", minKey, rpc.KeyHeader)
	case in.Name == "" || slices.ContainsFunc(texts, unfit):
		return usererr.Invalid.Errorf("a runner's name, group and labels are text of up to %d bytes", maxName)
	case len(in.Labels) > maxLabels:
		return usererr.Invalid.Errorf("a runner may have %d labels", maxLabels)
	case in.Slots < 1 || in.Slots > maxSlots || negative:
		return usererr.Invalid.Errorf("a runner has from 1 to %d slots, and no negative amount of anything", maxSlots)
	default:
		return nil
	}
}

func offerOf(in *rpc.RegisterRequest) matching.Offer {
	return matching.Offer{
		OS:        in.Os,
		Labels:    matching.Normalize(in.Labels),
		Group:     cmp.Or(in.Group, "default"),
		Share:     matching.Share{Slots: int(in.Slots), Memory: in.Memory, GPUs: int(in.Gpus), TPUs: int(in.Tpus)},
		JobMemory: in.JobMemory,
		JobGPUs:   int(in.JobGpus),
	}
}

// Register starts a runner's session. A runner is known by its key. A new key can take over the name of one that is offline.
func (s *Scheduler) Register(ctx context.Context, key string, in *rpc.RegisterRequest) (*rpc.RegisterResponse, error) {
	if err := checkOffer(key, in); err != nil {
		return nil, err
	}
	keyDigest := access.Digest(key)
	var session int64
	err := s.changeUntilDone(ctx, func(c *change) error {
		runner, err := c.succeed(keyDigest, in.Name)
		if err != nil || c.unfinished {
			return err
		}
		runner.Name = in.Name
		runner.KeyDigest = keyDigest
		runner.Session++
		runner.Version = in.Version
		runner.Offer = offerOf(in)
		runner.Ephemeral = in.Ephemeral
		runner.Spent = false
		runner.Leaving = false
		runner.Seen = c.now
		runner.OnlineUntil = c.after(s.limits.Lease)
		runner.Save(c.tx)

		session = runner.Session
		c.tx.Afterwards(func() {
			labels := strings.Join(runner.Labels, ",")
			s.log.Info("runner registered", "runner", runner.Name, "labels", labels, "slots", runner.Slots)
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &rpc.RegisterResponse{Session: session, LeaseMilliseconds: s.limits.Lease.Milliseconds()}, nil
}

// succeed ends the sessions of the runners that have a key or a name, and returns the record in which a new session goes on.
// The record that has the name is preferred, so that no runner gets out of a quarantine with a new key.
func (c *change) succeed(keyDigest, name string) (*store.Runner, error) {
	known, err := store.RunnersWithKeyOrName(c.ctx, c.tx, keyDigest, name)
	if err != nil {
		return nil, err
	}
	if len(known) == 0 {
		return &store.Runner{}, nil
	}
	for _, other := range known {
		if other.KeyDigest != keyDigest && other.OnlineUntil.After(c.now.Time) {
			return nil, usererr.Conflict.Errorf("another runner called '%s' is online; give this one another --name", name)
		}
		if err := c.loseAll(other, "was restarted"); err != nil || c.unfinished {
			return nil, err
		}
	}

	last := len(known) - 1
	for _, superseded := range known[:last] {
		superseded.Delete(c.tx)
	}
	return store.RunnerByID(c.ctx, c.tx, known[last].ID) // Losing its leases may have given it a strike.
}

func runnerInSession(ctx context.Context, q database.Querier, key string, session int64) (store.Runner, error) {
	runner, err := store.RunnerInSession(ctx, q, access.Digest(key), session)
	if err != nil {
		return store.Runner{}, err
	}
	if runner == nil {
		return store.Runner{}, fmt.Errorf("the server has no such session of this runner: %w", ErrOver)
	}
	return *runner, nil
}

// loseAll ends the leases of a runner that no longer has their jobs. One change takes those of only one run, so that it
// needs only one plan. If there are more, the change is unfinished, and the runner is offline until the next.
func (c *change) loseAll(runner store.Runner, how string) error {
	leases, err := runner.LiveLeases(c.ctx, c.tx)
	if err != nil || len(leases) == 0 {
		return err
	}
	runner.OnlineUntil = database.Time{}
	runner.Save(c.tx)

	for _, l := range leases {
		if l.RunID != leases[0].RunID {
			c.unfinished = true
			continue
		}
		l.Result, err = l.ResultSoFar(c.ctx, c.tx)
		if err != nil {
			return err
		}
		if err := c.lose(l, how); err != nil {
			return fmt.Errorf("end lease %d: %w", l.ID, err)
		}
	}
	return nil
}

// changeUntilDone makes a change again and again, until one is not unfinished.
func (s *Scheduler) changeUntilDone(ctx context.Context, work func(*change) error) error {
	for unfinished := true; unfinished; {
		err := s.change(ctx, func(c *change) error {
			defer func() { unfinished = c.unfinished }()
			return work(c)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Leave records that a runner has stopped.
func (s *Scheduler) Leave(ctx context.Context, key string, session int64) error {
	return s.changeUntilDone(ctx, func(c *change) error {
		runner, err := runnerInSession(ctx, c.tx, key, session)
		if err != nil {
			return err
		}
		if err := c.loseAll(runner, "was shut down"); err != nil || c.unfinished {
			return err
		}
		runner, err = runnerInSession(ctx, c.tx, key, session) // Losing its leases may have given it a strike.
		if err != nil {
			return err
		}
		if runner.Ephemeral {
			runner.Delete(c.tx)
		} else {
			runner.OnlineUntil = database.Time{}
			runner.Session++
			runner.Save(c.tx)
		}
		c.tx.Afterwards(func() { s.log.Info("runner left", "runner", runner.Name) })
		return nil
	})
}
