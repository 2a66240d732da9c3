package scheduler

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// LiveLease returns a lease of the runner that has the key. For one that has ended, the error is ErrOver.
func (s *Scheduler) LiveLease(ctx context.Context, key string, id int64) (store.Lease, error) {
	return liveLease(ctx, s.db, key, id)
}

func liveLease(ctx context.Context, q database.Querier, key string, id int64) (store.Lease, error) {
	l, err := store.LeaseOfRunner(ctx, q, access.Digest(key), id)
	if err != nil {
		return store.Lease{}, err
	}
	if !l.Ended.IsZero() {
		return store.Lease{}, fmt.Errorf("lease %d: %w", id, ErrOver)
	}
	return l, nil
}

// Report takes a piece of a job's log, its steps so far and, last, its result.
func (s *Scheduler) Report(ctx context.Context, key string, in *rpc.ReportRequest) (*rpc.ReportResponse, error) {
	outcome, err := readResult(in.Job)
	if err != nil {
		return nil, err
	}
	if err := checkLog(in); err != nil {
		return nil, err
	}

	var l store.Lease
	ended := false
	err = s.change(ctx, func(c *change) error {
		l, err = liveLease(ctx, c.tx, key, in.Lease)
		if err != nil {
			return err
		}
		l.AppendLog(c.tx, in.LogOffset, in.Log)

		// A result counts only with the end of the log. Otherwise the runner sends both again, from the size in the answer.
		ended = outcome.Conclusion != "" && l.LogSize == in.LogOffset+int64(len(in.Log))
		if ended {
			return c.takeResult(l, outcome, in)
		}
		if len(in.Job) > 0 && outcome.Conclusion == "" {
			l.SaveProgress(c.tx, outcome)
		}
		c.wake(wakeViewers, l.RunID)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &rpc.ReportResponse{LogSize: l.LogSize, Ended: ended}, nil
}

func (c *change) takeResult(l store.Lease, outcome result.Job, in *rpc.ReportRequest) error {
	if outcome.Conclusion == result.Success {
		if err := c.keepPass(l, in.Sketch); err != nil {
			return err
		}
	}
	return c.endTry(l, outcome, reasonOf(in.Unhealthy))
}

func checkLog(in *rpc.ReportRequest) error {
	if len(in.Log) > 0 && !bytes.HasSuffix(in.Log, []byte("\n")) {
		return usererr.Invalid.Errorf("a piece of a log must be whole lines")
	}
	if len(in.Log) > rpc.MaxLogChunk || in.LogOffset > logs.MaxSize+rpc.MaxMessage {
		return usererr.TooLarge.Errorf("a log may have %d GiB, in pieces of %d MiB", logs.MaxSize>>30, rpc.MaxLogChunk>>20)
	}
	return nil
}

// readResult decodes a job's state, and makes sure that it has a fault exactly when it has ended without success.
func readResult(encoded []byte) (result.Job, error) {
	var outcome result.Job
	if len(encoded) == 0 {
		return outcome, nil
	}
	if err := json.Unmarshal(encoded, &outcome); err != nil {
		return result.Job{}, usererr.Malformed.Errorf("the job is not the expected JSON: %v", err)
	}
	switch outcome.Conclusion {
	case "", result.Success:
		outcome.Fault = nil
	case result.Failure, result.Cancelled:
		if outcome.Fault == nil || !slices.Contains(result.Causes(), outcome.Fault.Cause) {
			return result.Job{}, usererr.Invalid.Errorf("a job that did not succeed needs a fault with a known cause")
		}
	default:
		return result.Job{}, usererr.Invalid.Errorf("a job's conclusion is success, failure or cancelled")
	}
	return bounded(outcome), nil
}

// warnIfUntidy logs a failure of housekeeping, which loses nothing.
func (s *Scheduler) warnIfUntidy(l store.Lease, err error) {
	if err != nil {
		s.log.Warn("tidying after a job failed", "run", l.RunID, "job", l.JobID, "error", err)
	}
}
