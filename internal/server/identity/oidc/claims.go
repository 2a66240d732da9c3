package oidc

import (
	"baton/internal/server/identity/secrets"
	"baton/internal/workflow/expr"
	"encoding/json"
	"strconv"
	"strings"
)

const grantLabel = "request for an identity token"

// Job is the job that an identity token speaks of.
type Job struct {
	ID, Lease   int64
	Github      expr.Value
	Environment string
	// WorkflowRef and WorkflowSHA name the file that defines the job, which may be a called workflow.
	WorkflowRef, WorkflowSHA string
}

// fact returns a member of the job's github context.
func (j Job) fact(path ...string) string { return j.Github.At(path...).String() }

// claims returns the claims that GitHub's tokens have, with the default audience.
func (j Job) claims() map[string]string {
	claims := map[string]string{
		"sub":                   j.subject(),
		"aud":                   j.fact("server_url") + "/" + j.fact("repository_owner"),
		"check_run_id":          strconv.FormatInt(j.ID, 10),
		"runner_environment":    "self-hosted",
		"job_workflow_ref":      j.WorkflowRef,
		"job_workflow_sha":      j.WorkflowSHA,
		"repository_visibility": j.visibility(),
	}
	copiedFromContext := []string{
		"actor", "actor_id", "base_ref", "event_name", "head_ref", "ref", "ref_protected", "ref_type",
		"repository", "repository_id", "repository_owner", "repository_owner_id",
		"run_attempt", "run_id", "run_number", "sha", "workflow", "workflow_ref", "workflow_sha",
	}
	for _, name := range copiedFromContext {
		claims[name] = j.fact(name)
	}
	if j.Environment != "" {
		claims["environment"] = j.Environment
	}
	return claims
}

func (j Job) subject() string {
	escape := func(text string) string { return strings.ReplaceAll(text, ":", "%3A") }
	repository := "repo:" + j.fact("repository")
	switch {
	case j.Environment != "":
		return repository + ":environment:" + escape(j.Environment)
	case strings.HasPrefix(j.fact("event_name"), "pull_request"):
		return repository + ":pull_request"
	default:
		return repository + ":ref:" + escape(j.fact("ref"))
	}
}

func (j Job) visibility() string {
	if visibility := j.fact("event", "repository", "visibility"); visibility != "" {
		return visibility
	}
	if j.fact("event", "repository", "private") == "false" {
		return "public"
	}
	return "private"
}

// grant is what a job's request token holds, sealed.
type grant struct {
	Lease  int64
	Claims map[string]string
}

// Grant returns a job's ACTIONS_ID_TOKEN_REQUEST_TOKEN, which holds for as long as its lease does.
func Grant(v *secrets.Vault, j Job) string {
	text, _ := json.Marshal(grant{Lease: j.Lease, Claims: j.claims()}) // Plain data always encodes.
	return v.Seal(grantLabel, string(text))
}
