package scheduler

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/logstore"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// maxReason bounds a runner's word on its health.
const maxReason = 500

func reasonOf(text string) string { return fmt.Sprintf("%.*s", maxReason, logs.OneLine(text)) }

// Poll renews a runner's leases, and waits a while for something to tell it.
func (s *Scheduler) Poll(ctx context.Context, key string, in *rpc.PollRequest) (*rpc.PollResponse, error) {
	if len(in.Held) > 2*maxSlots {
		return nil, usererr.Invalid.Errorf("a runner cannot hold %d leases", len(in.Held))
	}
	known, err := runnerInSession(ctx, s.DB, key, in.Session)
	if err != nil {
		return nil, err
	}
	signal, stop := s.polls.Watch(known.ID)
	defer stop()
	var out *rpc.PollResponse
	arrived := false
	look := func(c *change) error {
		row, err := runnerInSession(ctx, c.tx, key, in.Session)
		if err != nil {
			return err
		}
		if !arrived {
			c.renew(&row, in)
		}
		runner, leases, err := c.load(row)
		if !arrived {
			arrived = true
			if c.ready.arrive(runner) {
				c.tx.Afterwards(c.work.Raise)
			}
		}
		if err == nil {
			out, err = c.news(leases, in.Held)
		}
		return err
	}
	defer func() {
		if arrived {
			s.ready.depart(known.ID, ctx.Err() == nil)
		}
	}()
	if err := s.change(ctx, look); err != nil || in.Hurry || len(out.Assignments)+len(out.Stops)+len(out.Revoked) > 0 {
		return out, err
	}
	// The runner counts its leases from before this wait, so one that has jobs is kept waiting less.
	patience := s.Lease / 4
	if len(in.Held) > 0 {
		patience = s.Lease / 10
	}
	if signal.Raised(ctx, patience) {
		err = s.change(ctx, look)
	}
	return out, err
}

func (c *change) renew(row *store.Runner, in *rpc.PollRequest) {
	if unhealthy := reasonOf(in.Unhealthy); unhealthy != row.Unhealthy {
		row.Unhealthy = unhealthy
		c.tx.Afterwards(func() {
			c.Log.Warn("runner's health changed", "runner", row.Name, "healthy", unhealthy == "", "reason", unhealthy)
		})
	}
	readings := in.GetReadings()
	row.Readings = report.Readings{
		MemoryTotal:     readings.GetMemoryTotal(),
		MemoryAvailable: readings.GetMemoryAvailable(),
		DiskFree:        readings.GetDiskFree(),
	}
	row.Leaving = row.Leaving || in.Leaving
	row.Seen = c.now
	row.OnlineUntil = c.after(c.Lease)
	row.Save(c.tx)
	c.tx.Exec(`UPDATE leases SET expires_at = $2, readings = $3 WHERE runner_id = $1 AND ended_at IS NULL`, row.ID, row.OnlineUntil, database.JSON(row.Readings))
}

// news is the difference between what a runner has and what it knows of.
func (c *change) news(leases []store.Lease, held []*rpc.Held) (*rpc.PollResponse, error) {
	out := &rpc.PollResponse{LeaseMilliseconds: c.Lease.Milliseconds()}
	size := 0
	for _, h := range held {
		if !slices.ContainsFunc(leases, func(l store.Lease) bool { return l.ID == h.Lease }) {
			out.Revoked = append(out.Revoked, h.Lease)
		}
	}
	for _, l := range leases {
		known := &rpc.Held{}
		if i := slices.IndexFunc(held, func(h *rpc.Held) bool { return h.Lease == l.ID }); i >= 0 {
			known = held[i]
		} else if size < rpc.MaxMessage/8 { // the rest are for the next poll
			assignment, err := c.assignment(l)
			if err != nil {
				return nil, err
			}
			out.Assignments = append(out.Assignments, assignment)
			size = size + len(assignment.Task)
		}
		if l.StopReason != "" && (!known.Stopping || l.StopAtOnce && !known.Killed) {
			out.Stops = append(out.Stops, &rpc.Stop{Lease: l.ID, Reason: l.StopReason, AtOnce: l.StopAtOnce})
		}
	}
	return out, nil
}

// LeaseOf returns a live lease of the runner that has the key.
func LeaseOf(ctx context.Context, q database.Querier, key string, id int64) (store.Lease, error) {
	found, err := store.Leases(ctx, q, `id = $1 AND runner_id IN (SELECT id FROM runners WHERE key_digest = $2)`, id, access.Digest(key))
	l, err := database.First(found, err, usererr.Forbidden.Errorf("lease %d is not this runner's", id))
	if err == nil && !l.Ended.IsZero() {
		err = fmt.Errorf("lease %d: %w", id, ErrOver)
	}
	return l, err
}

// readResult makes sure that a job has a fault exactly when it did not succeed.
func readResult(encoded []byte) (outcome result.Job, err error) {
	if len(encoded) == 0 {
		return outcome, nil
	}
	if err := json.Unmarshal(encoded, &outcome); err != nil {
		return outcome, usererr.Malformed.Errorf("the job is not the expected JSON: %v", err)
	}
	switch outcome.Conclusion {
	case "", result.Success:
		outcome.Fault = nil
	case result.Failure, result.Cancelled:
		if outcome.Fault == nil || !slices.Contains(result.Causes(), outcome.Fault.Cause) {
			err = usererr.Invalid.Errorf("a job that did not succeed needs a fault with a known cause")
		}
	default:
		err = usererr.Invalid.Errorf("a job's conclusion is success, failure or cancelled")
	}
	return outcome, err
}

// Report takes a piece of a job's log, its steps so far and, last, its result.
func (s *Scheduler) Report(ctx context.Context, key string, in *rpc.ReportRequest) (*rpc.ReportResponse, error) {
	outcome, err := readResult(in.Job)
	switch {
	case err != nil:
		return nil, err
	case len(in.Log) > 0 && !bytes.HasSuffix(in.Log, []byte("\n")):
		return nil, usererr.Invalid.Errorf("a piece of a log must be whole lines")
	case len(in.Log) > rpc.MaxLogChunk || in.LogOffset > logs.MaxSize+rpc.MaxMessage:
		return nil, usererr.TooLarge.Errorf("a log may have %d GiB, in pieces of %d MiB", logs.MaxSize>>30, rpc.MaxLogChunk>>20)
	}
	var l store.Lease
	out := &rpc.ReportResponse{}
	err = s.change(ctx, func(c *change) (err error) {
		if l, err = LeaseOf(ctx, c.tx, key, in.Lease); err != nil {
			return err
		}
		if logstore.Append(c.tx, l.ID, in.LogOffset, in.Log) {
			l.LogSize += int64(len(in.Log))
		}
		out.LogSize = l.LogSize
		out.Ended = outcome.Conclusion != "" && l.LogSize == in.LogOffset+int64(len(in.Log))
		if out.Ended && outcome.Conclusion == result.Success {
			if err := c.keepPass(l, in.Sketch); err != nil {
				return err
			}
		}
		if out.Ended {
			return c.end(l, outcome, reasonOf(in.Unhealthy))
		} else if len(in.Job) > 0 && outcome.Conclusion == "" {
			c.tx.Exec(`UPDATE leases SET result = $2 WHERE id = $1`, l.ID, database.JSON(outcome))
		}
		c.wake(wakeViewers, l.RunID)
		return nil
	})
	if err == nil && !out.Ended {
		s.tidy(l, s.Logs.Pack(ctx, l.Log(), l.LogSize, false))
	}
	return out, err
}

// tidy logs a failure of housekeeping, which loses nothing.
func (s *Scheduler) tidy(l store.Lease, errs ...error) {
	if err := cmp.Or(errs...); err != nil {
		s.Log.Warn("tidying after a job failed", "job", l.JobID, "error", err)
	}
}
