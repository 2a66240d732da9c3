package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// runByID finds a run, which on a repository's route must be that repository's.
func (c *call) runByID(id int64) (store.Run, error) {
	run, err := store.RunByID(c.ctx, c.DB, id)
	if err == nil && c.repository.ID != 0 && run.RepositoryID != c.repository.ID {
		return store.Run{}, usererr.NotFound.Errorf("%s has no run %d", c.repository.Name, id)
	}
	return run, err
}

// run returns the attempt that the path or the query names, or else the latest.
func (c *call) run() (store.Run, error) {
	id, idErr := c.id("run")
	attempt, err := c.number("attempt")
	if c.r.PathValue("attempt") != "" {
		attempt, err = strconv.Atoi(c.r.PathValue("attempt"))
	}
	if idErr != nil || err != nil {
		return store.Run{}, cmp.Or(idErr, usererr.Invalid.Errorf("an attempt is a whole number"))
	}
	run, err := c.runByID(id)
	if err != nil {
		return run, err
	}
	return run.At(c.ctx, c.DB, attempt)
}

// job returns the one that the path names, with the attempt of the run that it is in.
func (c *call) job() (run store.Run, job store.Job, err error) {
	id, err := c.id("job")
	if err == nil {
		job, err = store.JobByID(c.ctx, c.DB, id)
	}
	if err == nil {
		run, err = c.runByID(job.RunID)
	}
	if err == nil {
		run, err = run.At(c.ctx, c.DB, job.RunAttempt)
	}
	return run, job, err
}

// runFilter reads GitHub's parameters.
func (c *call) runFilter(workflow string) (filter database.Filter, err error) {
	if c.repository.ID != 0 {
		filter.Add("repository_id = ?", c.repository.ID)
	}
	if workflow != "" {
		w, err := c.repository.Workflow(c.ctx, c.DB, workflow)
		filter.Add("workflow_id = ?", w.ID)
		if err != nil {
			return filter, err
		}
	}
	store.FilterRuns(&filter, c.query)
	const statuses = "queued pending waiting in_progress completed success failure cancelled skipped action_required"
	// GitHub has these too, and no run here is ever in one.
	const unused = " neutral stale timed_out requested startup_failure"
	if status := c.query("status"); status != "" && !slices.Contains(strings.Fields(statuses+unused), status) {
		return filter, usererr.Invalid.Errorf("a status is one of: %s", statuses)
	}
	if created := c.query("created"); created != "" {
		err = filterByTime(&filter, created)
	}
	return filter, err
}

// filterByTime reads GitHub's search syntax: DATE, >DATE, >=DATE, <DATE, <=DATE or DATE..DATE, each with or without a time.
func filterByTime(filter *database.Filter, text string) (err error) {
	bound := func(operator, text string, end bool) {
		span := time.Second
		moment, parseErr := time.Parse(time.RFC3339, text)
		if parseErr != nil {
			span = 24 * time.Hour
			moment, parseErr = time.Parse(time.DateOnly, text)
		}
		if end {
			moment = moment.Add(span)
		}
		if parseErr == nil {
			filter.Add("created_at "+operator+" ?", database.At(moment))
		} else if text != "*" {
			err = usererr.Invalid.Errorf("'created' takes a date such as 2026-01-31, after > >= < or <=, or two with .. between them")
		}
	}
	date := strings.TrimLeft(text, "<>=")
	switch operator := strings.TrimSuffix(text, date); operator {
	case ">", ">=":
		bound(">=", date, operator == ">")
	case "<", "<=":
		bound("<", date, operator == "<=")
	default:
		from, to, _ := strings.Cut(text, "..")
		bound(">=", from, false)
		bound("<", cmp.Or(to, from), true)
	}
	return err
}

func listRunsAs[Shape any](c *call, name, workflow string, describe func(store.Run) Shape) error {
	filter, err := c.runFilter(workflow)
	if err != nil {
		return err
	}
	return list(c, name, func(page database.Page) ([]Shape, int, error) {
		total, countErr := store.CountRuns(c.ctx, c.DB, filter)
		runs, err := store.Runs(c.ctx, c.DB, filter, page)
		return each(runs, describe), total, cmp.Or(countErr, err)
	})
}

func (c *call) describeRun(run store.Run) githubjson.Run { return c.site().Run(c.repository, run) }

func (c *call) listRunShapes() error {
	return listRunsAs(c, "workflow_runs", c.r.PathValue("workflow"), c.describeRun)
}

func (c *call) listRuns() (err error) {
	if name := c.query("repository"); name != "" {
		if c.repository, err = repos.RepositoryNamed(c.ctx, c.DB, name); err != nil {
			return err
		}
	} else if c.query("workflow") != "" {
		return usererr.Invalid.Errorf("to choose a workflow, also choose its repository")
	}
	return listRunsAs(c, "runs", c.query("workflow"), asIs)
}

func (c *call) getRunShape() error {
	run, err := c.run()
	return c.ok(c.describeRun(run), err)
}

func (c *call) listJobs() error {
	run, err := c.run()
	if err != nil {
		return err
	}
	condition := `run_id = $1 AND run_attempt = $2`
	if c.query("filter") == "all" {
		condition = `run_id = $1 AND run_attempt <= $2`
	}
	return list(c, "jobs", func(page database.Page) ([]githubjson.Job, int, error) {
		total, countErr := database.Value[int](c.ctx, c.DB, `SELECT COUNT(*) FROM jobs WHERE `+condition, run.ID, run.Attempt)
		jobs, err := store.Jobs(c.ctx, c.DB, condition+` ORDER BY run_attempt, position`+page.Clause(), run.ID, run.Attempt)
		shapes := each(jobs, func(job store.Job) githubjson.Job {
			leases, leasesErr := job.Attempts(c.ctx, c.DB)
			err = cmp.Or(err, leasesErr)
			return c.site().Job(run, job, leases)
		})
		return shapes, total, cmp.Or(countErr, err)
	})
}

func (c *call) getJobShape() error {
	run, job, err := c.job()
	if err != nil {
		return err
	}
	leases, err := job.Attempts(c.ctx, c.DB)
	return c.ok(c.site().Job(run, job, leases), err)
}

func (c *call) viewJob() error {
	run, job, err := c.job()
	if err != nil {
		return err
	}
	leases, err := job.Attempts(c.ctx, c.DB)
	if err != nil {
		return err
	}
	return c.ok(query.Job(c.ctx, c.Scheduler, run, job, leases))
}

// maxWait is how long viewRun holds a request whose If-None-Match is current.
const maxWait = 2 * time.Second

func (c *call) viewRun() error {
	id, err := c.id("run")
	if err != nil {
		return err
	}
	changed, stop := c.Changes.Watch(id)
	defer stop()
	for waited := false; ; waited = true {
		run, err := c.run()
		if err != nil {
			return err
		}
		described, err := query.Of(c.ctx, c.Scheduler, run)
		body, encodeErr := json.Marshal(described)
		tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(body))
		c.w.Header().Set("ETag", tag)
		switch {
		case err != nil || encodeErr != nil || tag != c.r.Header.Get("If-None-Match"):
			return c.ok(json.RawMessage(body), cmp.Or(err, encodeErr))
		case waited || !changed.Raised(c.ctx, maxWait):
			return c.reply(http.StatusNotModified, nil, nil)
		}
	}
}

func (c *call) listQueue() error {
	return list(c, "jobs", func(page database.Page) ([]query.Waiting, int, error) {
		return query.Queue(c.ctx, c.Scheduler, page)
	})
}

func (c *call) listFlaky() error {
	days, err := c.number("days")
	if err != nil {
		return err
	}
	return c.ok(query.Flaky(c.ctx, c.DB, c.repository.ID, time.Now().AddDate(0, 0, -min(cmp.Or(days, 30), 36500))))
}
