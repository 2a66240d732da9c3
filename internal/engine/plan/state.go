// Package plan decides what a run does next. It does no I/O: given a workflow
// and a run's recorded state, Advance returns the next decisions.
package plan

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"slices"
)

// The formats of a stored Run.
const (
	wholeFormat = 1
	// headFormat leaves the jobs and legs to Parts.
	headFormat = 2
)

// Run is all the state of one run. It is plain data, holds no secret, and survives JSON.
type Run struct {
	Version int `json:"version"`
	// Title is the evaluated run-name, or the workflow's name.
	Title     string       `json:"title"`
	Github    *expr.Object `json:"github"`
	Vars      *expr.Object `json:"vars"`
	Selection Selection    `json:"selection"`
	// Root stands for the run itself, as if something had called the workflow.
	Root *Leg `json:"root"`
}

// Clone returns a copy that can be resumed, reopened and given another github context without changing r.
func (r *Run) Clone() *Run {
	clone := *r
	clone.Github = r.Github.Clone()
	clone.Root = r.Root.clone()
	return &clone
}

func (l *Leg) clone() *Leg {
	leg := *l
	leg.Jobs = slices.Clone(l.Jobs)
	for i, original := range leg.Jobs {
		job := *original
		job.Legs = slices.Clone(job.Legs)
		for j, inner := range job.Legs {
			job.Legs[j] = inner.clone()
		}
		leg.Jobs[i] = &job
	}
	return &leg
}

// Selection narrows a run to part of its workflow.
type Selection struct {
	// Jobs run with all that they need. None means every job.
	Jobs []string `json:"jobs,omitempty"`
	// Matrix keeps, of the legs that have a key, those with one of its values.
	Matrix map[string][]string `json:"matrix,omitempty"`
}

// Job is one job of one instance of a workflow.
type Job struct {
	ID string `json:"id"`
	// Legs is empty until the job's needs have ended. A job without a matrix has one.
	Legs []*Leg `json:"legs,omitempty"`
	// Result is empty until every leg has ended.
	Result      result.Conclusion `json:"result,omitempty"`
	Outputs     expr.Value        `json:"outputs,omitzero"`
	Ancestors   Ancestry          `json:"ancestors,omitzero"`
	FailFast    bool              `json:"fail_fast,omitempty"`
	MaxParallel int               `json:"max_parallel,omitempty"`
	// Reconsidered records that `if` was evaluated again after a cancellation.
	Reconsidered bool `json:"reconsidered,omitempty"`
	// Unselected jobs are left out of the run.
	Unselected bool `json:"unselected,omitempty"`

	// settled says that nothing has happened to the job, or within it, since Advance last looked at it.
	settled bool
	// touched says that the job is among those that Changes will look at. Saved is how it stood when it last did.
	touched bool
	saved   jobProgress
}

// Ancestry sums up the results of everything that a job needs, directly or not.
type Ancestry struct {
	Failed       bool `json:"failed,omitempty"`
	Unsuccessful bool `json:"unsuccessful,omitempty"`
	Undecided    bool `json:"undecided,omitempty"`
}

// Status is where a leg stands.
type Status string

// A leg moves through these in order, and may jump to Completed.
const (
	// Pending waits for its turn under max-parallel.
	Pending Status = "pending"
	// Blocked waits for a concurrency group.
	Blocked Status = "blocked"
	// Admitted holds the groups asked for so far.
	Admitted Status = "admitted"
	// Active has been handed out to run or, for a call, has jobs in progress.
	Active    Status = "active"
	Completed Status = "completed"
)

// undecided is the conclusion, in a preview, of a job whose `if` needs an unknown output.
const undecided result.Conclusion = "undecided"

// Leg is one unit of a job: steps for a runner, or one call of a workflow.
type Leg struct {
	// Key is unique in the run, such as "test[2]/unit".
	Key string `json:"key"`
	// Name is the display name, with those of its callers before it.
	Name   string       `json:"name"`
	Index  int          `json:"index,omitempty"`
	Matrix *expr.Object `json:"matrix,omitempty"`
	Status Status       `json:"status"`

	Labels               []string `json:"labels,omitempty"`
	RunnerGroup          string   `json:"runner_group,omitempty"`
	Container            string   `json:"container,omitempty"`
	Environment          string   `json:"environment,omitempty"`
	TimeoutMinutes       float64  `json:"timeout_minutes,omitempty"`
	CancelTimeoutMinutes float64  `json:"cancel_timeout_minutes,omitempty"`
	ContinueOnError      bool     `json:"continue_on_error,omitempty"`

	// Groups are the concurrency groups that it needs; it has asked for the first Requested of them.
	Groups    []workflow.Concurrency `json:"groups,omitempty"`
	Requested int                    `json:"requested,omitempty"`

	// Inputs and Jobs belong to a call. Jobs follows the order of the called file.
	Inputs *expr.Object `json:"inputs,omitempty"`
	Jobs   []*Job       `json:"jobs,omitempty"`

	// Cancellation says why it was asked to stop. Stopping records that its runner was told.
	Cancellation string `json:"cancellation,omitempty"`
	Stopping     bool   `json:"stopping,omitempty"`

	Conclusion result.Conclusion `json:"conclusion,omitempty"`
	Fault      *result.Fault     `json:"fault,omitempty"`
	Refused    bool              `json:"refused,omitempty"`
	// Rejected marks a failure of the plan, rather than of a runner.
	Rejected bool `json:"rejected,omitempty"`
	// Reason says why it was skipped or deferred.
	Reason string `json:"reason,omitempty"`
	// Deferred marks, in a preview, a leg whose shape depends on an unknown output.
	Deferred bool `json:"deferred,omitempty"`
	// Announced records that its Ended decision was made.
	Announced bool `json:"announced,omitempty"`

	// settled says of a call that all of its jobs are settled.
	settled bool
	// saved is how the leg stood when Changes last looked at it.
	saved legProgress
}

// Broken reports whether the leg failed or ran out of time.
func (l *Leg) Broken() bool {
	return l.Conclusion == result.Failure || l.Fault != nil && l.Fault.Cause == result.CauseTimeout
}

// Awaited returns the concurrency group that a blocked leg waits for.
func (l *Leg) Awaited() string { return l.Groups[l.Requested-1].Group }
