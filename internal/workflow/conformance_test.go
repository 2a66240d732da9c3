package workflow_test

import (
	"baton/internal/testenv"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

// notJudged are the cases that the suite's README says to leave out.
var notJudged = []string{
	"max-result-size.yml", "errors-max-result-size.yml", "errors-reusable-workflow-max-result-size.yml",
	"is-partial-rerun.yml", "skip-reusable-workflows.yml",
}

func TestConformance(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testenv.Shared(t, "conformance", "workflows"), "*.yml"))
	if err != nil || len(files) != 159 {
		t.Fatalf("found %d cases, want 159: %v", len(files), err)
	}
	for _, file := range files {
		if name := filepath.Base(file); !slices.Contains(notJudged, name) {
			t.Run(name, func(t *testing.T) { judge(t, file) })
		}
	}
}

func judge(t *testing.T, file string) {
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	parts := regexp.MustCompile(`\r?\n---\r?\n`).Split(string(data), -1)
	options, err := schema.ReadYAML(file, parts[0]+"\nnone:", schema.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	skip := options.Get("skip").Texts()
	s := serialiser{
		source: options.Get("include-source").True(),
		strict: slices.Contains(skip, "Go") && slices.Contains(skip, "C#"),
	}
	w, err := loaderFor(options, parts[2:len(parts)-1]).Load(".github/workflows/"+filepath.Base(file), parts[1])
	if filepath.Base(file) == "errors-anchor-tag.yml" { // GitHub now accepts anchors
		if err != nil {
			t.Error(err)
		}
		return
	}
	problems, _ := errors.AsType[schema.Problems](err)
	if err == nil && s.strict {
		problems = w.Warnings
	}
	result := object{"errors": messages(problems)}
	if len(problems) == 0 {
		result = s.workflow(w)
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(decode(t, parts[len(parts)-1]), decode(t, string(encoded))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func decode(t *testing.T, text string) (v any) {
	t.Helper()
	// The suite's list of all scopes is out of date, so such messages are compared up to it.
	text = regexp.MustCompile(`is requesting 'actions: \w+, [^"]*`).ReplaceAllString(text, "is requesting")
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func loaderFor(options *schema.Node, called []string) workflow.Loader {
	loader := workflow.Loader{Limits: workflow.DefaultLimits()}
	loader.Read = func(target workflow.Reference) (workflow.File, error) {
		if i := slices.Index(called, target.String()); i >= 0 {
			return workflow.File{Text: called[i+1]}, nil
		}
		return workflow.File{}, os.ErrNotExist
	}
	for option, limit := range map[string]*int{
		"max-depth":                           &loader.Limits.File.Depth,
		"max-file-size":                       &loader.Limits.File.Characters,
		"max-job-limit":                       &loader.Limits.Jobs,
		"max-nested-reusable-workflows-depth": &loader.Limits.CallDepth,
	} {
		if value := options.Get(option); value != nil {
			*limit = int(value.Literal.Number())
		}
	}
	if options.Get("permissions-policy").Text() == "LimitedRead" {
		loader.DefaultPermissions = &workflow.Permissions{Scopes: map[string]workflow.Access{
			"contents": workflow.Read,
			"packages": workflow.Read,
		}}
	}
	return loader
}

// messages writes problems as GitHub does, which leaves the position out of some and has one typo.
func messages(problems schema.Problems) (list []object) {
	withoutLine := regexp.MustCompile(`^(Maximum object|The maximum file|The value '.*' on line|The scalar style|Unexpected tag)`)
	withoutFile := regexp.MustCompile(`^(Nested reusable|The workflow may not contain)`)
	for _, p := range problems {
		prefix := fmt.Sprintf("%s (Line: %d, Col: %d): ", p.Pos.File, p.Pos.Line, p.Pos.Col)
		if withoutLine.MatchString(p.Message) {
			prefix = p.Pos.File + ": "
		} else if withoutFile.MatchString(p.Message) {
			prefix = ""
		}
		list = append(list, object{"Message": prefix + strings.Replace(p.Message, "'_' and must", "'_' and and must", 1)})
	}
	return list
}

type object = map[string]any

// serialiser writes the model in the shape of GitHub's cases.
type serialiser struct{ source, strict bool }

func (s serialiser) workflow(w *workflow.Workflow) object {
	out := object{"jobs": s.jobs(w, nil)}
	s.put(out, map[string]*schema.Node{"env": w.Env, "defaults": w.Defaults, "concurrency": w.Concurrency})
	putPermissions(out, w.Permissions)
	if s.source {
		out["file-table"] = []string{w.Location.Path}
	}
	if s.strict {
		out["events"] = events(w)
	} else if dispatch := w.Event("workflow_dispatch"); dispatch != nil && dispatch.Inputs != nil {
		types := object{}
		for _, input := range dispatch.Inputs {
			types[input.Name] = input.Type
		}
		out["input-types"] = types
	}
	return out
}

func events(w *workflow.Workflow) object {
	out := object{}
	for _, event := range w.Events {
		config := object{}
		for key, value := range event.Config.Entries() {
			config[key.Text()] = value.Texts()
			if value.Is(schema.Mapping) {
				config[key.Text()] = value.Value()
			}
		}
		out[event.Name] = config
		if event.Name == "schedule" {
			out[event.Name] = event.Config.Value()
		}
	}
	return out
}

func (s serialiser) jobs(w *workflow.Workflow, inherited *workflow.Permissions) (list []object) {
	for _, job := range w.Jobs {
		id := schema.FromValue(expr.String(job.ID), job.Pos)
		out := object{"type": "job", "if": condition(job.If)}
		s.put(out, map[string]*schema.Node{
			"id":                     id,
			"name":                   cmp.Or(job.Name, id),
			"strategy":               job.Strategy,
			"concurrency":            job.Concurrency,
			"runs-on":                job.RunsOn,
			"container":              job.Container,
			"services":               job.Services,
			"environment":            job.Environment,
			"env":                    job.Env,
			"defaults":               job.Defaults,
			"outputs":                job.Outputs,
			"continue-on-error":      job.ContinueOnError,
			"timeout-minutes":        job.Timeout,
			"cancel-timeout-minutes": job.CancelTimeout,
			"snapshot":               job.Snapshot,
		})
		if job.Needs != nil || job.Call != nil {
			out["needs"] = s.tokens(job.Needs)
		}
		permissions := cmp.Or(job.Permissions, w.Permissions, inherited)
		if call := job.Call; call != nil {
			permissions = cmp.Or(call.Workflow.Permissions, permissions)
			declared := call.Workflow.Event("workflow_call").Config
			out["type"] = "reusableWorkflowJob"
			out["jobs"] = s.jobs(call.Workflow, permissions)
			s.put(out, map[string]*schema.Node{
				"ref":                call.Uses,
				"input-values":       call.With,
				"secret-values":      call.Secrets,
				"outputs":            declared.Get("outputs"),
				"input-definitions":  declared.Get("inputs"),
				"secret-definitions": declared.Get("secrets"),
			})
			if call.InheritSecrets {
				out["inherit-secrets"] = true
			}
		} else if job.Steps != nil {
			out["steps"] = s.steps(job.Steps)
		}
		putPermissions(out, permissions)
		list = append(list, out)
	}
	return list
}

func (s serialiser) steps(steps []*workflow.Step) (list []object) {
	for _, step := range steps {
		out := object{"id": step.ID}
		switch step.Kind {
		case workflow.WaitStep:
			out["name"] = "Wait"
			out["wait"] = step.Targets
		case workflow.WaitAllStep:
			out["name"] = "Wait for all"
			out["wait-all"] = true
		case workflow.CancelStep:
			out["name"] = "Cancel"
			out["cancel"] = step.Targets[0]
		case workflow.UsesStep:
			out["if"] = condition(step.If)
			out["uses"] = step.Uses.String()
		default:
			out["if"] = condition(step.If)
		}
		if step.Background {
			out["background"] = true
		}
		s.put(out, map[string]*schema.Node{
			"name":              step.Name,
			"continue-on-error": step.ContinueOnError,
			"timeout-minutes":   step.Timeout,
			"env":               step.Env,
			"run":               step.Run,
			"shell":             step.Shell,
			"working-directory": step.WorkingDirectory,
			"with":              step.With,
		})
		list = append(list, out)
	}
	return list
}

func condition(n *schema.Node) object { return object{"type": 3, "expr": n.Expr.String()} }

func putPermissions(out object, p *workflow.Permissions) {
	const scopesOfTheSuite = "actions checks contents deployments discussions id-token issues packages pages " +
		"pull-requests repository-projects security-events statuses"
	if p == nil {
		return
	}
	levels := object{}
	for scope := range strings.FieldsSeq(scopesOfTheSuite) {
		if access := p.Of(scope); access != workflow.NoAccess {
			levels[scope] = access.String()
		}
	}
	out["permissions"] = levels
}

func (s serialiser) put(out object, nodes map[string]*schema.Node) {
	for key, n := range nodes {
		if n != nil {
			out[key] = s.token(n)
		}
	}
}

func (s serialiser) tokens(nodes []*schema.Node) []any {
	list := []any{}
	for _, n := range nodes {
		list = append(list, s.token(n))
	}
	return list
}

func (s serialiser) token(n *schema.Node) any {
	var out object
	switch n.Kind {
	case schema.Sequence:
		out = object{"type": 1, "seq": s.tokens(n.Items)}
	case schema.Mapping:
		var pairs []object
		for key, value := range n.Entries() {
			pairs = append(pairs, object{"Key": s.token(key), "Value": s.token(value)})
		}
		out = object{"type": 2, "map": pairs}
	case schema.Expression:
		out = condition(n)
	case schema.Insert:
		out = object{"type": 4, "directive": "insert"}
	case schema.Scalar:
		if !s.source && strings.HasSuffix(n.Text(), "Infinity") {
			return n.Text()
		} else if !s.source {
			return n.Literal
		}
		out = literalToken(n.Literal)
	}
	if s.source {
		out["file"] = 1
		out["line"] = n.Pos.Line
		out["col"] = n.Pos.Col
	}
	return out
}

func literalToken(v expr.Value) object {
	switch v.Kind() {
	case expr.KindNull:
		return object{"type": 7}
	case expr.KindBool:
		return object{"type": 5, "bool": v}
	case expr.KindNumber:
		return object{"type": 6, "num": v}
	default:
		return object{"type": 0, "lit": v}
	}
}
