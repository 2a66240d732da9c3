package job

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// exportedFacts are the members of the github context that every step also gets as GITHUB_<NAME>.
const exportedFacts = "actor actor_id api_url base_ref event_name event_path graphql_url head_ref job ref ref_name " +
	"ref_protected ref_type repository repository_id repository_owner repository_owner_id retention_days run_attempt " +
	"run_id run_number server_url sha triggering_actor workflow workflow_ref workflow_sha workspace"

// describeJob completes the github context, builds the runner context, and exports both.
func (r *runner) describeJob() {
	r.github = r.spec.Contexts.Get("github").Object().Clone().
		SetString("job", r.spec.Job.ID).
		SetString("token", r.spec.Secrets.Get("GITHUB_TOKEN").String()).
		SetString("workspace", r.layout.Workspace).
		SetString("event_path", filepath.Join(r.layout.Event, eventFile))
	r.runnerInfo = expr.ObjectOf(map[string]string{
		"name":        r.Name,
		"os":          r.layout.OS,
		"arch":        r.layout.Arch,
		"environment": "self-hosted",
		"temp":        r.layout.Temp,
		"tool_cache":  r.layout.ToolCache,
		"workspace":   filepath.Dir(r.layout.Workspace),
	})
	r.debug = isTrue(r.spec.Secrets.Get(debugSwitch)) || isTrue(r.spec.Contexts.Value().At("vars", debugSwitch))
	if r.debug {
		r.runnerInfo.SetString("debug", "1")
	}
	r.exported = Exported(r.github)
	for name, value := range r.runnerInfo.All() {
		r.exported = append(r.exported, "RUNNER_"+strings.ToUpper(name)+"="+value.String())
	}
}

// Exported returns the variables that stand for a github context.
func Exported(github *expr.Object) []string {
	entries := []string{"GITHUB_ACTIONS=true"}
	for name := range strings.FieldsSeq(exportedFacts) {
		entries = append(entries, "GITHUB_"+strings.ToUpper(name)+"="+github.Get(name).String())
	}
	return entries
}

const eventFile = "event.json"

func (r *runner) writeEvent() error {
	payload, err := r.github.Get("event").MarshalJSON()
	if err != nil {
		return err
	}
	return r.sandbox.WriteFiles(map[string][]byte{filepath.Join(r.layout.Event, eventFile): payload})
}

func isTrue(v expr.Value) bool { return strings.EqualFold(v.String(), "true") || v.String() == "1" }

// variables is what steps leave for later steps, through GITHUB_ENV and GITHUB_PATH.
type variables struct {
	env *expr.Object
	// path has the newest folder first.
	path []string
	// changes is kept by a background step's copy, for the wait that publishes them.
	changes *variables
}

func newVariables() *variables { return &variables{env: newEnv()} }

// newEnv ignores case where the system does. Steps run on Windows only if Baton does.
func newEnv() *expr.Object {
	if runtime.GOOS == "windows" {
		return expr.NewObject()
	}
	return expr.NewCaseSensitiveObject()
}

func (v *variables) fork() *variables {
	return &variables{env: v.env.Clone(), path: slices.Clone(v.path), changes: newVariables()}
}

func (v *variables) set(name, value string) {
	v.env.SetString(name, value)
	if v.changes != nil {
		v.changes.set(name, value)
	}
}

func (v *variables) addPath(folder string) {
	v.path = slices.Insert(slices.DeleteFunc(v.path, func(other string) bool { return other == folder }), 0, folder)
	if v.changes != nil {
		v.changes.addPath(folder)
	}
}

func (v *variables) publish(fork *variables) {
	v.env.Merge(fork.changes.env)
	for _, folder := range slices.Backward(fork.changes.path) {
		v.addPath(folder)
	}
}

// evalInto sets the members of a mapping of strings on target.
func evalInto(target *expr.Object, mapping *schema.Node, scope expr.Scope) error {
	evaluated, err := mapping.Eval(scope)
	if err != nil {
		return err
	}
	for name, value := range evaluated.Entries() {
		target.SetString(name.Text(), value.Text())
	}
	return nil
}

// Context makes a stage the scope of its own expressions.
func (s *stage) Context(name string) expr.Value {
	switch name {
	case "github":
		return s.github.Clone().Merge(s.actionFacts()).Value()
	case "env":
		return s.environment().Value()
	case "steps":
		return s.steps.Value()
	case "inputs":
		return s.frame.inputs
	case "secrets":
		return s.spec.Secrets.Value()
	case "runner":
		return s.runnerInfo.Value()
	case "job":
		return s.describeContainers(s.jobContext()).Value()
	}
	return s.spec.Contexts.Get(name)
}

// Call serves hashFiles and the status functions.
func (s *stage) Call(name string, args []expr.Value) (expr.Value, error) {
	if name == "hashfiles" {
		return s.hashFiles(args)
	}
	job := cmp.Or(s.supposed, s.status())
	own := job
	if s.phase == action.Main {
		own = s.frame.status(job)
	}
	return expr.Bool(name == "always" ||
		name == "cancelled" && job == result.Cancelled ||
		name == "success" && own == result.Success ||
		name == "failure" && own == result.Failure), nil
}

// environment is the env context: the job's, then enclosing steps', then the step's own.
func (s *stage) environment() *expr.Object { return s.vars.env.Clone().Merge(s.env) }

// actionFacts are the members of the github context that differ from step to step.
func (s *stage) actionFacts() *expr.Object {
	facts := expr.NewObject()
	if s.task == nil {
		return facts
	}
	origin := s.frame.holder
	if s.task.Kind == workflow.UsesStep {
		origin = s.task.origin
	} else if s.frame.owner == nil {
		origin = workflow.Reference{}
	}
	facts.SetString("action", s.record.stepID).SetString("action_repository", origin.Repository).SetString("action_ref", origin.Ref)
	if owner := s.frame.owner; owner != nil {
		facts.SetString("action_path", owner.dir)
		facts.SetString("action_status", string(s.frame.status(s.status())))
	}
	for _, name := range commandFiles {
		facts.SetString(name, s.file(name))
	}
	return facts
}

func (s *stage) jobContext() *expr.Object {
	location := s.spec.Workflow.Location
	ref, commit := s.spec.Workflow.Origin(s.github.Value())
	return expr.NewObject().
		SetString("status", string(cmp.Or(s.supposed, s.status()))).
		Set("check_run_id", expr.Number(float64(s.spec.ID))).
		SetString("workflow_ref", ref).
		SetString("workflow_sha", commit).
		SetString("workflow_repository", cmp.Or(location.Repository, s.github.Get("repository").String())).
		SetString("workflow_file_path", location.Path)
}

// processEnv lists a process's variables, from lowest to highest precedence.
func (s *stage) processEnv(extra []string) []string {
	entries := append(make([]string, 0, 64), "CI=true")
	if s.mounts == nil {
		entries = append(entries, s.containerEnv...)
	}
	for _, layer := range []*expr.Object{s.vars.env, s.env} {
		for name, value := range layer.All() {
			entries = append(entries, name+"="+value.String())
		}
	}
	entries = append(append(entries, extra...), s.exported...)
	for name, value := range s.actionFacts().All() {
		if name != "action_status" {
			entries = append(entries, "GITHUB_"+strings.ToUpper(name)+"="+value.String())
		}
	}
	if s.mounts != nil {
		for i, entry := range entries {
			name, value, _ := strings.Cut(entry, "=")
			entries[i] = name + "=" + s.inward(value)
		}
	}
	return append(entries, s.overrides...)
}
