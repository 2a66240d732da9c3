// Package task defines what a runner is told of a job.
//
// `baton run` hands a Task to its runner in memory, and a server sends it as JSON. Either way, New makes it from the plan,
// and Spec turns it into what package job runs.
package task

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"fmt"
)

// Task is all that a runner is told of a job. Its JSON is stable.
type Task struct {
	JobID int64 `json:"job_id"`
	// Origin is the repository's own URL.
	Origin   string   `json:"origin"`
	Workflow Workflow `json:"workflow"`
	// Job is the job's id in Workflow.
	Job        string               `json:"job"`
	Leg        plan.Leg             `json:"leg"`
	Contexts   *expr.Object         `json:"contexts"`
	Secrets    *expr.Object         `json:"secrets"`
	Resources  policy.Resources     `json:"resources"`
	Signatures []diagnose.Signature `json:"signatures,omitempty"`

	// The fields from here to Fault are set by a server only.

	// LastPass is the stored form of the sketch of the job's last pass, if there is one.
	LastPass []byte `json:"last_pass,omitempty"`
	// Token lets the job use the server's services for as long as the lease holds.
	Token     string `json:"token"`
	CacheMode string `json:"cache_mode"`
	// IdentityToken is set for a job that may ask for OpenID Connect tokens.
	IdentityToken string `json:"identity_token,omitempty"`
	// ForgeToken is set if the server can make a GITHUB_TOKEN.
	ForgeToken *ForgeToken `json:"forge_token,omitempty"`
	// Fault, if set, is why the job cannot run. The runner only reports it back.
	Fault *result.Fault `json:"fault,omitempty"`

	// CacheModes and PassKey are as in job.Spec. They are not sent, since a server keeps the caches and the passes itself.
	CacheModes []string `json:"-"`
	PassKey    string   `json:"-"`
}

// ForgeToken holds the secrets that contain GITHUB_TOKEN.
// They have StandIn in its place, which the runner replaces with the answer of the ForgeToken call.
type ForgeToken struct {
	StandIn string       `json:"stand_in"`
	Secrets *expr.Object `json:"secrets"`
}

// Workflow is the file that defines a job. Repository and Ref are empty for a file of the run's own repository.
type Workflow struct {
	Repository string `json:"repository,omitempty"`
	Ref        string `json:"ref,omitempty"`
	Path       string `json:"path"`
	// File needs to be set only in a task that is to be sent.
	workflow.File

	// parsed is set in the process that made the task.
	parsed *workflow.Workflow
}

// New returns the task of a leg that the planner has decided to start. The caller adds the secrets.
func New(jobID int64, planner *plan.Planner, place *plan.Place, rules policy.Policy) Task {
	location := place.Workflow.Location
	return Task{
		JobID: jobID,
		Workflow: Workflow{
			Repository: location.Repository,
			Ref:        location.Ref,
			Path:       location.Path,
			parsed:     place.Workflow,
		},
		Job:        place.Job.ID,
		Leg:        *place.Leg,
		Contexts:   planner.Contexts(place),
		Resources:  rules.For(place.Job.ID, place.Leg.Labels).Resources,
		Signatures: rules.Signatures,
		CacheModes: place.CacheModes(),
		PassKey:    PassKey(planner, place),
	}
}

// PassKey names a leg among the jobs whose last passes are kept.
func PassKey(planner *plan.Planner, place *plan.Place) string {
	return job.PassKey(planner.Workflow().Location.Path, place)
}

// Spec returns the job in the form in which it is run. If the task has a Fault, that is the error.
func (t Task) Spec() (*job.Spec, error) {
	if t.Fault != nil {
		return nil, t.Fault
	}
	parsed, err := t.Workflow.parse()
	if err != nil {
		return nil, err
	}
	definition := parsed.Job(t.Job)
	if definition == nil {
		return nil, fmt.Errorf("the workflow has no job '%s'", t.Job)
	}
	return &job.Spec{
		ID:            int(t.JobID),
		Workflow:      parsed,
		Job:           definition,
		Leg:           t.Leg,
		Contexts:      t.Contexts,
		Secrets:       t.Secrets,
		Masks:         []string{t.Token, t.IdentityToken},
		IdentityToken: t.IdentityToken,
		CacheModes:    t.CacheModes,
		PassKey:       t.PassKey,
		Signatures:    t.Signatures,
	}, nil
}

func (w Workflow) parse() (*workflow.Workflow, error) {
	if w.parsed != nil {
		return w.parsed, nil
	}
	location := workflow.Reference{Place: workflow.InSameRepository, Repository: w.Repository, Ref: w.Ref, Path: w.Path}
	if w.Repository != "" {
		location.Place = workflow.InRepository
	}
	return workflow.Parse(location, w.File)
}
