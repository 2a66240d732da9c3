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

func TestAJobMovesOnlyAsAllowedAndOnlyFromItsStoredStatus(t *testing.T) {
	db := databasetest.Open(t)
	now := database.At(time.Now())
	job := store.Job{RunAttempt: 1, Status: store.Pending, Created: now}
	move := func(job *store.Job, to store.Status) error {
		return db.Write(t.Context(), func(tx *database.Tx) error { return job.Move(tx, to) })
	}
	err := db.Write(t.Context(), func(tx *database.Tx) error {
		repository := repos.Repository{ID: repos.NewID(tx), Name: "acme/models", Created: now}
		if err := repository.Insert(tx); err != nil {
			return err
		}
		run := store.Run{RepositoryID: repository.ID, Created: now}
		run.Insert(tx)
		job.RunID = run.ID
		return job.Move(tx, store.Queued)
	})
	if err != nil {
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
