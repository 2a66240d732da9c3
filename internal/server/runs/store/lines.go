package store

import (
	"baton/internal/engine/matching"
	"baton/internal/storage/database"
	"context"
	"encoding/json"
	"fmt"
)

// Line is the queued jobs that have one demand. They are interchangeable, so only the first of them matters.
type Line struct {
	Demand matching.Demand
	// First is the id of the oldest job, or 0 once the line is empty.
	First int64
	// key is the demand as it is stored.
	key string
}

// Lines returns every line of the queue. It skips through an index from one demand to the next,
// so its cost does not grow with the number of jobs.
func Lines(ctx context.Context, q database.Querier) ([]Line, error) {
	fields := func(l *Line) []any { return []any{&l.key, &l.First} }
	var lines []Line
	previous := ""
	for {
		line, err := only(database.Rows(ctx, q, fields,
			`SELECT demand, id FROM jobs WHERE status = 'queued' AND demand > $1 ORDER BY demand, id LIMIT 1`, previous))
		if err != nil {
			return nil, fmt.Errorf("read the queue: %w", err)
		}
		if line == nil {
			return lines, nil
		}
		if err := json.Unmarshal([]byte(line.key), &line.Demand); err != nil {
			return nil, fmt.Errorf("read what job %d asks for: %w", line.First, err)
		}
		lines = append(lines, *line)
		previous = line.key
	}
}

// Refresh finds the line's first job again.
func (l *Line) Refresh(ctx context.Context, q database.Querier) error {
	first, err := database.Value[int64](ctx, q,
		`SELECT id FROM jobs WHERE status = 'queued' AND demand = $1 ORDER BY id LIMIT 1`, l.key)
	if err != nil {
		return fmt.Errorf("find the next job in a line: %w", err)
	}
	l.First = first
	return nil
}

// Claim is what decides a repository's turn for the next runner.
type Claim struct {
	Priority int
	// Running counts its live leases, and LastLease is the id of the newest lease that it has had.
	Running   int
	LastLease int64
}

// ClaimOf returns a repository's claim.
func ClaimOf(ctx context.Context, q database.Querier, repositoryID int64) (Claim, error) {
	fields := func(c *Claim) []any { return []any{&c.Priority, &c.LastLease, &c.Running} }
	found, err := database.Rows(ctx, q, fields, `
		SELECT priority, last_lease_id, (SELECT COUNT(*) FROM leases WHERE repository_id = $1 AND ended_at IS NULL)
		FROM repositories WHERE id = $1`, repositoryID)
	return database.First(found, err, fmt.Errorf("a job is queued for repository %d, which does not exist", repositoryID))
}
