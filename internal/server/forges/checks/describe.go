package checks

import (
	"baton/internal/base/logs"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/forge"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"strings"
	"time"
)

// describe returns the check of an entry, for its job as that stands now.
func (p *Publisher) describe(ctx context.Context, connection forges.Connection, e entry) (forge.Check, error) {
	run, err := store.RunByID(ctx, p.db, e.runID)
	if err != nil {
		return forge.Check{}, err
	}
	repository, err := repos.RepositoryByID(ctx, p.db, run.RepositoryID)
	if err != nil {
		return forge.Check{}, err
	}
	c := forge.Check{
		Repository: repository.AtForge(),
		Commit:     run.HeadSHA(),
		ID:         fmt.Sprint(e.runID, "/", e.jobID),
		RemoteID:   e.remoteID,
		InDoubt:    e.failures > 0,
		URL:        p.site.RunPage(run),
	}
	if e.jobID == approvalJob {
		describeApproval(&c, run)
	} else if err := p.describeJob(ctx, &c, run, e.jobID); err != nil {
		return forge.Check{}, err
	}
	c.FullName = fmt.Sprintf("%s / %s (%s)", run.Name, c.Name, run.Event)
	c.Summary += fmt.Sprintf("\n[See it on Baton](%s)\n", c.URL)

	if e.name == "" {
		e.name, err = p.chooseName(ctx, connection, e, run, c)
		if err != nil {
			return forge.Check{}, err
		}
	}
	c.Name = e.name
	return c, nil
}

// chooseName prefers the job's own name, which is what a required check goes by. But GitHub shows only the last of an App's
// checks with one name, so that a green one could hide a red one. So a job whose name is taken on the commit gets a longer one.
func (p *Publisher) chooseName(
	ctx context.Context, connection forges.Connection, e entry, run store.Run, c forge.Check,
) (string, error) {
	names := []string{c.Name, c.FullName, fmt.Sprintf("%s [%s]", c.FullName, c.ID)}
	if connection.Kind == repos.Gitea { // Gitea's own Actions give a status the full name.
		names = names[1:]
	}
	var name string
	err := p.db.Write(ctx, func(tx *database.Tx) error {
		var err error
		name, err = e.takeName(ctx, tx, run, names)
		return err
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

func (p *Publisher) describeJob(ctx context.Context, c *forge.Check, latest store.Run, id int64) error {
	stored, err := p.runs.JobOfRun(ctx, latest, id)
	if err != nil {
		return err
	}
	job, err := p.runs.DescribeJob(ctx, stored)
	if err != nil {
		return err
	}
	inLatest, err := latest.HasLeg(ctx, p.db, stored.Row.Leg)
	if err != nil {
		return fmt.Errorf("look for the leg of job %d in the last attempt: %w", id, err)
	}

	c.Name = job.Name
	c.URL = fmt.Sprint(c.URL, "/job/", id)
	c.Started = job.Started
	c.Ended = job.Ended
	status := stored.Row.Status
	switch {
	case !inLatest && latest.Status == store.Completed:
		c.State = forge.State(result.Skipped)
		c.Title = fmt.Sprintf("Attempt %d has no such job", latest.Attempt)
	case status == store.InProgress:
		c.State = forge.InProgress
		c.Title = "Running"
	case status == store.Completed:
		conclude(c, job)
		return p.referToOrigins(ctx, c, stored.Attempt, job)
	case status == store.Queued || job.Reason == "":
		c.State = forge.Queued
		c.Title = "Queued"
	default:
		c.State = forge.Queued
		c.Title = strings.Replace(job.Reason, "waiting", "Waiting", 1)
	}
	return nil
}

// conclude describes a job that has ended.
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
	case job.Fault != nil: // continue-on-error has kept the fault from being a finding.
		c.Title = logs.OneLine(job.Fault.Message)
	case plan.SkippedByCancellation(job.Reason): // Shown as skipped, it would satisfy a required check.
		c.State = forge.State(result.Cancelled)
		c.Title = "Not run: " + logs.OneLine(job.Reason)
	default:
		c.Title = strings.TrimSuffix("Skipped: "+logs.OneLine(job.Reason), ": ")
	}
	if len(explained.Findings)+len(explained.Notices) > 0 {
		c.Summary = explained.Markdown()
	}
}
