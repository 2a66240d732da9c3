package query

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/matching"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// reasons says why jobs wait. It serves one request, and reads the fleet at most once, and only if some job is queued.
type reasons struct {
	db    database.Querier
	fleet []matching.Candidate
	// byDemand holds the reason for each demand that has come up, by its JSON. It is nil until the fleet has been read.
	byDemand map[string]string
	// byGroup holds the reason for each concurrency group that has come up.
	byGroup map[groupKey]string
}

type groupKey struct {
	repositoryID int64
	name         string
}

func newReasons(db database.Querier) *reasons {
	return &reasons{db: db, byGroup: map[groupKey]string{}}
}

// ofJob returns what a job waits for, or "" if it does not wait.
func (r *reasons) ofJob(ctx context.Context, job store.Job) (string, error) {
	switch job.Status {
	case store.Waiting:
		return fmt.Sprintf("waiting for approval to deploy to '%s'", job.Facts.Environment), nil
	case store.Delayed:
		return drive.AwaitingRetry, nil
	case store.Queued:
		return r.ofDemand(ctx, job.Demand)
	default:
		return "", nil
	}
}

func (r *reasons) ofDemand(ctx context.Context, demand matching.Demand) (string, error) {
	if r.byDemand == nil {
		fleet, err := store.ReadFleet(ctx, r.db, time.Now())
		if err != nil {
			return "", fmt.Errorf("read the runners: %w", err)
		}
		r.fleet = fleet.Candidates()
		r.byDemand = map[string]string{}
	}

	encoded, _ := json.Marshal(demand) // Plain data always encodes.
	key := string(encoded)
	if r.byDemand[key] == "" {
		why, _ := demand.Why(r.fleet)
		r.byDemand[key] = "waiting for a runner: " + why
	}
	return r.byDemand[key], nil
}

// ofGroup returns the reason of whatever waits for one of a repository's concurrency groups.
func (r *reasons) ofGroup(ctx context.Context, repositoryID int64, group string) (string, error) {
	key := groupKey{repositoryID: repositoryID, name: group}
	if reason, known := r.byGroup[key]; known {
		return reason, nil
	}
	members, err := store.GroupMembers(ctx, r.db, repositoryID, strings.ToLower(group))
	if err != nil {
		return "", err
	}
	reason := fmt.Sprintf("waiting for concurrency group '%s'", group)
	if len(members) > 0 {
		reason += fmt.Sprintf(", which is held by run %d", members[0].Run)
	}
	r.byGroup[key] = reason
	return reason, nil
}
