package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/matching"
	"baton/internal/engine/report"
	"baton/internal/storage/database"
	"context"
	"time"
)

// Runner is a machine that has registered. Its JSON is stable.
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

// Runners returns those that meet a condition.
func Runners(ctx context.Context, q database.Querier, condition string, args ...any) ([]Runner, error) {
	return database.Rows(ctx, q, func(r *Runner) []any {
		return []any{
			&r.ID, &r.Name, &r.KeyDigest, &r.Session, &r.Version, database.JSON(&r.Offer), &r.Ephemeral, &r.Spent, &r.Leaving, &r.DrainedBy, &r.Unhealthy,
			database.JSON(&r.Strikes), &r.Quarantine, &r.QuarantinedUntil, database.JSON(&r.Readings), &r.Seen, &r.OnlineUntil,
		}
	}, `SELECT id, name, key_digest, session, version, offer, ephemeral, spent, leaving, drained_by, unhealthy,
			strikes, quarantine, quarantined_until, readings, seen_at, online_until FROM runners WHERE `+condition, args...)
}

// RunnerCalled finds one by its name or, failing that, its id.
func RunnerCalled(ctx context.Context, q database.Querier, word string) (Runner, error) {
	found, err := Runners(ctx, q, `name = $1 OR CAST(id AS TEXT) = $1 ORDER BY name = $1 DESC`, word)
	return database.First(found, err, usererr.NotFound.Errorf("there is no runner '%.100s'", word))
}

// Save stores a runner, and gives a new one its id.
func (r *Runner) Save(tx *database.Tx) {
	if r.ID == 0 {
		r.ID = tx.Next("runners")
	}
	tx.Exec(`
		INSERT INTO runners (id, name, key_digest, session, version, offer, ephemeral, spent, leaving, drained_by, unhealthy, strikes, quarantine, quarantined_until, readings, seen_at, online_until)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
		ON CONFLICT (id) DO UPDATE SET name = $2, key_digest = $3, session = $4, version = $5, offer = $6, ephemeral = $7, spent = $8, leaving = $9, drained_by = $10,
			unhealthy = $11, strikes = $12, quarantine = $13, quarantined_until = $14, readings = $15, seen_at = $16, online_until = $17`,
		r.ID, r.Name, r.KeyDigest, r.Session, r.Version, database.JSON(r.Offer), r.Ephemeral, r.Spent, r.Leaving, r.DrainedBy,
		r.Unhealthy, database.JSON(r.Strikes), r.Quarantine, r.QuarantinedUntil, database.JSON(r.Readings), r.Seen, r.OnlineUntil)
}

// Standing is a runner with what it is doing. Its JSON is stable.
type Standing struct {
	Runner
	// State is idle, busy, or the obstacle.
	State  string         `json:"state"`
	Reason string         `json:"reason,omitempty"`
	Used   matching.Share `json:"used"`
	JobIDs []int64        `json:"job_ids"`

	obstacle string
}

// Standing describes the runner, given its live leases.
func (r Runner) Standing(leases []Lease, now time.Time) Standing {
	s := Standing{Runner: r, State: "idle", JobIDs: []int64{}}
	for _, l := range leases {
		s.State = "busy"
		s.Used = s.Used.Plus(l.Share)
		s.JobIDs = append(s.JobIDs, l.JobID)
	}
	s.obstacle, s.Reason = r.Obstacle(now)
	if s.obstacle != "" {
		s.State = s.obstacle
	}
	return s
}

// Fleet is every runner, by name.
type Fleet []Standing

// ReadFleet returns the runners as they stand.
func ReadFleet(ctx context.Context, q database.Querier, now time.Time) (Fleet, error) {
	runners, err := Runners(ctx, q, `TRUE ORDER BY name`)
	if err != nil {
		return nil, err
	}
	leases, err := Leases(ctx, q, `ended_at IS NULL`)
	held := map[int64][]Lease{}
	for _, l := range leases {
		held[l.RunnerID] = append(held[l.RunnerID], l)
	}
	fleet := make(Fleet, len(runners))
	for i, r := range runners {
		fleet[i] = r.Standing(held[r.ID], now)
	}
	return fleet, err
}

// Offers returns the fleet as package demand sees it.
func (f Fleet) Offers() []matching.Runner {
	offers := make([]matching.Runner, len(f))
	for i, s := range f {
		offers[i] = matching.Runner{ID: s.ID, Offer: s.Offer, Used: s.Used, Obstacle: s.obstacle}
	}
	return offers
}
