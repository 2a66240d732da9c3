// Package query describes a server's runs and queue as users see them: with findings, and with why each job waits.
package query

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/matching"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// Run is one attempt, whole. Its JSON is stable.
type Run struct {
	store.Run
	Reviews  []store.Review   `json:"reviews"`
	Findings []report.Finding `json:"findings"`
	Notices  []report.Notice  `json:"notices"`
	Jobs     []report.Job     `json:"jobs"`
}

// Report returns the run in the form of a local one.
func (r Run) Report() *report.Report {
	done := &report.Report{
		Conclusion: r.Conclusion,
		Started:    r.Started.Time,
		Findings:   r.Findings,
		Notices:    r.Notices,
		Jobs:       r.Jobs,
	}
	if r.Status == store.Completed {
		done.Ended = r.Updated.Time
	}
	return done
}

// reader serves one request.
type reader struct {
	*scheduler.Scheduler
	ctx context.Context
	// fleet is read only if some job is queued.
	fleet   func() ([]matching.Runner, error)
	reasons map[string]string
	err     error
}

func newReader(ctx context.Context, s *scheduler.Scheduler) *reader {
	return &reader{
		Scheduler: s,
		ctx:       ctx,
		reasons:   map[string]string{},
		fleet: sync.OnceValues(func() ([]matching.Runner, error) {
			fleet, err := store.ReadFleet(ctx, s.DB, time.Now())
			return fleet.Offers(), err
		}),
	}
}

// Of describes an attempt.
func Of(ctx context.Context, s *scheduler.Scheduler, attempt store.Run) (Run, error) {
	rows, jobsErr := attempt.Jobs(ctx, s.DB)
	leases, leasesErr := attempt.Attempts(ctx, s.DB)
	reviews, err := attempt.Reviews(ctx, s.DB)
	r := newReader(ctx, s)
	run := Run{Run: attempt, Reviews: reviews, Jobs: []report.Job{}}
	if err = cmp.Or(jobsErr, leasesErr, err); err != nil {
		return run, err
	}
	positions := map[string]string{}
	for _, row := range rows {
		run.Jobs = append(run.Jobs, r.job(attempt, row, leases[row.OriginID]))
		positions[row.Leg] = row.Position
	}
	if attempt.Status != store.Completed {
		planner, err := s.ReadPlan(ctx, attempt.ID)
		if err != nil {
			return run, err
		}
		for place := range planner.Legs() {
			if _, stored := positions[place.Leg.Key]; !stored && place.Leg.Status != plan.Completed && place.Leg.Status != plan.Active {
				run.Jobs = append(run.Jobs, r.planned(attempt, planner, place))
				positions[place.Leg.Key] = place.Position()
			}
		}
		slices.SortStableFunc(run.Jobs, func(a, b report.Job) int {
			return cmp.Compare(positions[a.Key], positions[b.Key])
		})
	}
	if err := addReliance(ctx, s, run); err != nil {
		return run, err
	}
	run.Findings = diagnose.Findings(run.Jobs)
	run.Notices = diagnose.Notices(run.Jobs)
	for _, notice := range attempt.Notices {
		run.Notices = append(run.Notices, report.Notice{Summary: notice, Jobs: []string{}})
	}
	return run, cmp.Or(r.err, recall(ctx, s.DB, run))
}

// Awaited returns the environments for which an attempt's jobs need a review.
func Awaited(ctx context.Context, q database.Querier, attempt store.Run) ([]repos.Environment, error) {
	jobs, jobsErr := store.Jobs(ctx, q, `run_id = $1 AND run_attempt = $2 AND status = 'waiting'`, attempt.ID, attempt.Attempt)
	all, err := repos.Repository{ID: attempt.RepositoryID}.Environments(ctx, q)
	return slices.DeleteFunc(all, func(e repos.Environment) bool {
		return !slices.ContainsFunc(jobs, func(job store.Job) bool {
			return strings.EqualFold(job.Facts.Environment, e.Name)
		})
	}), cmp.Or(jobsErr, err)
}

// Job describes one job of an attempt, given its leases.
func Job(ctx context.Context, s *scheduler.Scheduler, attempt store.Run, row store.Job, leases []store.Lease) (report.Job, error) {
	r := newReader(ctx, s)
	job := r.job(attempt, row, leases)
	return job, r.err
}

func (r *reader) job(run store.Run, row store.Job, leases []store.Lease) report.Job {
	facts := row.Facts
	job := report.Job{
		ID:          facts.ID,
		Key:         row.Leg,
		Name:        facts.Name,
		Workflow:    run.Path,
		Title:       run.Title,
		Matrix:      facts.Matrix,
		Environment: facts.Environment,
		Tolerated:   facts.Tolerated,
		Reason:      cmp.Or(facts.Reason, r.reason(row)),
		Needs:       facts.Needs,
		Queued:      row.Created.Time,
		JobID:       row.ID,
		Attempts:    len(leases),
	}
	for _, l := range leases {
		job.History = append(job.History, report.Attempt{
			Runner:     l.RunnerName,
			Conclusion: l.Result.Conclusion,
			Fault:      l.Result.Fault,
			Started:    l.Started.Time,
			Ended:      l.Ended.Time,
			LogSize:    l.LogSize,
			Readings:   l.Readings,
		})
		if row.Status == store.InProgress || row.Status == store.Completed {
			job.Job = l.Result
			job.Log = fmt.Sprintf("baton logs %d --job %d", run.ID, row.ID)
			job.Started = l.Started.Time // by the server's clock, as the run's is
			if row.Status == store.InProgress && l.Ended.IsZero() && l.Result.Waiting != "" {
				job.Reason = "waiting: " + l.Result.Waiting
			}
		}
	}
	job.Conclusion = row.Conclusion
	job.Fault = row.Fault
	job.Ended = row.Completed.Time
	job.Steps = append([]result.Step{}, job.Steps...)
	job.Notices = slices.Concat(facts.Notices, job.Notices)
	if job.Fault != nil {
		job.Cause = &job.Fault.Cause
	}
	return job
}

func (r *reader) reason(row store.Job) string {
	switch row.Status {
	case store.Waiting:
		return fmt.Sprintf("waiting for approval to deploy to '%s'", row.Facts.Environment)
	case store.Delayed:
		return "waiting to be retried"
	case store.Queued:
		key, _ := json.Marshal(row.Demand) // plain data
		text := string(key)
		if r.reasons[text] == "" {
			fleet, err := r.fleet()
			reason, _ := row.Demand.Why(fleet)
			r.reasons[text] = "waiting for a runner: " + reason
			r.err = cmp.Or(r.err, err)
		}
		return r.reasons[text]
	default:
		return ""
	}
}

// planned describes a leg about which nothing has been decided.
func (r *reader) planned(run store.Run, planner *plan.Planner, place *plan.Place) report.Job {
	job := planner.Describe(place)
	job.Steps = []result.Step{}
	if run.Unapproved {
		job.Reason = fmt.Sprintf("waiting for approval, since it is from a fork; 'baton runs approve %d' gives it", run.ID)
	} else if place.Leg.Status == plan.Blocked {
		job.Reason = r.blocked(run.RepositoryID, place.Leg.Awaited())
	}
	return job
}

func (r *reader) blocked(repository int64, group string) string {
	reason := fmt.Sprintf("waiting for concurrency group '%s'", group)
	line, err := scheduler.Line(r.ctx, r.DB, repository, group)
	r.err = cmp.Or(r.err, err)
	if len(line) > 0 {
		reason += fmt.Sprintf(", which is held by run %d", line[0].Run)
	}
	return reason
}
