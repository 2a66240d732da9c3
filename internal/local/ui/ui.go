// Package ui is `baton ui`. It gives the runs in BATON_HOME, their logs and their artifacts to the server's pages.
package ui

import (
	"baton/internal/engine/report"
	"baton/internal/local/runstore"
	"baton/internal/server/runs/query"
	"baton/internal/server/web"
	"net/http"
	"path"
	"slices"
)

// Handler returns the pages of the runs under a home. They show nothing to a browser until it has had the key in an address.
func Handler(home, key string) http.Handler {
	return web.LocalHandler(&machine{store: runstore.Store{Home: home}}, key)
}

// machine implements web.LocalRuns.
type machine struct {
	store runstore.Store
	lines lineIndex
}

func (m *machine) List(repository string) []query.Run {
	return m.store.List(runstore.Filter{Repository: repository})
}

func (m *machine) Run(id int64) (query.Run, error) {
	run, err := m.store.Run(id)
	if err != nil {
		return query.Run{}, err
	}
	groupByWorkflow(run.Jobs)
	return run, nil
}

// groupByWorkflow puts each workflow of a run that has several in a box of the job graph.
// The graph draws a box for each part of a key, as it does for a called workflow.
func groupByWorkflow(jobs []report.Job) {
	if !slices.ContainsFunc(jobs, func(job report.Job) bool { return job.Workflow != jobs[0].Workflow }) {
		return
	}
	for i := range jobs {
		job := &jobs[i]
		prefix := path.Base(job.Workflow) + "/"
		job.Key = prefix + job.Key
		for k := range job.Needs {
			job.Needs[k] = prefix + job.Needs[k]
		}
	}
}
