package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"maps"
	"slices"
)

// Outcome is how one try of a job ended. Lists of them are in the order of their runs, and then of time.
type Outcome struct {
	Run      int64
	Workflow string
	Job      string
	Ref      string
	Commit   string
	Runner   string
	// Cause is empty for a success.
	Cause result.Cause
	// Inferred says that a text in the log named the cause.
	Inferred bool
	Tests    []string
	// AfterFailure says that a job which it needs had failed or was cancelled.
	AfterFailure bool
}

// jobKey identifies a job across runs.
type jobKey struct{ workflow, job string }

// commitKey identifies a job on one commit.
type commitKey struct {
	job    jobKey
	commit string
}

func (o Outcome) jobKey() jobKey { return jobKey{workflow: o.Workflow, job: o.Job} }

func (o Outcome) commitKey() commitKey { return commitKey{job: o.jobKey(), commit: o.Commit} }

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
	// Commits counts the commits on which it has both passed and failed.
	Commits    int    `json:"commits"`
	LastCommit string `json:"last_commit"`
	// LastRun is the last run in which it failed on such a commit.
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

// Unstable finds what fails by chance, or by where it runs. The most frequent flakes come first.
func Unstable(outcomes []Outcome) Instability {
	return Instability{Flaky: flaky(outcomes), Runners: suspects(outcomes)}
}

func flaky(outcomes []Outcome) []Flaky {
	passed := map[commitKey]bool{}
	for _, o := range outcomes {
		if o.Cause == "" {
			passed[o.commitKey()] = true
		}
	}

	found := map[Flaky]Flaky{}
	counted := map[Flaky]bool{}
	for _, o := range outcomes {
		if !o.mayBeChance() || !passed[o.commitKey()] {
			continue
		}
		if len(o.Tests) == 0 {
			o.Tests = []string{""} // The empty name stands for the job as a whole.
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

	list := slices.AppendSeq([]Flaky{}, maps.Values(found))
	slices.SortFunc(list, func(a, b Flaky) int {
		return cmp.Or(b.Commits-a.Commits, cmp.Compare(b.LastRun, a.LastRun), cmp.Compare(a.Job+a.Test, b.Job+b.Test))
	})
	return list
}

// tally counts the tries of a job, and those of them that failed.
type tally struct{ failed, tries int }

func (t tally) plus(o Outcome) tally {
	t.tries++
	if o.Cause != "" {
		t.failed++
	}
	return t
}

// suspects compares each runner with the others, on the jobs that they have in common.
func suspects(outcomes []Outcome) []Suspect {
	byJob := map[jobKey]tally{}
	byRunner := map[string]map[jobKey]tally{}
	for _, o := range outcomes {
		if o.Cause == result.CauseCancelled || o.mayFollow() {
			continue
		}
		if byRunner[o.Runner] == nil {
			byRunner[o.Runner] = map[jobKey]tally{}
		}
		job := o.jobKey()
		byJob[job] = byJob[job].plus(o)
		byRunner[o.Runner][job] = byRunner[o.Runner][job].plus(o)
	}

	found := []Suspect{}
	for _, runner := range slices.Sorted(maps.Keys(byRunner)) {
		s := Suspect{Runner: runner}
		for job, here := range byRunner[runner] {
			if all := byJob[job]; all.tries > here.tries {
				s.Failed += here.failed
				s.Tries += here.tries
				s.FailedElsewhere += all.failed - here.failed
				s.TriesElsewhere += all.tries - here.tries
			}
		}
		if s.standsOut() {
			found = append(found, s)
		}
	}
	return found
}

// standsOut reports whether a runner has failed often, in most of its tries, and at a much higher rate than the others.
func (s Suspect) standsOut() bool {
	const (
		minFailures       = 3
		minTriesElsewhere = 2
		timesAsOften      = 4
	)
	hasEnoughTries := s.Failed >= minFailures && s.TriesElsewhere >= minTriesElsewhere
	failsMostly := 2*s.Failed > s.Tries
	failsMoreOften := s.Failed*s.TriesElsewhere >= timesAsOften*s.FailedElsewhere*s.Tries
	return hasEnoughTries && failsMostly && failsMoreOften
}

// Recall says what the outcomes of a workflow's runs, this one's included, add to a finding of the run.
func Recall(finding report.Finding, run int64, outcomes []Outcome) report.History {
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool {
		return !slices.Contains(finding.Jobs, o.Job)
	})
	var now Outcome
	for _, o := range outcomes {
		if o.Run == run && o.Job == finding.Jobs[0] && o.Cause != "" {
			now = o
		}
	}

	var history report.History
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
	if passedToo {
		history.Flaky = now.mayBeChance()
	} else {
		history.LastPassed, history.FirstFailed = whereItBroke(now, outcomes)
	}
	return history
}

// whereItBroke goes back through the earlier runs of a failed job on its branch, up to its last pass.
// Both commits are empty if there is no such pass.
func whereItBroke(now Outcome, outcomes []Outcome) (lastPassed, firstFailed string) {
	firstFailed = now.Commit
	for _, o := range slices.Backward(outcomes) {
		if o.Run >= now.Run || o.Job != now.Job || o.Ref != now.Ref {
			continue
		}
		if o.ownFailure() {
			firstFailed = o.Commit
		} else if o.Cause == "" && o.Commit != firstFailed {
			return o.Commit, firstFailed
		}
	}
	return "", ""
}
