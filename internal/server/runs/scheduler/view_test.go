//go:build unix

package scheduler_test

import (
	"baton/internal/engine/plan"
	"baton/internal/server/runs/query"
	"baton/internal/testenv/expect"
	"context"
	"testing"
)

// planReader implements query.Plans.
type planReader func(ctx context.Context, runID int64) (*plan.Planner, error)

func (read planReader) ReadPlan(ctx context.Context, runID int64) (*plan.Planner, error) {
	return read(ctx, runID)
}

func TestAViewHasEveryJobEvenIfTheRunMovesOnWhileItIsRead(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		id := w.start("jobs: {a: {runs-on: x}, b: {needs: a, runs-on: x}, c: {needs: a, if: false, runs-on: x}}")
		afterTheJobs := planReader(func(ctx context.Context, runID int64) (*plan.Planner, error) {
			runner.end("a", passed())
			return w.scheduler.ReadPlan(ctx, runID)
		})

		outline, err := query.NewReader(w.config.DB, afterTheJobs, nil).Outline(w.t.Context(), w.run(id))
		w.check(err)
		var shown []string
		for _, job := range outline.Jobs {
			shown = append(shown, job.Key+string(job.Conclusion))
		}
		expect.Equal(w.t, []string{"a", "b", "c"}, shown)
	})
}
