package job

import (
	"baton/internal/engine/result"
	"baton/internal/job/problemmatcher"
	"baton/internal/workflow/expr"
	"fmt"
	"strings"
)

// progressVersion is the format of a stored Progress.
const progressVersion = 1

// Progress is all that a job's steps have left for the steps after them. The step loop runs from it, so between
// two steps the rest of the job follows from the Progress, the Spec and the files in the sandbox. It is plain data
// and survives JSON, except that JSON replaces bytes that are not UTF-8.
//
// A Progress can hold secrets in plain text:
//
//   - Masks and GitCredentials hold nothing but secrets and tokens.
//   - Variables, Defaults, Steps and Matchers hold whatever the workflow and its steps put there.
//   - Report is masked fully only when the job ends, since a step can declare a secret after it was written.
//
// It leaves out what cannot be data, or belongs to one try: running processes, the log and its comparison with the
// last pass, the time used of the job's limit, and the grant of the artifact and cache services.
//
// The try owns its Progress. A child that outlives its step can still add a mask, a matcher or an annotation, so
// other code may read the Progress only after the try is closed.
type Progress struct {
	Version int      `json:"version"`
	Next    Position `json:"next"`
	// Background holds the ids of the background steps that no wait or cancel has covered yet, oldest first.
	// Their work is in running processes, so a job cannot be continued from a Progress that lists any.
	Background []string `json:"background,omitempty"`

	Variables *Variables `json:"variables"`
	// Defaults is kept because it is evaluated with the job's first environment, which steps then change.
	Defaults RunDefaults `json:"defaults,omitzero"`
	// Steps is the progress of the job's own steps, and through them of the steps of composite actions.
	Steps *StepList `json:"steps"`

	// Masks holds the values to hide that the job has learnt while it ran. Those of the Spec are not among them.
	Masks []string `json:"masks,omitempty"`
	// Matchers holds the active problem matchers, newest first.
	Matchers       []problemmatcher.Definition `json:"matchers,omitempty"`
	GitCredentials []GitCredentials            `json:"git_credentials,omitempty"`
	// FileSets counts the sets of command files so far, which gives each new set a name of its own.
	FileSets int `json:"file_sets,omitempty"`
	// Summaries counts the step summaries so far, of which a job may have only a few.
	Summaries int `json:"summaries,omitempty"`

	// Report is the job's result so far. Its conclusion is empty until a fault decides it.
	Report result.Job `json:"report"`
}

// Position says which step is next.
type Position struct {
	Phase Phase `json:"phase"`
	// Index is the next step's place among the job's steps, from 0. In PhasePre, each member of a parallel group
	// counts as a step. Only PhasePre and PhaseMain use it: the next post step is the last in StepList.Posts.
	Index int `json:"index,omitempty"`
}

// Phase is a part of a job's course.
type Phase string

// The phases, in the order in which a job goes through them.
const (
	PhaseSetUp Phase = "set-up"
	PhasePre   Phase = "pre"
	PhaseMain  Phase = "main"
	PhasePost  Phase = "post"
	PhaseDone  Phase = "done"
)

// RunDefaults is the evaluated `defaults.run`, which does not reach into composite actions.
type RunDefaults struct {
	Shell     string `json:"shell,omitempty"`
	Directory string `json:"directory,omitempty"`
}

// StepList is the progress of one list of steps: a job's, or a composite action's.
type StepList struct {
	// Results is the steps context: the outputs, outcome and conclusion of each step that has an id of its own.
	Results *expr.Object `json:"results"`
	// Actions holds what each `uses` step keeps between its pre, main and post stages, by the step's id.
	Actions map[string]*ActionProgress `json:"actions,omitempty"`
	// Posts holds the post steps that have yet to run, in the order in which their actions began. They run in reverse.
	Posts []PendingPost `json:"posts,omitempty"`
}

// ActionProgress is what one use of an action keeps between its stages.
type ActionProgress struct {
	// State is what the action has saved through GITHUB_STATE.
	State map[string]string `json:"state,omitempty"`
	// Steps is nil unless the action is a composite one.
	Steps *StepList `json:"steps,omitempty"`
}

// PendingPost is a post step that has yet to run. For a composite action, it stands for the Posts of the action's steps.
type PendingPost struct {
	// Step is the id of a step in the same list. A step that the file gives no id has a generated one.
	Step string `json:"step"`
	// Action is the step's `uses`, with `$/` resolved.
	Action string `json:"action"`
}

// GitCredentials is a file of git configuration that lets a checkout reach its origin.
type GitCredentials struct {
	// File is a path in the sandbox.
	File string `json:"file"`
	// Token is the token to write there, or the stand-in of a ForgeToken.
	Token string `json:"token"`
}

// newProgress returns the progress of a job that has not begun.
func newProgress() *Progress {
	return &Progress{
		Version:   progressVersion,
		Next:      Position{Phase: PhaseSetUp},
		Variables: newVariables(),
		Steps:     newStepList(),
	}
}

func newStepList() *StepList { return &StepList{Results: expr.NewObject()} }

// check returns an error if a job cannot go on from this progress.
func (p *Progress) check() error {
	if p.Version != progressVersion {
		return fmt.Errorf("the job's progress has format %d, and this Baton reads format %d", p.Version, progressVersion)
	}
	if len(p.Background) > 0 {
		return fmt.Errorf("the job stopped while steps ran in the background: %s", strings.Join(p.Background, ", "))
	}
	return nil
}
