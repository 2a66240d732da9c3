// Package runstore answers for the runs in BATON_HOME the questions that a server answers for its own, in the same shapes.
// `baton runs --local`, `baton logs --local`, `baton flaky --local` and `baton ui` read through it.
package runstore

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/local/history"
	"baton/internal/server/runs/query"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
)

// Store reads the runs under one home. It opens no database, and needs no closing.
type Store struct{ Home string }

// Filter chooses runs. A field that is left empty lets all through.
type Filter struct {
	// Repository is OWNER/NAME, in any case.
	Repository string
	// Workflow is the path, the file name or the name of one of the run's workflows.
	Workflow string
	// Branch is the name of a branch or a tag.
	Branch string
	Event  string
	// Status is a status or a conclusion.
	Status string
	// Limit is the most runs to return.
	Limit int
}

// Run returns one run as it stands.
func (s Store) Run(id int64) (query.Run, error) {
	stored, err := history.Read(s.Home, int(id))
	if errors.Is(err, history.ErrNotKept) {
		const message = "there is no local run %d; 'baton runs list --local' shows those that are kept"
		return query.Run{}, usererr.NotFound.Errorf(message, id)
	}
	if err != nil {
		return query.Run{}, fmt.Errorf("read run %d: %w", id, err)
	}
	return s.describe(stored), nil
}

// List returns the runs that a filter lets through, the newest first.
func (s Store) List(filter Filter) []query.Run {
	var runs []query.Run
	for stored := range s.kept() {
		run := s.describe(stored)
		if !filter.matches(run, workflowsOf(stored)) {
			continue
		}
		runs = append(runs, run)
		if len(runs) == filter.Limit {
			break
		}
	}
	return runs
}

// kept yields the runs, the newest first. It passes over a run that is just being made or removed, or is damaged.
func (s Store) kept() iter.Seq[report.Report] {
	return func(yield func(report.Report) bool) {
		for _, number := range history.Numbers(s.Home) {
			stored, err := history.Read(s.Home, number)
			if err == nil && !yield(stored) {
				return
			}
		}
	}
}

func (f Filter) matches(run query.Run, workflows []report.Workflow) bool {
	isWanted := func(w report.Workflow) bool {
		return f.Workflow == w.Path || f.Workflow == path.Base(w.Path) || strings.EqualFold(f.Workflow, w.Name)
	}
	switch {
	case f.Repository != "" && !strings.EqualFold(f.Repository, run.Repository):
		return false
	case f.Workflow != "" && !slices.ContainsFunc(workflows, isWanted):
		return false
	case f.Branch != "" && f.Branch != run.Branch():
		return false
	case f.Event != "" && f.Event != run.Event:
		return false
	}
	return f.Status == "" || f.Status == string(run.Status) || f.Status == string(run.Conclusion)
}
