package report

import "baton/internal/workflow/expr"

// Plan is what an event would run.
type Plan struct {
	Event     string            `json:"event"`
	Workflows []PlannedWorkflow `json:"workflows"`
	Jobs      []PlannedJob      `json:"jobs"`
}

// PlannedWorkflow is a workflow that listens for the event.
type PlannedWorkflow struct {
	Path  string `json:"path"`
	Title string `json:"title"`
	// Reason says which filter kept it from being triggered.
	Reason string `json:"reason,omitempty"`
	// Schedule lists the next ticks, for a schedule event.
	Schedule []string `json:"schedule,omitempty"`
}

// State is what a plan expects of a job.
type State string

// The states.
const (
	Planned State = "planned"
	Skipped State = "skipped"
	// Deferred jobs depend on an output that only a run would give.
	Deferred State = "deferred"
)

// PlannedJob is one job, or one leg of a matrix.
type PlannedJob struct {
	ID       string   `json:"id"`
	Key      string   `json:"key"`
	Name     string   `json:"name"`
	Workflow string   `json:"workflow"`
	RunsOn   []string `json:"runs_on"`
	Group    string   `json:"runner_group,omitempty"`
	// Container is the image, or null for a job on the host.
	Container   *string      `json:"container"`
	Environment string       `json:"environment,omitempty"`
	Matrix      *expr.Object `json:"matrix,omitempty"`
	// Needs holds ids from the job's own file.
	Needs  []string `json:"needs"`
	State  State    `json:"state"`
	Reason string   `json:"reason,omitempty"`
	// Callers are the calls that the job is part of, the outermost first.
	Callers []Caller `json:"callers,omitempty"`
}

// Caller is one leg of a job that calls a workflow.
type Caller struct {
	ID    string   `json:"id"`
	Key   string   `json:"key"`
	Name  string   `json:"name"`
	Needs []string `json:"needs"`
}
