package api

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"io"
	"strconv"
	"time"
)

// runOf returns the attempt of a run that the path or the query names, or else the run's latest attempt.
func (a *API) runOf(c *call) (store.Run, error) {
	id, err := c.id("run")
	if err != nil {
		return store.Run{}, err
	}
	var attempt int
	if c.path("attempt") != "" {
		attempt, err = strconv.Atoi(c.path("attempt"))
	} else {
		attempt, err = c.number("attempt")
	}
	if err != nil {
		return store.Run{}, usererr.Invalid.Errorf("an attempt is a whole number")
	}

	latest, err := a.Runs.Run(c.ctx, c.repository, id)
	if err != nil {
		return store.Run{}, err
	}
	return a.Runs.Attempt(c.ctx, latest, attempt)
}

// jobOf returns the job that the path names.
func (a *API) jobOf(c *call) (query.Job, error) {
	id, err := c.id("job")
	if err != nil {
		return query.Job{}, err
	}
	return a.Runs.Job(c.ctx, c.repository, id)
}

// jobForLogs returns the job that the path names, without its results.
func (a *API) jobForLogs(c *call) (query.Job, error) {
	id, err := c.id("job")
	if err != nil {
		return query.Job{}, err
	}
	return a.Runs.JobForLogs(c.ctx, c.repository, id)
}

// pageOfRuns returns a page of the runs that a filter lets through, and counts them all.
func (a *API) pageOfRuns(c *call, filter store.RunFilter, page database.Page) ([]store.Run, int, error) {
	total, err := a.Runs.CountRuns(c.ctx, filter)
	if err != nil {
		return nil, 0, err
	}
	runs, err := a.Runs.Runs(c.ctx, filter, page)
	if err != nil {
		return nil, 0, err
	}
	return runs, total, nil
}

func (a *API) listGitHubRuns(c *call) error {
	filter, err := a.runFilterOf(c, c.path("workflow"))
	if err != nil {
		return err
	}
	describe := func(run store.Run) githubjson.Run { return c.site().Run(c.repository, run) }
	return replyWithPage(c, "workflow_runs", func(page database.Page) ([]githubjson.Run, int, error) {
		runs, total, err := a.pageOfRuns(c, filter, page)
		if err != nil {
			return nil, 0, err
		}
		return describeEach(runs, describe), total, nil
	})
}

func (a *API) listRuns(c *call) error {
	if name := c.query("repository"); name != "" {
		var err error
		c.repository, err = a.repositoryNamed(c, name)
		if err != nil {
			return err
		}
	} else if c.query("workflow") != "" {
		return usererr.Invalid.Errorf("to choose a workflow, also choose its repository")
	}
	filter, err := a.runFilterOf(c, c.query("workflow"))
	if err != nil {
		return err
	}
	return replyWithPage(c, "runs", func(page database.Page) ([]store.Run, int, error) { return a.pageOfRuns(c, filter, page) })
}

func (a *API) getGitHubRun(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	return c.ok(c.site().Run(c.repository, run))
}

func (c *call) describeGitHubJob(job query.Job) githubjson.Job {
	return c.site().Job(job.Attempt, job.Row, job.Tries)
}

func (a *API) listGitHubJobs(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	withEarlier := c.query("filter") == "all"
	return replyWithPage(c, "jobs", func(page database.Page) ([]githubjson.Job, int, error) {
		jobs, total, err := a.Runs.PageOfJobs(c.ctx, run, withEarlier, page)
		if err != nil {
			return nil, 0, err
		}
		return describeEach(jobs, c.describeGitHubJob), total, nil
	})
}

func (a *API) getGitHubJob(c *call) error {
	job, err := a.jobOf(c)
	if err != nil {
		return err
	}
	return c.ok(c.describeGitHubJob(job))
}

// describeJob returns the job that the path names, as users see it.
func (a *API) describeJob(c *call) (report.Job, error) {
	job, err := a.jobOf(c)
	if err != nil {
		return report.Job{}, err
	}
	return a.Runs.DescribeJob(c.ctx, job)
}

func (a *API) viewJob(c *call) error {
	job, err := a.jobOf(c)
	if err != nil {
		return err
	}
	return a.streamJSON(c, func(w io.Writer) error { return a.Runs.EncodeJob(c.ctx, w, job) })
}

func (a *API) listQueue(c *call) error {
	return replyWithPage(c, "jobs", func(page database.Page) ([]query.Waiting, int, error) { return a.Runs.Queue(c.ctx, page) })
}

func (a *API) listFlaky(c *call) error {
	const defaultDays, maxDays = 30, 100 * 365
	days, err := c.number("days")
	if err != nil {
		return err
	}
	since := time.Now().AddDate(0, 0, -min(cmp.Or(days, defaultDays), maxDays))
	instability, err := a.Runs.Flaky(c.ctx, c.repository.ID, since)
	if err != nil {
		return err
	}
	return c.ok(instability)
}
