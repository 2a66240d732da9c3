package workflow

import (
	"baton/internal/base/suggest"
	"baton/internal/workflow/schema"
	"fmt"
	"slices"
	"strings"
)

// A hint shows a cycle whole up to maxShownCycle ids. Of a longer one it shows the first shownOfLongCycle.
const (
	maxShownCycle    = 12
	shownOfLongCycle = 10
)

// order sorts the jobs by their needs, and reports those that can never start.
func (w *Workflow) order(problems *schema.Problems) {
	// For each job, unmet counts its needs that are not yet in the order.
	unmet := make([]int, len(w.Jobs))
	for i, job := range w.Jobs {
		for _, need := range job.Needs {
			if j := w.JobIndex(need.Text()); j >= 0 {
				unmet[i]++
				w.Jobs[j].NeededBy = append(w.Jobs[j].NeededBy, i)
			}
		}
		if unmet[i] == 0 {
			w.Order = append(w.Order, i)
		}
	}
	if len(w.Order) == 0 {
		problems.Add(schema.Problem{
			Pos:     w.Root.Get("jobs").Pos,
			Message: "The workflow must contain at least one job with no dependencies.",
			Hint:    w.cycleHint(0, unmet),
		})
		return
	}

	for next := 0; next < len(w.Order); next++ {
		for _, i := range w.Jobs[w.Order[next]].NeededBy {
			unmet[i]--
			if unmet[i] == 0 {
				w.Order = append(w.Order, i)
			}
		}
	}
	w.checkNeeds(unmet, problems)
}

// checkNeeds reports each need that names no job, or a job that a cycle kept out of the order.
func (w *Workflow) checkNeeds(unmet []int, problems *schema.Problems) {
	var ids []string
	for _, job := range w.Jobs {
		ids = append(ids, job.ID)
	}

	for i, job := range w.Jobs {
		for _, need := range job.Needs {
			if problems.Full() {
				return
			}
			name := need.Text()
			switch j := w.JobIndex(name); {
			case j < 0:
				problems.Add(schema.Problem{
					Pos:     need.Pos,
					Message: fmt.Sprintf("Job '%s' depends on unknown job '%s'.", job.ID, name),
					Hint:    suggest.Hint(name, ids),
				})
			case unmet[j] > 0:
				const format = "Job '%s' depends on job '%s' which creates a cycle in the dependency graph."
				problems.Add(schema.Problem{
					Pos:     need.Pos,
					Message: fmt.Sprintf(format, job.ID, name),
					Hint:    w.cycleHint(i, unmet),
				})
			}
		}
	}
}

// cycleHint follows unmet needs from job i until a job repeats, and names the cycle that it found.
func (w *Workflow) cycleHint(i int, unmet []int) string {
	if len(w.Jobs) == 0 {
		return ""
	}
	var path []string
	visited := map[int]int{}
	for {
		path = append(path, w.Jobs[i].ID)
		if start, again := visited[i]; again {
			cycle := path[start:]
			if len(cycle) > maxShownCycle {
				cycle = slices.Concat(cycle[:shownOfLongCycle], []string{"..."}, cycle[:1])
			}
			return "remove one of the needs in the cycle " + strings.Join(cycle, " -> ")
		}
		visited[i] = len(path) - 1

		for _, need := range w.Jobs[i].Needs {
			if j := w.JobIndex(need.Text()); j >= 0 && unmet[j] > 0 {
				i = j
				break
			}
		}
	}
}
