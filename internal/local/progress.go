package local

import (
	"baton/internal/base/notify"
	"baton/internal/engine/report"
	"baton/internal/source/git"
	"context"
	"strings"
	"time"
)

const (
	// progressInterval is the shortest time between two saves of a run's progress. A shorter run saves only its start.
	progressInterval = 200 * time.Millisecond
	// A run rests progressRestFactor times as long as its last save took, up to longestProgressPause.
	// That keeps the cost for a large run at about 2% of one core.
	progressRestFactor   = 50
	longestProgressPause = 2 * time.Second
	// changesPatience is how long a run whose jobs have ended waits for git to compare the working tree with the commit.
	changesPatience = 200 * time.Millisecond
)

// describe returns what is known of a run before its first job starts.
func (s *Selection) describe(number int) report.Report {
	first := s.Workflows[0]
	github := s.request.Event.Context(first.event, first.Workflow, number, 0)
	checkout := report.Checkout{
		Repository: github.Get("repository").String(),
		Ref:        github.Get("ref").String(),
		Changes:    report.UnknownChanges,
	}
	if branch := github.Get("head_ref").String(); branch != "" { // A pull request's own ref names no branch.
		checkout.Ref = "refs/heads/" + branch
	}
	if head := s.request.Event.Repository.Head; head.ID != git.NoCommit {
		checkout.Commit = head.ID
		checkout.Subject, _, _ = strings.Cut(head.Message, "\n")
	}

	described := report.Report{
		Version:  report.Version,
		Number:   number,
		Event:    s.request.Event.Name,
		Actor:    github.Get("actor").String(),
		Checkout: checkout,
		Started:  time.Now(),
		Jobs:     []report.Job{},
	}
	for _, candidate := range s.Triggered() {
		w := candidate.Workflow
		described.Workflows = append(described.Workflows, report.Workflow{Path: w.Location.Path, Name: w.Name})
	}
	return described
}

// compareTree starts to find out whether the working tree has uncommitted changes. No job waits for that.
func (r *Run) compareTree() {
	r.compared = make(chan struct{})
	go func() {
		defer close(r.compared)
		r.changes = r.selection.request.Event.Repository.UncommittedChanges(r.ctx, r.place.Home)
	}()
}

// awaitComparison gives compareTree a little more time. In a huge repository, git can take longer than the jobs did.
func (r *Run) awaitComparison() {
	select {
	case <-r.compared:
	case <-time.After(changesPatience):
	}
}

// soFar returns the run's report as it stands, without a conclusion or findings.
func (r *Run) soFar() *report.Report {
	current := r.described
	current.Jobs = r.Jobs()
	select {
	case <-r.compared:
		current.Checkout.Changes = r.changes
	default:
	}
	return &current
}

// recordProgress saves the run's progress until ctx ends.
// A failure to save costs only the view from other processes, and the next round tries again.
func (r *Run) recordProgress(ctx context.Context) {
	_ = r.place.SaveProgress(&r.described)
	pause := progressInterval
	for notify.Sleep(ctx, pause) {
		began := time.Now()
		_ = r.place.SaveProgress(r.soFar())
		pause = min(max(progressInterval, progressRestFactor*time.Since(began)), longestProgressPause)
	}
}
