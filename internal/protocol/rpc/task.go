// Package rpc is the protocol between a server and its runners, most of it generated from proto/.
package rpc

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
)

// KeyHeader holds the secret by which a server tells one runner from another that has the same token.
const KeyHeader = "Baton-Runner-Key"

// MaxMessage bounds a message in either direction, and MaxLogChunk the log in one.
const (
	MaxMessage  = 32 << 20
	MaxLogChunk = 8 << 20
)

// The paths at which a job's token gets its repository, as a git remote, and an action at OWNER/NAME/COMMIT.
const (
	SourcePath  = "/source/git"
	ActionsPath = "/source/actions/"
)

// IdentityPath is where a job asks for an OpenID Connect token.
// It has a query already, since the toolkit appends "&audience=".
const IdentityPath = "/_apis/idtoken?api-version=2.0"

// Task is all that a runner is told of a job. Its JSON is stable.
type Task struct {
	JobID int64 `json:"job_id"`
	// Origin is the repository's own URL.
	Origin   string   `json:"origin"`
	Workflow Workflow `json:"workflow"`
	// Job is its id in Workflow.
	Job        string               `json:"job"`
	Leg        plan.Leg             `json:"leg"`
	Contexts   *expr.Object         `json:"contexts"`
	Secrets    *expr.Object         `json:"secrets"`
	Resources  policy.Resources     `json:"resources"`
	Signatures []diagnose.Signature `json:"signatures,omitempty"`
	// LastPass is the stored form of the sketch of the job's last pass, if there is one.
	LastPass []byte `json:"last_pass,omitempty"`
	// Token holds while the lease does.
	Token     string `json:"token"`
	CacheMode string `json:"cache_mode"`
	// IdentityToken is set for a job that may ask for those of OpenID Connect.
	IdentityToken string `json:"identity_token,omitempty"`
	// ForgeToken is set if the server can make a GITHUB_TOKEN.
	ForgeToken *ForgeToken `json:"forge_token,omitempty"`
	// Fault, if set, is why the job cannot run. The runner only reports it back.
	Fault *result.Fault `json:"fault,omitempty"`
}

// ForgeToken has the secrets in which StandIn is to be replaced by the answer of the call of that name.
type ForgeToken struct {
	StandIn string       `json:"stand_in"`
	Secrets *expr.Object `json:"secrets"`
}

// Workflow is the file that defines a job. Repository and Ref are empty for one of the run's own.
type Workflow struct {
	Repository string `json:"repository,omitempty"`
	Ref        string `json:"ref,omitempty"`
	Path       string `json:"path"`
	workflow.File
}

// Parse reads the file.
func (w Workflow) Parse() (*workflow.Workflow, error) {
	location := workflow.Reference{Place: workflow.InSameRepository, Repository: w.Repository, Ref: w.Ref, Path: w.Path}
	if w.Repository != "" {
		location.Place = workflow.InRepository
	}
	return workflow.Parse(location, w.File)
}
