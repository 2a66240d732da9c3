package checks

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"baton/internal/forge"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
	"time"
)

// tooEarly puts off the check of a job in a large run, so that the run is outlined once for many such checks.
type tooEarly struct{ until time.Time }

func (tooEarly) Error() string { return "its run has been outlined too recently" }

// referToOrigins makes the check of a job that failed only because others had say why those did.
// A gate is often the one required check, and so the first that people open.
func (p *Publisher) referToOrigins(ctx context.Context, c *forge.Check, attempt store.Run, job report.Job) error {
	if until := p.runs.AroundFrom(attempt, job); time.Now().Before(until) {
		return tooEarly{until: until}
	}
	run, err := p.runs.Around(ctx, attempt, job)
	if err != nil {
		return fmt.Errorf("describe the check of job %d: %w", job.JobID, err)
	}
	origins := run.Origins(job)
	if len(origins) == 0 {
		return nil
	}
	first := origins[0]
	c.Title = logs.OneLine(fmt.Sprintf("Failed as a result of '%s': %s", first.Jobs[0], first.Summary))
	c.Summary = report.Explanation{Findings: origins, Recognised: true}.Markdown()
	c.Annotations = job.Weighed() // The gate's own step is not what needs mending.
	return nil
}
