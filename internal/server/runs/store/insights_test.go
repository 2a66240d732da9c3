//go:build unix

package store_test

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"testing"
	"time"
)

func TestInsightsSumUpOneRepositoryOrAll(t *testing.T) {
	db := databasetest.Open(t)
	since := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	run := addRun(t, db, since.Add(25*time.Hour))
	later := func(seconds int) database.Time {
		return database.At(run.Started.Add(time.Duration(seconds) * time.Second))
	}
	share := matching.Share{Slots: 1, GPUs: 2}
	err := db.Write(t.Context(), func(tx *database.Tx) error {
		job := store.Job{RunID: run.ID, RunAttempt: 1, Status: store.Pending, Created: later(0), Queued: later(0)}
		if err := job.Move(tx, store.Queued); err != nil {
			return err
		}
		lease := store.Lease{JobID: job.ID, RepositoryID: run.RepositoryID, Share: share, Started: later(2), Expires: later(9)}
		lease.Insert(tx)
		lease.End(tx, later(7), result.Job{Conclusion: result.Failure, Fault: &result.Fault{Cause: result.CauseNetwork}})
		run.Status = store.Completed
		run.Conclusion = result.Failure
		run.Updated = later(8)
		run.Save(tx)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}

	for repositoryID, rows := range map[int64]int{0: 1, run.RepositoryID: 1, run.RepositoryID + 1: 0} {
		period := store.Period{RepositoryID: repositoryID, Since: database.At(since)}
		runs, err := store.RunsByDay(t.Context(), db, period)
		if err != nil {
			t.Fatal(err)
		}
		expect.Equal(t, []store.DailyRuns{{Day: 1, Failed: 1, MeanMilliseconds: 8000}}[:rows], runs)

		waits, err := store.WaitsByDay(t.Context(), db, period)
		if err != nil {
			t.Fatal(err)
		}
		expect.Equal(t, []store.DailyWait{{Day: 1, MeanMilliseconds: 2000}}[:rows], waits)

		failures, err := store.FailedTriesByCause(t.Context(), db, period)
		if err != nil {
			t.Fatal(err)
		}
		lost := store.FailedTries{Cause: result.CauseNetwork, Share: share, Tries: 1, Milliseconds: 5000}
		expect.Equal(t, []store.FailedTries{lost}[:rows], failures)
	}
}
