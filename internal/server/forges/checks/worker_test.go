package checks

import (
	"baton/internal/forge"
	"baton/internal/server/forges"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"fmt"
	"net/http"
	"testing"
)

// withBacklog returns a worker whose forge is behind on ten checks of each of the repositories 1, 2 and 3.
func withBacklog(t *testing.T) *worker {
	db := databasetest.Open(t)
	expect.NoError(t, db.Write(t.Context(), func(tx *database.Tx) error {
		tx.Exec(`INSERT INTO forges (id, name, kind, url, credentials, caught_up_at, created_at)
			VALUES (1, '', '', '', '', 0, 0)`)
		for id := int64(1); id <= 3; id++ {
			tx.Exec(`INSERT INTO repositories (id, name, name_key, url, credentials, default_branch, priority, poll_seconds,
				shares_actions, public, created_at) VALUES ($1, '', $2, '', '', '', 0, 0, FALSE, '', 0)`, id, fmt.Sprint(id))
			run := store.Run{RepositoryID: id, WorkflowID: id, ForgeID: 1, Event: "push", Created: tx.Now()}
			run.Insert(tx)
			for job := range int64(10) {
				NewOutbox().MarkJob(tx, run, job+1)
			}
		}
		return nil
	}))
	return &worker{publisher: &Publisher{db: db}, forgeID: 1, turns: newTurns()}
}

func TestRepositoriesTakeTurnsAndOnlyOneThatFailsRests(t *testing.T) {
	t.Parallel()
	w := withBacklog(t)
	take := func(count int) (repositories []int64) {
		for range count {
			e, _, err := w.take(t.Context(), forges.Connection{ID: 1})
			expect.NoError(t, err)
			repositories = append(repositories, e.repositoryID)
		}
		return repositories
	}
	expect.Equal(t, []int64{1, 2, 3, 1}, take(4))

	down := &forge.Error{Status: http.StatusBadGateway}
	for range maxPauseLevel + 1 {
		w.turns.record(entry{repositoryID: 2}, down)
	}
	w.turns.record(entry{repositoryID: 3, failures: 1}, down) // This check has a pause of its own.
	expect.Equal(t, []int64{3, 1, 3}, take(3))

	w.turns.record(entry{repositoryID: 2}, nil)
	expect.Equal(t, []int64{1, 2, 3}, take(3))
}
