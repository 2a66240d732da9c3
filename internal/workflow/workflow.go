// Package workflow parses workflow files into an immutable model. Values that
// may hold expressions stay schema nodes, and are nil when absent.
package workflow

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"slices"
	"strings"
)

// Workflow is one parsed file.
type Workflow struct {
	// Location says where the file came from.
	Location Reference
	// Commit is known for a file in another repository.
	Commit string
	// Root is the whole document.
	Root *schema.Node

	// Name is the `name` key, or else the file's path.
	Name        string
	RunName     *schema.Node
	Events      []*Event
	Permissions *Permissions
	Env         *schema.Node
	Defaults    *schema.Node
	Concurrency *schema.Node
	// Jobs are in the order of the file.
	Jobs []*Job
	// Order holds the indexes of Jobs, each after those that it needs.
	Order []int

	// Warnings are keys and values under `on` that GitHub tolerates but ignores.
	Warnings schema.Problems

	jobIndex map[string]int
}

// Job is one entry of `jobs`: steps, or a call of another workflow.
type Job struct {
	ID string
	// Pos is the position of the id.
	Pos  schema.Pos
	Root *schema.Node
	// NeededBy holds the indexes of the jobs that have this one in their Needs.
	NeededBy []int

	Name        *schema.Node
	Needs       []*schema.Node
	If          *schema.Node
	Strategy    *schema.Node
	Permissions *Permissions
	Concurrency *schema.Node

	// Call is set for a job that calls a workflow, and the fields after it are not.
	Call *Call

	RunsOn          *schema.Node
	Container       *schema.Node
	Services        *schema.Node
	Environment     *schema.Node
	Env             *schema.Node
	Defaults        *schema.Node
	Outputs         *schema.Node
	ContinueOnError *schema.Node
	Timeout         *schema.Node
	CancelTimeout   *schema.Node
	Snapshot        *schema.Node
	Steps           []*Step
}

// Call is a job's use of a reusable workflow.
type Call struct {
	Uses           *schema.Node
	Target         Reference
	With           *schema.Node
	Secrets        *schema.Node
	InheritSecrets bool
	// Workflow is nil when the file was not at hand. Unavailable then says why, and wraps ErrUnavailable.
	Workflow    *Workflow
	Unavailable error
}

// JobIndex returns the position in Jobs of an id, ignoring case, or -1.
func (w *Workflow) JobIndex(id string) int {
	if i, ok := w.jobIndex[strings.ToLower(id)]; ok {
		return i
	}
	return -1
}

// Job returns the job with an id, ignoring case, or nil.
func (w *Workflow) Job(id string) *Job {
	if i := w.JobIndex(id); i >= 0 {
		return w.Jobs[i]
	}
	return nil
}

// Event returns the workflow's trigger of that name, or nil.
func (w *Workflow) Event(name string) *Event {
	if i := slices.IndexFunc(w.Events, func(e *Event) bool { return e.Name == name }); i >= 0 {
		return w.Events[i]
	}
	return nil
}

// WithCalled returns w and every workflow that it reaches through calls, each once.
func (w *Workflow) WithCalled() []*Workflow {
	all := []*Workflow{w}
	for i := 0; i < len(all); i++ {
		for _, job := range all[i].Jobs {
			if job.Call != nil && job.Call.Workflow != nil && !slices.Contains(all, job.Call.Workflow) {
				all = append(all, job.Call.Workflow)
			}
		}
	}
	return all
}

// Origin returns the file's full name, as "owner/repo/path@ref", and its commit, in a run with the given github context.
func (w *Workflow) Origin(github expr.Value) (ref, commit string) {
	at := w.Location
	repository := cmp.Or(at.Repository, github.At("repository").String())
	gitRef := cmp.Or(at.Ref, github.At("ref").String())
	commit = cmp.Or(w.Commit, at.Ref, github.At("sha").String())
	return repository + "/" + at.Path + "@" + gitRef, commit
}
