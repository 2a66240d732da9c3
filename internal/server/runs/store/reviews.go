package store

import (
	"baton/internal/storage/database"
	"context"
	"strings"
)

// Review is an answer to the jobs of a run that wait to deploy to one environment. Its JSON is stable.
type Review struct {
	Environment string `json:"environment"`
	Approved    bool   `json:"approved"`
	Actor       string `json:"actor"`
	Comment     string `json:"comment"`
}

// Reviews returns the attempt's reviews. Their environments are in lower case.
func (r Run) Reviews(ctx context.Context, q database.Querier) ([]Review, error) {
	fields := func(v *Review) []any { return []any{&v.Environment, &v.Approved, &v.Actor, &v.Comment} }
	return database.Rows(ctx, q, fields, `
		SELECT environment_key, approved, actor, comment FROM reviews
		WHERE run_id = $1 AND run_attempt = $2 ORDER BY environment_key`, r.ID, r.Attempt)
}

// AddReview stores a review of the attempt.
func (r Run) AddReview(tx *database.Tx, review Review) {
	tx.Exec(`
		INSERT INTO reviews (run_id, run_attempt, environment_key, approved, actor, comment)
		VALUES ($1, $2, $3, $4, $5, $6)`,
		r.ID, r.Attempt, strings.ToLower(review.Environment), review.Approved, review.Actor, review.Comment)
}
