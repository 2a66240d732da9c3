package job

import (
	"baton/internal/sandbox"
	"baton/internal/workflow/expr"
	"path/filepath"
	"strings"
)

// jobFacts is what is fixed about a job before its first step.
type jobFacts struct {
	spec   *Spec
	layout sandbox.Layout
	// github is the github context, less the members that differ from step to step.
	github *expr.Object
	// runner is the runner context.
	runner *expr.Object
	// exported holds both contexts as the NAME=value entries that every process gets.
	exported []string
	// debug is set when the log is to have debug lines.
	debug bool
}

// describeJob completes the github context, builds the runner context, and exports both.
func describeJob(spec *Spec, runnerName string, layout sandbox.Layout) *jobFacts {
	github := spec.Contexts.Get("github").Object().Clone().
		SetString("job", spec.Job.ID).
		SetString("token", spec.Secrets.Get("GITHUB_TOKEN").String()).
		SetString("workspace", layout.Workspace).
		SetString("event_path", filepath.Join(layout.Event, eventFile))
	runner := expr.ObjectOf(map[string]string{
		"name":        runnerName,
		"os":          layout.OS,
		"arch":        layout.Arch,
		"environment": "self-hosted",
		"temp":        layout.Temp,
		"tool_cache":  layout.ToolCache,
		"workspace":   filepath.Dir(layout.Workspace),
	})
	debug := isTrue(spec.Secrets.Get(debugSwitch)) || isTrue(spec.Contexts.Value().At("vars", debugSwitch))
	if debug {
		runner.SetString("debug", "1")
	}

	exported := Exported(github)
	for name, value := range runner.All() {
		exported = append(exported, "RUNNER_"+strings.ToUpper(name)+"="+value.String())
	}
	return &jobFacts{spec: spec, layout: layout, github: github, runner: runner, exported: exported, debug: debug}
}

// fact returns the text at a path in the github context.
func (f *jobFacts) fact(path ...string) string { return f.github.Value().At(path...).String() }

// hasToken reports whether the job has a GITHUB_TOKEN.
func (f *jobFacts) hasToken() bool { return f.github.Get("token").Truthy() }

// exportedFacts are the members of the github context that every step also gets as GITHUB_<NAME>.
const exportedFacts = "actor actor_id api_url base_ref event_name event_path graphql_url head_ref job ref ref_name " +
	"ref_protected ref_type repository repository_id repository_owner repository_owner_id retention_days run_attempt " +
	"run_id run_number server_url sha triggering_actor workflow workflow_ref workflow_sha workspace"

// Exported returns the variables that stand for a github context.
func Exported(github *expr.Object) []string {
	entries := []string{"GITHUB_ACTIONS=true"}
	for name := range strings.FieldsSeq(exportedFacts) {
		entries = append(entries, "GITHUB_"+strings.ToUpper(name)+"="+github.Get(name).String())
	}
	return entries
}
