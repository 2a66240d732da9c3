package store

import (
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"slices"
)

// Summary names the summary of one step of a try. Summaries are stored apart from results, since they can be large.
type Summary struct {
	LeaseID int64
	// Step is the step's place among the result's steps, counting from 0.
	Step int
	Size int64
}

// splitOffSummaries stores the summaries of a try's steps, and returns its result without them.
func splitOffSummaries(tx *database.Tx, leaseID int64, outcome result.Job) result.Job {
	outcome.Steps = slices.Clone(outcome.Steps)
	for i, step := range outcome.Steps {
		if step.Summary == "" {
			continue
		}
		tx.Exec(`
			INSERT INTO summaries (lease_id, step, size, markdown) VALUES ($1, $2, $3, $4)
			ON CONFLICT (lease_id, step) DO UPDATE SET size = excluded.size, markdown = excluded.markdown
			WHERE summaries.markdown <> excluded.markdown`, leaseID, i, len(step.Summary), []byte(step.Summary))
		outcome.Steps[i].Summary = ""
	}
	return outcome
}

// SummariesOf lists the summaries of some tries, each try's in the order of its steps.
func SummariesOf(ctx context.Context, q database.Querier, leaseIDs []int64) ([]Summary, error) {
	if len(leaseIDs) == 0 {
		return nil, nil
	}
	fields := func(s *Summary) []any { return []any{&s.LeaseID, &s.Step, &s.Size} }
	query := `SELECT lease_id, step, size FROM summaries WHERE lease_id IN ` + listOf(leaseIDs) + ` ORDER BY lease_id, step`
	found, err := database.Rows(ctx, q, fields, query)
	if err != nil {
		return nil, fmt.Errorf("list summaries: %w", err)
	}
	return found, nil
}

// Markdown returns the summary's text. That is empty once its run has been deleted.
func (s Summary) Markdown(ctx context.Context, q database.Querier) (string, error) {
	const query = `SELECT markdown FROM summaries WHERE lease_id = $1 AND step = $2`
	text, err := database.Value[string](ctx, q, query, s.LeaseID, s.Step)
	if err != nil {
		return "", fmt.Errorf("read a summary of lease %d: %w", s.LeaseID, err)
	}
	return text, nil
}

// MoveOldSummaries takes the summaries out of the results that an earlier release has stored.
func MoveOldSummaries(ctx context.Context, db database.DB) error {
	for {
		ids, err := database.Column[int64](ctx, db, `SELECT lease_id FROM results_with_summaries LIMIT 50`)
		if err != nil || len(ids) == 0 {
			return err
		}
		err = db.Write(ctx, func(tx *database.Tx) error {
			for _, id := range ids {
				moveOldSummaries(ctx, tx, id)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

// moveOldSummaries leaves a result that it cannot read as it is, so that this cannot keep a server from starting.
func moveOldSummaries(ctx context.Context, tx *database.Tx, leaseID int64) {
	tx.Exec(`DELETE FROM results_with_summaries WHERE lease_id = $1`, leaseID)
	found, err := selectLeasesWithResults(ctx, tx, `id = $1`, leaseID)
	if err == nil && len(found) > 0 {
		found[0].SaveProgress(tx, found[0].Result)
	}
}
