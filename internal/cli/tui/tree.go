package tui

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// row is one line of the tree. Rows of low rank are dropped first when the screen is short.
type row struct {
	text string
	rank int
}

const (
	rankOldStep = iota
	rankQuietJob
	rankLastLine
	rankFailedJob
	rankCurrentStep
	rankRunningJob
	rankTitle
)

// tree lists jobs under their workflows. Steps show for a job in progress, which gets lastLine under them.
func (s Style) tree(jobs []report.Job, lastLine func(report.Job) string) []row {
	var rows []row
	for i, job := range jobs {
		if i == 0 || job.Workflow != jobs[i-1].Workflow {
			title := s.bold(logs.OneLine(job.Title))
			if job.Title != job.Workflow {
				title += "  " + s.faint(logs.OneLine(job.Workflow))
			}
			rows = append(rows, row{title, rankTitle})
		}
		running := isRunning(job)
		mark := s.mark(job.Conclusion)
		rank := rankQuietJob
		switch {
		case running:
			rank = rankRunningJob
		case job.Conclusion == result.Failure:
			rank = rankFailedJob
		case job.Conclusion == "":
			mark = s.faint("○")
			if job.Tries > 0 { // It waits to be retried, or has a runner and cannot begin yet.
				rank = rankFailedJob
			}
		}
		text := s.line("  "+mark, job.Name, elapsed(job.Started, job.Ended), usage(job), tries(job), remark(job))
		rows = append(rows, row{text, rank})
		if running {
			rows = append(rows, s.stepRows(job.Steps)...)
			if line := lastLine(job); line != "" {
				rows = append(rows, row{"        " + s.faint(line), rankLastLine})
			}
		}
	}
	return rows
}

// tries says which runner has a server's job. A local job has only this machine, so it says which try it is on.
func tries(job report.Job) string {
	if len(job.History) == 0 {
		return ""
	}
	last := job.History[len(job.History)-1]
	isLocal := last.Log != ""
	switch {
	case !isLocal && job.Reason == "":
		return "on " + last.Runner
	case isLocal && job.Conclusion == "" && last.Fault != nil:
		return fmt.Sprintf("try %d failed (%s)", len(job.History), last.Fault.Cause)
	case isLocal && len(job.History) > 1:
		return fmt.Sprintf("try %d", len(job.History))
	}
	return ""
}

// isRunning is false for a job that waits to be retried.
func isRunning(job report.Job) bool {
	return job.Conclusion == "" && job.Tries > 0 && job.Reason == ""
}

// usage sums up a finished job's steps, unless they used too little to be of interest.
func usage(job report.Job) string {
	const notableMemory = 64 << 20
	const longestStepName = 24
	var total result.Usage
	heaviest := ""
	for _, step := range job.Steps {
		if step.Usage.PeakMemory > total.PeakMemory {
			heaviest = step.Name
		}
		total = total.Then(step.Usage)
	}
	isNotable := total.PeakMemory >= notableMemory || total.CPUSeconds >= 1 || total.MemoryLimit > 0
	if job.Conclusion == "" || !isNotable {
		return ""
	}

	text := "peak " + bytesize.Format(total.PeakMemory)
	if total.PeakMemory == 0 {
		text = "too brief to sample its use"
	}
	if total.MemoryLimit > 0 {
		text += " of " + bytesize.Format(total.MemoryLimit)
	}
	if len(job.Steps) > 1 && heaviest != "" {
		text += fmt.Sprintf(" in '%s'", ansi.Truncate(logs.OneLine(heaviest), longestStepName, "…"))
	}
	return text + fmt.Sprintf(", %.1fs CPU, %s disk free", total.CPUSeconds, bytesize.Format(max(total.FreeDisk, 0)))
}

// stepRows shows the steps that are running, and the last few that have ended.
func (s Style) stepRows(steps []result.Step) []row {
	const recent = 5
	var rows []row
	for i, step := range steps {
		text := s.line("      "+s.mark(step.Conclusion), step.Name, elapsed(step.Started, step.Ended))
		switch {
		case step.Started.IsZero():
		case step.Conclusion == "":
			rows = append(rows, row{text, rankCurrentStep})
		case i >= len(steps)-recent:
			rows = append(rows, row{text, rankOldStep})
		}
	}
	return rows
}

// line writes a mark, a name and the notes that are not empty. On a narrow screen, the name gives way.
func (s Style) line(mark, name string, notes ...string) string {
	const shortestName = 20
	after := ""
	for _, note := range notes {
		if note != "" {
			after += "  " + s.faint(logs.OneLine(note))
		}
	}
	name = logs.OneLine(name)
	if s.width > 0 {
		name = ansi.Truncate(name, max(s.width-ansi.StringWidth(mark+" "+after), shortestName), "…")
	}
	return mark + " " + name + after
}

// fit drops the least telling rows, from the top, until the rest fit in height lines.
func fit(rows []row, height int) []row {
	excess := len(rows) - height
	if excess <= 0 {
		return rows
	}
	excess++ // One more goes, to make room for the line that says so.
	hidden := excess
	for rank := rankOldStep; rank <= rankTitle; rank++ {
		rows = slices.DeleteFunc(rows, func(r row) bool {
			if r.rank != rank || excess == 0 {
				return false
			}
			excess--
			return true
		})
	}
	return append(rows, row{text: fmt.Sprintf("  and %d more lines", hidden)})
}

// tally counts jobs by how they stand.
func tally(jobs []report.Job) string {
	counts := map[string]int{}
	for _, job := range jobs {
		counts[standing(job)]++
	}
	var parts []string
	order := []string{"running", "waiting", "failed", "timed out", "cancelled", "succeeded", "tolerated", "skipped"}
	for _, state := range order {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(parts, ", ")
}

// standing returns the word under which the tally counts a job.
func standing(job report.Job) string {
	switch {
	case job.Tolerated:
		return "tolerated"
	case job.Fault != nil && job.Fault.Cause == result.CauseTimeout:
		return "timed out"
	case isRunning(job):
		return "running"
	case job.Conclusion == result.Success:
		return "succeeded"
	case job.Conclusion == result.Failure:
		return "failed"
	case job.Conclusion == result.Cancelled:
		return "cancelled"
	case job.Conclusion == result.Skipped:
		return "skipped"
	}
	return "waiting"
}
