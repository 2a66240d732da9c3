package query

import (
	"baton/internal/base/clip"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"slices"
)

// This file says what each kind of viewer keeps of many jobs' results.

// What one outline keeps of all its jobs together, in bytes of JSON. Each budget goes to the jobs in the order of the files.
const (
	// wholeBudget is for results with all their steps.
	wholeBudget = 4 << 20
	// remarksBudget is for the annotations and notices of the other results.
	remarksBudget = 4 << 20
	// faultsBudget is for faults with their evidence and their failed tests.
	faultsBudget = 2 << 20
	// briefText bounds each text of a fault that is beyond the budget.
	briefText = 300
)

// listBudget is what one page of a list of jobs keeps of their steps, in bytes.
const listBudget = 8 << 20

// glanceSteps is how many of a running job's last steps a follower gets.
const glanceSteps = 20

// everything keeps whole results.
func everything() store.Trim {
	return store.Trim{Result: func(_ int64, outcome result.Job, _ int) result.Job { return outcome }}
}

// noResults reads no result, and keeps of a fault only its cause and its message.
func noResults() store.Trim {
	return store.Trim{Fault: func(_ int64, fault *result.Fault, _ int) *result.Fault { return briefly(fault) }}
}

// onlySteps keeps the names, the conclusions and the times of steps.
func onlySteps() store.Trim {
	trim := noResults()
	trim.Result = func(_ int64, outcome result.Job, _ int) result.Job {
		return result.Job{Steps: bareSteps(outcome.Steps)}
	}
	return trim
}

// listedSteps is onlySteps for one page of a list. A job whose steps do not fit in the page's budget has none.
func listedSteps() store.Trim {
	budget := listBudget
	trim := noResults()
	trim.Result = func(_ int64, outcome result.Job, _ int) result.Job {
		if !spend(&budget, sizeOfRemarks(result.Job{}, outcome.Steps)) {
			return result.Job{}
		}
		return result.Job{Steps: bareSteps(outcome.Steps)}
	}
	return trim
}

// glance keeps what the live tree shows.
func glance() store.Trim {
	trim := noResults()
	trim.Result = func(_ int64, outcome result.Job, _ int) result.Job {
		kept := verdictOf(outcome)
		if outcome.Conclusion == "" {
			kept.Steps = bareSteps(outcome.Steps[max(len(outcome.Steps)-glanceSteps, 0):])
		}
		return kept
	}
	return trim
}

func briefly(fault *result.Fault) *result.Fault { return fault.Clipped(0, briefText) }

// verdictOf returns the least that says how a try stands.
func verdictOf(outcome result.Job) result.Job {
	return result.Job{
		Conclusion: outcome.Conclusion,
		Fault:      briefly(outcome.Fault),
		Refused:    outcome.Refused,
		Waiting:    clip.Text(outcome.Waiting, briefText),
	}
}

// bareSteps returns a copy of some steps without their samples and summaries.
func bareSteps(steps []result.Step) []result.Step {
	bare := slices.Clone(steps)
	for i := range bare {
		bare[i].Samples = nil
		bare[i].Summary = ""
	}
	return bare
}

// allowance hands out the budgets of one outline.
type allowance struct {
	whole, remarks, faults int
	// stored has the size of all that was read, by the id of a job for its fault, and by its OriginID for its results.
	stored map[int64]int
	// trimmed has the same ids, for those of which something was left out.
	trimmed map[int64]bool
}

func newAllowance() *allowance {
	return &allowance{
		whole:   wholeBudget,
		remarks: remarksBudget,
		faults:  faultsBudget,
		stored:  map[int64]int{},
		trimmed: map[int64]bool{},
	}
}

// spent returns how much of the budgets has been handed out.
func (a *allowance) spent() int {
	return wholeBudget + remarksBudget + faultsBudget - a.whole - a.remarks - a.faults
}

// spend takes a size from a budget, and reports false if it does not fit.
func spend(budget *int, size int) bool {
	if size > *budget {
		return false
	}
	*budget -= size
	return true
}

func (a *allowance) trim() store.Trim { return store.Trim{Fault: a.keepFault, Result: a.keepResult} }

func (a *allowance) keepFault(jobID int64, fault *result.Fault, size int) *result.Fault {
	a.stored[jobID] += size
	if spend(&a.faults, size) {
		return fault
	}
	a.trimmed[jobID] = true
	return briefly(fault)
}

func (a *allowance) keepResult(originID int64, outcome result.Job, size int) result.Job {
	a.stored[originID] += size
	if spend(&a.whole, size) {
		return outcome
	}
	a.trimmed[originID] = true

	kept := verdictOf(outcome)
	// Only a step that did not pass says anything of an annotation.
	passed := func(step result.Step) bool { return step.Outcome != result.Failure && step.Outcome != result.Cancelled }
	steps := bareSteps(slices.DeleteFunc(outcome.Steps, passed))
	if spend(&a.remarks, sizeOfRemarks(outcome, steps)) {
		kept.Steps = steps
		kept.Annotations = outcome.Annotations
		kept.Notices = outcome.Notices
		kept.OldNodeActions = outcome.OldNodeActions
	}
	return kept
}

func sizeOfRemarks(outcome result.Job, steps []result.Step) int {
	const perEntry = 150
	size := 0
	for _, step := range steps {
		size += perEntry + len(step.Name)
	}
	for _, a := range outcome.Annotations {
		size += perEntry + len(a.Message) + len(a.Title) + len(a.File)
	}
	for _, text := range slices.Concat(outcome.Notices, outcome.OldNodeActions) {
		size += perEntry + len(text)
	}
	return size
}
