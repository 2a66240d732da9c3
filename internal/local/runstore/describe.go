package runstore

import (
	"baton/internal/engine/report"
	"baton/internal/local"
	"baton/internal/local/history"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// describe gives a report the shape of a server's run. The report of an older Baton leaves the repository,
// the branch, the commit and the actor empty.
func (s Store) describe(stored report.Report) query.Run {
	row := store.Run{
		ID:              int64(stored.Number),
		Number:          int64(stored.Number),
		Repository:      stored.Checkout.Repository,
		Event:           stored.Event,
		Ref:             stored.Checkout.Ref,
		Head:            git.Commit{ID: stored.Checkout.Commit, Message: stored.Checkout.Subject},
		Actor:           stored.Actor,
		TriggeringActor: stored.Actor,
		Attempt:         1,
		Title:           titleOf(stored),
		Status:          store.InProgress,
		Conclusion:      stored.Conclusion,
		Created:         database.At(stored.Started),
		Started:         database.At(stored.Started),
		Updated:         database.At(cmp.Or(stored.Ended, stored.Started)),
	}
	if stored.Conclusion != "" {
		row.Status = store.Completed
	}
	if workflows := workflowsOf(stored); len(workflows) == 1 {
		row.Name = workflows[0].Name
		row.Path = workflows[0].Path
	}

	run := query.Run{
		Run:      row,
		Reviews:  []store.Review{},
		Findings: append([]report.Finding{}, stored.Findings...),
		Notices:  append([]report.Notice{}, stored.Notices...),
		Jobs:     s.describeJobs(stored),
	}
	if changes := stored.Checkout.Changes; changes != "" && changes != report.UnknownChanges {
		run.Notices = append(run.Notices, report.Notice{Summary: "The working tree had uncommitted changes.", Jobs: []string{}})
	}
	return run
}

// workflowsOf returns the workflows that a run started. For an older Baton's report, their titles stand in for their names.
func workflowsOf(stored report.Report) []report.Workflow {
	if len(stored.Workflows) > 0 {
		return stored.Workflows
	}
	var workflows []report.Workflow
	for _, job := range stored.Jobs {
		workflows = append(workflows, report.Workflow{Path: job.Workflow, Name: job.Title})
	}
	return slices.Compact(workflows)
}

// titleOf joins the titles of a run's workflows, since a local run covers all those that its event started.
func titleOf(stored report.Report) string {
	var titles []string
	for _, job := range stored.Jobs {
		if job.Title != history.UnknownTitle {
			titles = append(titles, job.Title)
		}
	}
	if len(titles) == 0 {
		for _, w := range stored.Workflows {
			titles = append(titles, w.Name)
		}
	}
	return cmp.Or(strings.Join(slices.Compact(titles), ", "), stored.Event, history.UnknownTitle)
}

// describeJobs gives each job its tries and its id, as a server does.
// A job that has had a try takes the number of its log, which stays the same while the run goes on.
// The others get the numbers after those once the run has ended.
func (s Store) describeJobs(stored report.Report) []report.Job {
	jobs := append([]report.Job{}, stored.Jobs...)
	var lastID int64
	for i := range jobs {
		job := &jobs[i]
		job.History = triesOf(*job)
		for k := range job.History {
			try := &job.History[k]
			// The home may have been moved since the run recorded the path.
			try.Log = filepath.Join(history.Dir(s.Home, stored.Number), filepath.Base(try.Log))
			if info, err := os.Stat(try.Log); err == nil { // A try has no file until its first line.
				try.LogSize = info.Size()
			}
			job.JobID = history.JobNumber(try.Log)
		}
		lastID = max(lastID, job.JobID)
	}

	for i := range jobs {
		if jobs[i].JobID == 0 && stored.Conclusion != "" {
			lastID++
			jobs[i].JobID = lastID
		}
	}
	return jobs
}

// triesOf returns all of a job's tries. A report lists them only for a job that was retried.
func triesOf(job report.Job) []report.Try {
	if len(job.History) > 0 || job.Log == "" {
		return slices.Clone(job.History)
	}
	return []report.Try{{
		Runner:     local.RunnerName(),
		Conclusion: job.Conclusion,
		Fault:      job.Fault,
		Started:    job.Started,
		Ended:      job.Ended,
		Log:        job.Log,
	}}
}
