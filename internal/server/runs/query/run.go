package query

import (
	"baton/internal/engine/report"
	"baton/internal/server/runs/store"
)

// Run is one attempt of a run, with its jobs and findings. Its JSON is stable.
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
