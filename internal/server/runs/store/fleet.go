package store

import (
	"baton/internal/engine/matching"
	"baton/internal/storage/database"
	"context"
	"time"
)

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

// Candidate returns the runner as a job that looks for one sees it.
func (s Standing) Candidate() matching.Candidate {
	return matching.Candidate{ID: s.ID, Offer: s.Offer, Used: s.Used, Obstacle: s.obstacle}
}

// Fleet is every runner, by name.
type Fleet []Standing

// ReadFleet returns the runners as they stand.
func ReadFleet(ctx context.Context, q database.Querier, now time.Time) (Fleet, error) {
	runners, err := selectRunners(ctx, q, `TRUE ORDER BY name`)
	if err != nil {
		return nil, err
	}
	leases, err := selectLeases(ctx, q, `ended_at IS NULL`)
	if err != nil {
		return nil, err
	}

	held := map[int64][]Lease{}
	for _, l := range leases {
		held[l.RunnerID] = append(held[l.RunnerID], l)
	}
	fleet := make(Fleet, len(runners))
	for i, r := range runners {
		fleet[i] = r.Standing(held[r.ID], now)
	}
	return fleet, nil
}

// Candidates returns the fleet as a job that looks for a runner sees it.
func (f Fleet) Candidates() []matching.Candidate {
	candidates := make([]matching.Candidate, len(f))
	for i, s := range f {
		candidates[i] = s.Candidate()
	}
	return candidates
}
