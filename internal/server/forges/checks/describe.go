package checks

import (
	"baton/internal/base/logs"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

func (o Outbox) describe(ctx context.Context, f repos.Forge, e entry) (c forge.Check, err error) {
	run, err := store.RunByID(ctx, o.DB, e.run)
	if err != nil {
		return c, err
	}
	c = forge.Check{
		Repository: run.Repository,
		Commit:     run.HeadSHA(),
		ID:         fmt.Sprint(e.run, "/", e.job),
		RemoteID:   e.remote,
		InDoubt:    e.tries > 0,
		URL:        o.Site.RunPage(run),
	}
	if e.job == 0 {
		describeApproval(&c, run)
	} else if err := o.describeJob(ctx, &c, run, e.job); err != nil {
		return c, err
	}
	c.FullName = fmt.Sprintf("%s / %s (%s)", run.Name, c.Name, run.Event)
	c.Summary += fmt.Sprintf("\n[See it on Baton](%s)\n", c.URL)
	if e.name == "" {
		if f.Kind == repos.Gitea { // as its own Actions name a status
			c.Name = c.FullName
		}
		e.name, err = o.name(ctx, e, run, c)
	}
	c.Name = e.name
	return c, err
}

// name is the job's, which is what a required check goes by. But GitHub shows only the last of an App's checks
// with one name, so that a green one could hide a red: a job whose name another has on the commit gets its full name.
func (o Outbox) name(ctx context.Context, e entry, run store.Run, c forge.Check) (name string, err error) {
	err = o.DB.Write(ctx, func(tx *database.Tx) error {
		for _, name = range []string{c.Name, c.FullName, fmt.Sprintf("%s [%s]", c.FullName, c.ID)} {
			taken, err := database.Value[bool](ctx, tx, `
				SELECT TRUE FROM runs JOIN checks ON checks.run_id = runs.id LEFT JOIN jobs ON jobs.id = checks.job_id
				WHERE commit_id = $1 AND repository_id = $2 AND checks.name = $3
				AND (workflow_id <> $4 OR event <> $5 OR COALESCE(leg, '') <> COALESCE((SELECT leg FROM jobs WHERE id = $6), '')) LIMIT 1`,
				c.Commit, run.RepositoryID, name, run.WorkflowID, run.Event, e.job)
			if err != nil {
				return err
			} else if !taken {
				break
			}
		}
		tx.Exec(`UPDATE checks SET name = $3 WHERE run_id = $1 AND job_id = $2`, e.run, e.job, name)
		return nil
	})
	return name, err
}

func describeApproval(c *forge.Check, run store.Run) {
	c.Name = run.Name + " (approval)"
	switch {
	case !run.Unapproved:
		c.State = forge.State(result.Success)
		c.Title = "Approved by " + run.ApprovedBy
	case run.Status == store.Completed:
		c.State = forge.State(result.Cancelled)
		c.Title = "It was not approved"
	default:
		c.State = forge.Unapproved
		c.Title = "Waiting for a maintainer's approval"
		c.Summary = "This pull request is from a fork. Read its changes first: once approved, they run on your runners.\n"
	}
}

func (o Outbox) describeJob(ctx context.Context, c *forge.Check, run store.Run, id int64) error {
	row, rowErr := store.JobByID(ctx, o.DB, id)
	leases, leasesErr := row.Attempts(ctx, o.DB)
	job, err := query.Job(ctx, o.Scheduler, run, row, leases)
	c.Name = job.Name
	c.URL = fmt.Sprint(c.URL, "/job/", id)
	c.Started = job.Started
	c.Ended = job.Ended
	recurs, recursErr := database.Value[bool](ctx, o.DB, `SELECT TRUE FROM jobs WHERE run_id = $1 AND run_attempt = $2 AND leg = $3 LIMIT 1`, run.ID, run.Attempt, row.Leg)
	switch {
	case !recurs && run.Status == store.Completed:
		c.State = forge.State(result.Skipped)
		c.Title = fmt.Sprintf("Attempt %d has no such job", run.Attempt)
	case row.Status == store.InProgress:
		c.State = forge.InProgress
		c.Title = "Running"
	case row.Status == store.Completed:
		conclude(c, job)
		if err == nil {
			err = o.referToOrigins(ctx, c, run, row, job)
		}
	default:
		c.State = forge.Queued
		c.Title = map[store.Status]string{store.Queued: "Queued"}[row.Status]
		c.Title = cmp.Or(c.Title, strings.Replace(job.Reason, "waiting", "Waiting", 1), "Queued")
	}
	return cmp.Or(rowErr, leasesErr, recursErr, err)
}

func conclude(c *forge.Check, job report.Job) {
	jobs := []report.Job{job}
	explained := report.Explanation{
		Findings:   diagnose.Redacted(diagnose.Findings(jobs)),
		Notices:    diagnose.Notices(jobs),
		Recognised: true,
	}
	c.State = forge.State(job.Conclusion)
	c.Annotations = query.Annotations(job)
	switch {
	case len(explained.Findings) > 0:
		c.Title = logs.OneLine(explained.Findings[0].Label() + ": " + explained.Findings[0].Summary)
	case job.Conclusion == result.Success:
		c.Title = "Successful in " + job.Ended.Sub(job.Started).Round(time.Second).String()
	case job.Fault != nil: // which continue-on-error has kept from being a finding
		c.Title = logs.OneLine(job.Fault.Message)
	case plan.SkippedByCancellation(job.Reason): // as skipped, it would satisfy a required check
		c.State = forge.State(result.Cancelled)
		c.Title = "Not run: " + logs.OneLine(job.Reason)
	default:
		c.Title = strings.TrimSuffix("Skipped: "+logs.OneLine(job.Reason), ": ")
	}
	if len(explained.Findings)+len(explained.Notices) > 0 {
		c.Summary = explained.Markdown()
	}
}
