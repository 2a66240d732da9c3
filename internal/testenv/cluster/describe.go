//go:build unix

package cluster

import (
	"baton/internal/server/runs/query"
	"fmt"
)

// RunPath returns the path of the page of one of the repository's runs.
func (r *Repository) RunPath(id int64) string {
	return fmt.Sprintf("/%s/actions/runs/%d", r.FullName, id)
}

// Outcomes lists a run's jobs as "name conclusion".
func Outcomes(run query.Run) []string {
	var lines []string
	for _, job := range run.Jobs {
		lines = append(lines, job.Name+" "+string(job.Conclusion))
	}
	return lines
}

// Changes returns what a run's first finding says has changed since the last pass.
func Changes(run query.Run) string {
	if len(run.Findings) == 0 {
		return "no finding"
	}
	return fmt.Sprint(run.Findings[0].Changes)
}
