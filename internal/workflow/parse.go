package workflow

import (
	"baton/internal/workflow/schema"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// parse reads one file and leaves its calls unresolved. Its error is a schema.Problems.
func parse(location Reference, text string, limits schema.Limits) (*Workflow, error) {
	raw, err := schema.ReadYAML(location.FileName(), text, limits)
	if err != nil {
		return nil, err
	}
	root, problems := schema.Conform(raw, rootType())
	if len(problems) > 0 {
		return nil, problems
	}

	w := &Workflow{
		Location:    location,
		Root:        root,
		Name:        cmp.Or(root.Get("name").Text(), location.Path),
		RunName:     root.Get("run-name"),
		Events:      convertEvents(root.Get("on")),
		Permissions: convertPermissions(root.Get("permissions")),
		Env:         root.Get("env"),
		Defaults:    root.Get("defaults"),
		Concurrency: root.Get("concurrency"),
		jobIndex:    map[string]int{},
	}
	if on := raw.Get("on"); on != nil {
		_, w.Warnings = schema.Conform(on, strictOnType())
	}
	checkConcurrency(w.Concurrency, &problems)

	ids := identifiers{}
	for id, definition := range root.Get("jobs").Entries() {
		ids.claim(id, &problems)
		w.jobIndex[strings.ToLower(id.Text())] = len(w.Jobs)
		w.Jobs = append(w.Jobs, convertJob(id, definition, location, &problems))
	}
	w.order(&problems)
	return w, problems.Err()
}

func convertJob(id, n *schema.Node, location Reference, problems *schema.Problems) *Job {
	job := &Job{
		ID:              id.Text(),
		Pos:             id.Pos,
		Root:            n,
		Name:            n.Get("name"),
		Needs:           n.Get("needs").List(),
		If:              conditionOf(n),
		Strategy:        n.Get("strategy"),
		Permissions:     convertPermissions(n.Get("permissions")),
		Concurrency:     n.Get("concurrency"),
		RunsOn:          n.Get("runs-on"),
		Container:       n.Get("container"),
		Services:        n.Get("services"),
		Environment:     n.Get("environment"),
		Env:             n.Get("env"),
		Defaults:        n.Get("defaults"),
		Outputs:         n.Get("outputs"),
		ContinueOnError: n.Get("continue-on-error"),
		Timeout:         n.Get("timeout-minutes"),
		CancelTimeout:   n.Get("cancel-timeout-minutes"),
		Snapshot:        n.Get("snapshot"),
		Steps:           ConvertSteps(n.Get("steps"), problems),
	}
	if uses := n.Get("uses"); uses != nil {
		job.Call = &Call{Uses: uses, Target: callTarget(uses, problems).From(location), With: n.Get("with")}
		if secrets := n.Get("secrets"); secrets.Is(schema.Mapping) {
			job.Call.Secrets = secrets
		} else {
			job.Call.InheritSecrets = secrets != nil
		}
	}

	checkMatrix(job.Strategy.Get("matrix"), problems)
	checkConcurrency(job.Concurrency, problems)
	checkRunnerGroup(job.RunsOn.Get("group"), problems)
	checkImage(job.Container, problems)
	for _, service := range job.Services.Entries() {
		checkImage(service, problems)
	}
	return job
}

func callTarget(uses *schema.Node, problems *schema.Problems) Reference {
	target, err := ParseReference(uses.Text())
	if target.Place == InWorkspace {
		target.Place = InSameRepository
	}
	name, inFolder := strings.CutPrefix(target.Path, ".github/workflows/")
	if err != nil || !inFolder || strings.Contains(name, "/") || !IsWorkflowFile(name) {
		problems.Add(schema.Problem{
			Pos:     uses.Pos,
			Message: fmt.Sprintf("Invalid workflow reference '%s'", uses.Text()),
			Hint:    "expected ./.github/workflows/FILE.yml or OWNER/REPO/.github/workflows/FILE.yml@REF",
		})
	}
	return target
}

// IsWorkflowFile reports whether GitHub would read a file of this name as a workflow.
func IsWorkflowFile(name string) bool {
	return strings.HasSuffix(name, ".yml") || strings.HasSuffix(name, ".yaml")
}

func checkRunnerGroup(group *schema.Node, problems *schema.Problems) {
	owner, name, qualified := strings.Cut(group.Text(), "/")
	ownerKinds := []string{"org", "organization", "ent", "enterprise"}
	switch {
	case !qualified:
	case strings.Contains(name, "/") || !slices.Contains(ownerKinds, owner):
		const advice = "Please use 'organization/' or 'enterprise/' prefix to target a single runner group."
		problems.Addf(group.Pos, "Invalid runs-on group name '%s'. %s", group.Text(), advice)
	case name == "":
		problems.Addf(group.Pos, "Invalid runs-on group name '%s'.", group.Text())
	}
}

// checkImage reports a container that is written as a mapping with no image. A computed key may turn out to be the image.
func checkImage(container *schema.Node, problems *schema.Problems) {
	for key := range container.Entries() {
		if key.Kind != schema.Scalar || key.Text() == "image" {
			return
		}
	}
	if container.Is(schema.Mapping) {
		problems.Addf(container.Pos, "Container image cannot be empty")
	}
}
