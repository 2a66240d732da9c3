package scheduler

import (
	"baton/internal/base/clip"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"fmt"
	"slices"
)

const (
	// maxCommitMessage is what a run keeps of its commit's message. The run's row is read and written at every change.
	maxCommitMessage = 16 << 10
	// maxEventCopies bounds an event's size times the number of its runs, each of which stores it.
	maxEventCopies = 2 * plan.Budget
)

// withinLimits returns the starts with their long texts cut, and with a Mistake for each that is past a limit.
func withinLimits(starts []Start) []Start {
	starts = slices.Clone(starts)
	copies := 0
	for i := range starts {
		start := &starts[i]
		head := &start.Run.Head
		head.Message = clip.Text(head.Message, maxCommitMessage)
		head.AuthorName = clip.Text(head.AuthorName, plan.MaxName)
		head.AuthorEmail = clip.Text(head.AuthorEmail, plan.MaxName)
		start.Run.Actor = clip.Text(start.Run.Actor, plan.MaxName)
		if cutRefs(&start.Run) {
			start.Mistake = &result.Fault{
				Cause:   result.CauseConfig,
				Message: fmt.Sprintf("The name of a branch or a tag may have %d bytes", store.MaxRef),
				Advice:  "push it under a shorter name",
			}
		}
		if start.Mistake != nil {
			continue
		}

		copies += start.Github.Value().Size()
		if i > 0 && copies > maxEventCopies {
			start.Mistake = &result.Fault{
				Cause:   result.CauseConfig,
				Message: fmt.Sprintf("The event's payload would take over %d MiB in all of its runs", maxEventCopies>>20),
				Advice:  "send a smaller payload, or have fewer workflows listen for it",
			}
		}
	}
	return starts
}

// cutRefs shortens the refs of a run that no index could hold, and reports whether there were any.
func cutRefs(run *store.Run) bool {
	tooLong := len(run.Ref) > store.MaxRef
	run.Ref = clip.Text(run.Ref, store.MaxRef)
	if run.Pull == nil {
		return tooLong
	}
	pull := *run.Pull
	pull.Branch = clip.Text(pull.Branch, store.MaxRef)
	pull.Base = clip.Text(pull.Base, store.MaxRef)
	tooLong = tooLong || pull != *run.Pull
	run.Pull = &pull
	return tooLong
}
