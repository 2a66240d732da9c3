package runstore

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Flaky finds the jobs and tests of a repository that have both passed and failed on one working tree since a moment.
func (s Store) Flaky(repository string, since time.Time) diagnose.Instability {
	var outcomes []diagnose.Outcome
	for _, stored := range slices.Backward(slices.Collect(s.kept())) {
		isRecent := stored.Ended.IsZero() || !stored.Ended.Before(since)
		if isRecent && strings.EqualFold(stored.Checkout.Repository, repository) {
			outcomes = append(outcomes, outcomesOf(stored)...)
		}
	}
	return diagnose.Unstable(outcomes)
}

// outcomesOf returns how each try of a run has ended. They name no runner, since there is only this machine.
func outcomesOf(stored report.Report) []diagnose.Outcome {
	byWorkflow := map[string][]report.Job{}
	for _, job := range stored.Jobs {
		byWorkflow[job.Workflow] = append(byWorkflow[job.Workflow], job)
	}

	var outcomes []diagnose.Outcome
	for _, job := range stored.Jobs {
		for _, try := range triesOf(job) {
			if try.Conclusion == "" {
				continue
			}
			outcome := diagnose.Outcome{
				Run:      int64(stored.Number),
				Workflow: job.Workflow,
				Job:      job.Name,
				Ref:      stored.Checkout.Ref,
				Commit:   treeOf(stored),
			}
			if fault := try.Fault; fault != nil {
				outcome.Cause = fault.Cause
				outcome.Inferred = fault.Signature != ""
				outcome.AfterFailure = diagnose.RanAfterFailure(byWorkflow[job.Workflow], job)
				for _, test := range fault.Tests {
					outcome.Tests = append(outcome.Tests, test.Name)
				}
			}
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes
}

// treeOf names the code that a run ran. Two runs share a name only if their working trees are known to be the same.
func treeOf(stored report.Report) string {
	switch checkout := stored.Checkout; checkout.Changes {
	case "":
		return checkout.Commit
	case report.UnknownChanges:
		return fmt.Sprintf("%s+run-%d", checkout.Commit, stored.Number)
	default:
		return checkout.Commit + "+" + checkout.Changes
	}
}
