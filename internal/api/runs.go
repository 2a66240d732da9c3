package api

import (
	"baton/internal/catalog"
	"baton/internal/ledger"
	"baton/internal/refusal"
	"baton/internal/shape"
	"baton/internal/store"
	"baton/internal/view"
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
func (c *call) runByID(id int64) (ledger.Run, error) {
	run, err := ledger.RunByID(c.ctx, c.DB, id)
	if err == nil && c.repository.ID != 0 && run.RepositoryID != c.repository.ID {
		return ledger.Run{}, refusal.NotFound.Errorf("%s has no run %d", c.repository.Name, id)
	}
	return run, err
}

// run returns the attempt that the path or the query names, or else the latest.
func (c *call) run() (ledger.Run, error) {
	id, idErr := c.id("run")
	attempt, err := c.number("attempt")
	if c.r.PathValue("attempt") != "" {
		attempt, err = strconv.Atoi(c.r.PathValue("attempt"))
	}
	if idErr != nil || err != nil {
		return ledger.Run{}, cmp.Or(idErr, refusal.Invalid.Errorf("an attempt is a whole number"))
	}
	run, err := c.runByID(id)
	if err != nil {
		return run, err
	}
	return run.At(c.ctx, c.DB, attempt)
}

// job returns the one that the path names, with the attempt of the run that it is in.
func (c *call) job() (run ledger.Run, job ledger.Job, err error) {
	id, err := c.id("job")
	if err == nil {
		job, err = ledger.JobByID(c.ctx, c.DB, id)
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
func (c *call) runFilter(workflow string) (filter store.Filter, err error) {
	if c.repository.ID != 0 {
		filter.Add("repository_id = ?", c.repository.ID)
	}
	if workflow != "" {
		w, err := c.repository.Workflow(c.ctx, c.DB, workflow)
		if filter.Add("workflow_id = ?", w.ID); err != nil {
			return filter, err
		}
	}
	ledger.FilterRuns(&filter, c.query)
	const statuses = "queued pending waiting in_progress completed success failure cancelled skipped action_required"
	// GitHub has these too, and no run here is ever in one.
	const unused = " neutral stale timed_out requested startup_failure"
	if status := c.query("status"); status != "" && !slices.Contains(strings.Fields(statuses+unused), status) {
		return filter, refusal.Invalid.Errorf("a status is one of: %s", statuses)
	}
	if created := c.query("created"); created != "" {
		err = filterByTime(&filter, created)
	}
	return filter, err
}

// filterByTime reads GitHub's search syntax: DATE, >DATE, >=DATE, <DATE, <=DATE or DATE..DATE, each with or without a time.
func filterByTime(filter *store.Filter, text string) (err error) {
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
			filter.Add("created_at "+operator+" ?", store.At(moment))
		} else if text != "*" {
			err = refusal.Invalid.Errorf("'created' takes a date such as 2026-01-31, after > >= < or <=, or two with .. between them")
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

func listRunsAs[Shape any](c *call, name, workflow string, describe func(ledger.Run) Shape) error {
	filter, err := c.runFilter(workflow)
	if err != nil {
		return err
	}
	return list(c, name, func(page store.Page) ([]Shape, int, error) {
		total, countErr := ledger.CountRuns(c.ctx, c.DB, filter)
		runs, err := ledger.Runs(c.ctx, c.DB, filter, page)
		return each(runs, describe), total, cmp.Or(countErr, err)
	})
}

func (c *call) describeRun(run ledger.Run) shape.Run { return c.site().Run(c.repository, run) }

func (c *call) listRunShapes() error {
	return listRunsAs(c, "workflow_runs", c.r.PathValue("workflow"), c.describeRun)
}

func (c *call) listRuns() (err error) {
	if name := c.query("repository"); name != "" {
		if c.repository, err = catalog.RepositoryNamed(c.ctx, c.DB, name); err != nil {
			return err
		}
	} else if c.query("workflow") != "" {
		return refusal.Invalid.Errorf("to choose a workflow, also choose its repository")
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
	return list(c, "jobs", func(page store.Page) ([]shape.Job, int, error) {
		total, countErr := store.Value[int](c.ctx, c.DB, `SELECT COUNT(*) FROM jobs WHERE `+condition, run.ID, run.Attempt)
		jobs, err := ledger.Jobs(c.ctx, c.DB, condition+` ORDER BY run_attempt, position`+page.Clause(), run.ID, run.Attempt)
		shapes := each(jobs, func(job ledger.Job) shape.Job {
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
	return c.ok(view.Job(c.ctx, c.Scheduler, run, job, leases))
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
		described, err := view.Of(c.ctx, c.Scheduler, run)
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
	return list(c, "jobs", func(page store.Page) ([]view.Waiting, int, error) { return view.Queue(c.ctx, c.Scheduler, page) })
}

func (c *call) listFlaky() error {
	days, err := c.number("days")
	if err != nil {
		return err
	}
	return c.ok(view.Flaky(c.ctx, c.DB, c.repository.ID, time.Now().AddDate(0, 0, -min(cmp.Or(days, 30), 36500))))
}
