package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/matching"
	"baton/internal/engine/report"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// Runner is what a server knows of a runner that has registered. Its JSON is stable.
type Runner struct {
	ID      int64  `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version"`
	matching.Offer
	Ephemeral bool            `json:"ephemeral"`
	Readings  report.Readings `json:"readings"`
	Seen      database.Time   `json:"seen_at"`

	KeyDigest string `json:"-"`
	// Session counts its starts.
	Session int64 `json:"-"`
	// Spent marks an ephemeral runner that has had its job, and Leaving one that was told to stop.
	Spent, Leaving bool   `json:"-"`
	DrainedBy      string `json:"-"`
	// Unhealthy is the runner's own word on why it should get no jobs. Quarantine is the server's.
	Unhealthy, Quarantine         string        `json:"-"`
	QuarantinedUntil, OnlineUntil database.Time `json:"-"`
	// Strikes are its infrastructure failures since its last job that had none.
	Strikes []Strike `json:"-"`
}

// Strike is a failure that was the runner's and not the job's.
type Strike struct {
	At      database.Time `json:"at"`
	JobID   int64         `json:"job_id"`
	Message string        `json:"message"`
}

// The states in which a runner gets no jobs.
const (
	Offline     = "offline"
	Draining    = "draining"
	Quarantined = "quarantined"
)

// Obstacle returns the state that keeps jobs from the runner, if any, and the reason for it.
func (r Runner) Obstacle(now time.Time) (state, reason string) {
	switch {
	case !r.OnlineUntil.After(now):
		return Offline, ""
	case r.DrainedBy != "":
		return Draining, "drained by " + r.DrainedBy
	case r.Leaving:
		return Draining, "it was told to stop"
	case r.Spent:
		return Draining, "it is ephemeral, and has had its job"
	case r.Unhealthy != "":
		return Quarantined, r.Unhealthy
	case r.QuarantinedUntil.After(now):
		return Quarantined, r.Quarantine
	}
	return "", ""
}

func (r *Runner) fields() []any {
	return []any{
		&r.ID, &r.Name, &r.KeyDigest, &r.Session, &r.Version, database.JSON(&r.Offer),
		&r.Ephemeral, &r.Spent, &r.Leaving, &r.DrainedBy, &r.Unhealthy,
		database.JSON(&r.Strikes), &r.Quarantine, &r.QuarantinedUntil, database.JSON(&r.Readings), &r.Seen, &r.OnlineUntil,
	}
}

func selectRunners(ctx context.Context, q database.Querier, condition string, args ...any) ([]Runner, error) {
	found, err := database.Rows(ctx, q, (*Runner).fields, `
		SELECT id, name, key_digest, session, version, offer,
			ephemeral, spent, leaving, drained_by, unhealthy,
			strikes, quarantine, quarantined_until, readings, seen_at, online_until
		FROM runners WHERE `+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read runners: %w", err)
	}
	return found, nil
}

// RunnerByID returns the runner that has an id, or nil if it has been removed.
func RunnerByID(ctx context.Context, q database.Querier, id int64) (*Runner, error) {
	return only(selectRunners(ctx, q, `id = $1`, id))
}

// RunnerInSession returns the runner whose key has a digest, or nil if that is not in the given session.
func RunnerInSession(ctx context.Context, q database.Querier, keyDigest string, session int64) (*Runner, error) {
	return only(selectRunners(ctx, q, `key_digest = $1 AND session = $2`, keyDigest, session))
}

// RunnersWithKeyOrName returns up to two runners. The one that has the name comes last.
func RunnersWithKeyOrName(ctx context.Context, q database.Querier, keyDigest, name string) ([]Runner, error) {
	return selectRunners(ctx, q, `key_digest = $1 OR name = $2 ORDER BY name = $2`, keyDigest, name)
}

// RunnerCalled finds a runner by its name or, failing that, by its id.
func RunnerCalled(ctx context.Context, q database.Querier, word string) (Runner, error) {
	found, err := selectRunners(ctx, q, `name = $1 OR CAST(id AS TEXT) = $1 ORDER BY name = $1 DESC`, word)
	return database.First(found, err, usererr.NotFound.Errorf("there is no runner '%.100s'", word))
}

// Save stores a runner, and gives a new one its id.
func (r *Runner) Save(tx *database.Tx) {
	if r.ID == 0 {
		r.ID = tx.Next("runners")
	}
	tx.Exec(`
		INSERT INTO runners (id, name, key_digest, session, version, offer,
			ephemeral, spent, leaving, drained_by, unhealthy,
			strikes, quarantine, quarantined_until, readings, seen_at, online_until)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
		ON CONFLICT (id) DO UPDATE SET name = $2, key_digest = $3, session = $4, version = $5, offer = $6,
			ephemeral = $7, spent = $8, leaving = $9, drained_by = $10, unhealthy = $11,
			strikes = $12, quarantine = $13, quarantined_until = $14, readings = $15, seen_at = $16, online_until = $17`,
		r.ID, r.Name, r.KeyDigest, r.Session, r.Version, database.JSON(r.Offer),
		r.Ephemeral, r.Spent, r.Leaving, r.DrainedBy, r.Unhealthy,
		database.JSON(r.Strikes), r.Quarantine, r.QuarantinedUntil, database.JSON(r.Readings), r.Seen, r.OnlineUntil)
}

// Delete removes the runner. Its leases stay, with its name.
func (r Runner) Delete(tx *database.Tx) {
	tx.Exec(`DELETE FROM runners WHERE id = $1`, r.ID)
}
