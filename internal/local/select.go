// Package local runs and previews the workflows of a checkout, with the planner,
// the coordinator and a runner in one process.
package local

import (
	"baton/internal/base/suggest"
	"baton/internal/engine/plan"
	"baton/internal/source/actions"
	"baton/internal/source/event"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"baton/internal/workflow/trigger"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Request says which event happens where, and which part of what it starts is wanted.
type Request struct {
	Project *project.Project
	// Files are the workflows to consider. None means all of the project's.
	Files []string
	// Event has all but its Repository set.
	Event         event.Local
	Inputs, Vars  map[string]string
	Selection     plan.Selection
	IgnoreFilters bool
	// Actions holds the workflows of other repositories. Nil leaves calls to them unresolved.
	Actions *actions.Store
}

// Selection is the workflows that listen for a request's event.
type Selection struct {
	request Request

	Workflows []Candidate
	// Warnings are about the triggers of Workflows.
	Warnings schema.Problems
	// notices come from fetching the workflows of other repositories.
	notices []string
}

// Candidate is a workflow that listens for the event.
type Candidate struct {
	Workflow *workflow.Workflow
	// Refusal names the filter that the event did not pass, if any.
	Refusal string
	file    string
	event   trigger.Event
}

// Select loads the workflows and matches them against the event. A mistake in a file gives schema.Problems.
func Select(ctx context.Context, request Request) (*Selection, error) {
	s := &Selection{request: request}
	opened := make(chan error, 1)
	go func() { // Git answers while the files are parsed.
		var err error
		s.request.Event.Repository, err = git.Open(ctx, s.request.Project.Root)
		opened <- err
	}()
	all, err := s.load()
	if err != nil {
		<-opened
		return nil, err
	}
	if err := <-opened; err != nil {
		return nil, err
	}

	if len(s.Workflows) == 0 {
		return nil, s.nobodyListens(all)
	}
	if err := s.selectJobs(); err != nil {
		return nil, err
	}
	for i := range s.Workflows {
		if err := s.match(ctx, &s.Workflows[i]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// match applies a workflow's filters to the event. Only a workflow that passes them is worth the network,
// so the workflows that it calls in other repositories are fetched here.
func (s *Selection) match(ctx context.Context, candidate *Candidate) error {
	on := candidate.Workflow.Event(s.request.Event.Name)
	candidate.event = s.request.Event.For(ctx, on)
	if !s.request.IgnoreFilters {
		candidate.Refusal, _ = trigger.Match(on, candidate.event)
	}
	mayFetch := s.request.Actions != nil && candidate.Refusal == ""
	if !mayFetch || !callsElsewhere(candidate.Workflow, s.request.Selection.Jobs) {
		return nil
	}
	whole, _, err := withRemote(ctx, s.request.Project, s.request.Actions, &s.notices).Load(candidate.file)
	if err != nil {
		return err
	}
	candidate.Workflow = whole
	return nil
}

// load reads all the workflows, and adds to the selection those that listen for the event.
func (s *Selection) load() ([]*workflow.Workflow, error) {
	folder := filepath.Join(s.request.Project.Root, project.WorkflowDir)
	files := s.request.Files
	if files == nil {
		files = project.WorkflowFiles(folder)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("there are no workflows in %s; name a repository with -C, or a file with -W", folder)
	}

	var all []*workflow.Workflow
	var problems schema.Problems
	for _, file := range files {
		w, warnings, err := s.request.Project.Load(file)
		if mistakes, ok := errors.AsType[schema.Problems](err); ok {
			for _, mistake := range mistakes {
				problems.Add(mistake)
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, w)
		if w.Event(s.request.Event.Name) != nil {
			s.Workflows = append(s.Workflows, Candidate{Workflow: w, file: file})
			s.Warnings = append(s.Warnings, warnings...)
		}
	}
	return all, problems.Err()
}

// nobodyListens returns the error for an event that none of the workflows listens for.
func (s *Selection) nobodyListens(all []*workflow.Workflow) error {
	name := s.request.Event.Name
	if !slices.Contains(workflow.EventNames(), name) {
		hint := suggest.Hint(name, workflow.EventNames())
		if _, err := os.Stat(name); err == nil || workflow.IsWorkflowFile(name) {
			hint = "name a workflow with -W, or a folder with -C"
		}
		return fmt.Errorf("'%s' is not an event; %s", name, cmp.Or(hint, "name a job with -j"))
	}
	heard := map[string]bool{}
	for _, w := range all {
		for _, on := range w.Events {
			heard[on.Name] = true
		}
	}
	events := strings.Join(slices.Sorted(maps.Keys(heard)), ", ")
	return fmt.Errorf("no workflow listens for '%s'; name one of these events: %s", name, events)
}

// selectJobs keeps the workflows that have a wanted job.
func (s *Selection) selectJobs() error {
	var ids []string
	for _, candidate := range s.Workflows {
		for _, job := range candidate.Workflow.Jobs {
			ids = append(ids, job.ID)
		}
	}
	wanted := s.request.Selection.Jobs
	for _, id := range wanted {
		if !slices.ContainsFunc(ids, func(other string) bool { return strings.EqualFold(id, other) }) {
			hint := cmp.Or(suggest.Hint(id, ids), "the jobs are "+strings.Join(ids, ", "))
			return fmt.Errorf("no workflow for '%s' has a job '%s'; %s", s.request.Event.Name, id, hint)
		}
	}
	s.Workflows = slices.DeleteFunc(s.Workflows, func(c Candidate) bool {
		return len(wanted) > 0 && !slices.ContainsFunc(wanted, func(id string) bool { return c.Workflow.Job(id) != nil })
	})
	return nil
}

// Triggered returns the workflows whose filters the event passed.
func (s *Selection) Triggered() []Candidate {
	return slices.DeleteFunc(slices.Clone(s.Workflows), func(c Candidate) bool { return c.Refusal != "" })
}

// start makes a planner for each triggered workflow.
func (s *Selection) start(number int) ([]*plan.Planner, error) {
	const idsPerNumber = 1000 // Each workflow needs its own github.run_id.
	var planners []*plan.Planner
	for i, candidate := range s.Triggered() {
		github := s.request.Event.Context(candidate.event, candidate.Workflow, number, number*idsPerNumber+i)
		request := plan.Request{Github: github, Vars: expr.ObjectOf(s.request.Vars), Selection: s.request.Selection}
		inputs, err := s.inputs(candidate, request)
		if err != nil {
			return nil, err
		}
		request.Inputs = inputs
		planner, err := plan.New(candidate.Workflow, request)
		if err != nil {
			return nil, err
		}
		planners = append(planners, planner)
	}
	return planners, nil
}

// inputs types the given inputs and, for a dispatch, adds them to the payload as text.
func (s *Selection) inputs(candidate Candidate, request plan.Request) (*expr.Object, error) {
	on := candidate.Workflow.Event(s.request.Event.Name)
	if on.Name != "workflow_dispatch" && on.Name != "workflow_call" {
		if len(s.request.Inputs) > 0 {
			return nil, fmt.Errorf("the event '%s' has no inputs; name workflow_dispatch or workflow_call", on.Name)
		}
		return nil, nil
	}

	given := map[string]string{}
	for name, value := range candidate.event.Payload.At("inputs").Object().All() {
		given[name] = value.String()
	}
	maps.Copy(given, s.request.Inputs)
	// An input may be meant for another of the workflows.
	maps.DeleteFunc(given, func(name, _ string) bool {
		return on.Input(name) == nil && slices.ContainsFunc(s.Workflows, func(c Candidate) bool {
			return c.Workflow.Event(on.Name).Input(name) != nil
		})
	})

	scope := expr.Contexts{Object: expr.NewObject().Set("github", request.Github.Value()).Set("vars", request.Vars.Value())}
	inputs, err := trigger.Inputs(on, given, scope)
	if err != nil {
		return nil, err
	}
	if on.Name == "workflow_dispatch" {
		event.ShowInputs(request.Github, inputs)
	}
	return inputs, nil
}
