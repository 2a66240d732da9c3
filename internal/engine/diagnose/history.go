package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"maps"
	"slices"
)

// Outcome is how one try at a job ended. Lists of them are in the order of their runs, and then of time.
type Outcome struct {
	Run                                int64
	Workflow, Job, Ref, Commit, Runner string
	// Cause is empty for a success. Inferred says that text named it.
	Cause    result.Cause
	Inferred bool
	Tests    []string
	// AfterFailure says that a job which it needs had failed or was cancelled.
	AfterFailure bool
}

// mayFollow reports whether the failure may only be that of a job which it needs.
func (o Outcome) mayFollow() bool {
	return o.AfterFailure && o.Cause == result.CauseCode && len(o.Tests) == 0
}

// mayBeChance reports whether a pass on the same commit would show the job to be flaky.
// It does not if the job was given something else then: a need that passed, or a secret that was missing.
func (o Outcome) mayBeChance() bool {
	return o.ownFailure() && !o.mayFollow() && o.Cause != result.CauseConfig
}

// ownFailure reports whether the job failed in a way that may be its own doing.
func (o Outcome) ownFailure() bool {
	return o.Inferred || o.Cause == result.CauseCode || o.Cause == result.CauseTimeout || o.Cause == result.CauseOutOfMemory
}

// Flaky is a job, or one of its tests, that has both passed and failed on one commit. Its JSON is stable.
type Flaky struct {
	Workflow string `json:"workflow"`
	Job      string `json:"job"`
	Test     string `json:"test,omitempty"`
	// Commits counts those on which it did both.
	Commits    int    `json:"commits"`
	LastCommit string `json:"last_commit"`
	// LastRun is the last in which it failed there.
	LastRun int64 `json:"last_run"`
}

// Suspect is a runner on which jobs fail that pass on others. Its JSON is stable.
type Suspect struct {
	Runner string `json:"runner"`
	Failed int    `json:"failed"`
	Tries  int    `json:"tries"`
	// These count the same jobs on the other runners.
	FailedElsewhere int `json:"failed_elsewhere"`
	TriesElsewhere  int `json:"tries_elsewhere"`
}

// Instability is what `baton flaky` lists. Its JSON is stable.
type Instability struct {
	Flaky   []Flaky   `json:"flaky"`
	Runners []Suspect `json:"runners"`
}

// Unstable finds what fails by chance, or by where it runs; the most frequent first.
func Unstable(outcomes []Outcome) Instability {
	return Instability{flaky(outcomes), suspects(outcomes)}
}

func flaky(outcomes []Outcome) []Flaky {
	passed := map[[3]string]bool{}
	for _, o := range outcomes {
		if o.Cause == "" {
			passed[[3]string{o.Workflow, o.Job, o.Commit}] = true
		}
	}
	found := map[Flaky]Flaky{}
	counted := map[Flaky]bool{}
	for _, o := range outcomes {
		if !o.mayBeChance() || !passed[[3]string{o.Workflow, o.Job, o.Commit}] {
			continue
		}
		if len(o.Tests) == 0 {
			o.Tests = []string{""} // the job as a whole
		}
		for _, test := range o.Tests {
			key := Flaky{Workflow: o.Workflow, Job: o.Job, Test: Redact(test)}
			entry := cmp.Or(found[key], key)
			onCommit := key
			onCommit.LastCommit = o.Commit
			if !counted[onCommit] {
				counted[onCommit] = true
				entry.Commits++
			}
			entry.LastCommit = o.Commit
			entry.LastRun = o.Run
			found[key] = entry
		}
	}
	return append([]Flaky{}, slices.SortedFunc(maps.Values(found), func(a, b Flaky) int {
		return cmp.Or(b.Commits-a.Commits, cmp.Compare(b.LastRun, a.LastRun), cmp.Compare(a.Job+a.Test, b.Job+b.Test))
	})...)
}

// suspects needs a runner to have failed three times and in most of its tries, and four times as often as the others did on the same jobs.
func suspects(outcomes []Outcome) []Suspect {
	type tally struct{ failed, tries int }
	byJob := map[[2]string]tally{}
	byRunner := map[string]map[[2]string]tally{}
	for _, o := range outcomes {
		if o.Cause == result.CauseCancelled || o.mayFollow() {
			continue
		}
		if byRunner[o.Runner] == nil {
			byRunner[o.Runner] = map[[2]string]tally{}
		}
		for _, counts := range []map[[2]string]tally{byJob, byRunner[o.Runner]} {
			t := counts[[2]string{o.Workflow, o.Job}]
			t.tries++
			if o.Cause != "" {
				t.failed++
			}
			counts[[2]string{o.Workflow, o.Job}] = t
		}
	}
	found := []Suspect{}
	for _, runner := range slices.Sorted(maps.Keys(byRunner)) {
		s := Suspect{Runner: runner}
		for job, here := range byRunner[runner] {
			if all := byJob[job]; all.tries > here.tries {
				s = Suspect{runner, s.Failed + here.failed, s.Tries + here.tries, s.FailedElsewhere + all.failed - here.failed, s.TriesElsewhere + all.tries - here.tries}
			}
		}
		if s.Failed >= 3 && 2*s.Failed > s.Tries && s.TriesElsewhere >= 2 && s.Failed*s.TriesElsewhere >= 4*s.FailedElsewhere*s.Tries {
			found = append(found, s)
		}
	}
	return found
}

// Recall says what the outcomes of a workflow's runs, this one's included, add to a finding of the run.
func Recall(finding report.Finding, run int64, outcomes []Outcome) (history report.History) {
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool {
		return !slices.Contains(finding.Jobs, o.Job)
	})
	var now Outcome
	for _, o := range outcomes {
		if o.Run == run && o.Job == finding.Jobs[0] && o.Cause != "" {
			now = o
		}
	}
	if now.Cause == "" || finding.Cause == result.CauseCancelled {
		return history
	}
	if slices.ContainsFunc(suspects(outcomes), func(s Suspect) bool { return s.Runner == now.Runner }) {
		history.Runner = now.Runner
	}
	if !now.ownFailure() {
		return history
	}
	passedToo := slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Cause == "" && o.Commit == now.Commit })
	history.Flaky = passedToo && now.mayBeChance()
	first := now.Commit
	for _, o := range slices.Backward(outcomes) {
		switch {
		case passedToo || o.Run >= run || o.Job != now.Job || o.Ref != now.Ref:
		case o.ownFailure():
			first = o.Commit
		case o.Cause == "" && o.Commit != first:
			history.LastPassed = o.Commit
			history.FirstFailed = first
			return history
		}
	}
	return history
}
