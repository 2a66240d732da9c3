//go:build unix

package store_test

import (
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"testing"
	"time"
)

// addRun adds a repository, and a run of it that began at some time.
func addRun(t *testing.T, db database.DB, began time.Time) store.Run {
	t.Helper()
	run := store.Run{Attempt: 1, Created: database.At(began), Started: database.At(began)}
	err := db.Write(t.Context(), func(tx *database.Tx) error {
		repository := repos.Repository{ID: repos.NewID(tx), Name: "acme/models", Created: run.Created}
		if err := repository.Insert(tx); err != nil {
			return err
		}
		run.RepositoryID = repository.ID
		run.Insert(tx)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestAJobMovesOnlyAsAllowedAndOnlyFromItsStoredStatus(t *testing.T) {
	db := databasetest.Open(t)
	run := addRun(t, db, time.Now())
	job := store.Job{RunID: run.ID, RunAttempt: 1, Status: store.Pending, Created: run.Created}
	move := func(job *store.Job, to store.Status) error {
		return db.Write(t.Context(), func(tx *database.Tx) error { return job.Move(tx, to) })
	}
	if err := move(&job, store.Queued); err != nil {
		t.Fatal(err)
	}

	stale := job
	if err := move(&job, store.Delayed); err == nil {
		t.Error("a job that has never run was delayed for a retry")
	}
	if err := move(&job, store.Completed); err != nil {
		t.Fatal(err)
	}
	if err := move(&stale, store.InProgress); err == nil {
		t.Error("a copy that was still queued started a job that had ended")
	}
	if err := move(&job, store.Queued); err == nil {
		t.Error("a job that had ended was queued")
	}

	stored, err := store.JobByID(t.Context(), db, job.ID)
	if err != nil || stored.Status != store.Completed {
		t.Errorf("the stored job is %s: %v", stored.Status, err)
	}
}
