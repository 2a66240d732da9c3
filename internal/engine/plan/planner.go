package plan

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"strings"
)

// Request is what a run starts from.
type Request struct {
	Github, Inputs, Vars *expr.Object
	Selection            Selection
}

// Action is what a Decision asks for.
type Action uint8

// The actions.
const (
	// Start asks for the leg to be run, and for Finish to be called with its result.
	Start Action = iota
	// Stop asks a started leg to wind down. Finish must still be called.
	Stop
	// Acquire asks for a concurrency group. Call Admit once the leg holds it, or Cancel.
	Acquire
	// Ended says that the leg is complete, and holds and awaits no group any more.
	Ended
)

// Decision is one thing for the planner's owner to do.
type Decision struct {
	Action Action
	*Place
	Concurrency workflow.Concurrency
}

// Planner applies a workflow's rules to the state of one run. It is not safe for concurrent use.
type Planner struct {
	run       *Run
	root      *Place
	places    map[string]*Place
	decisions []Decision
	// supplied is set in a preview.
	supplied func(*Place) map[string]string
}

// New starts a run. Its error is a schema.Problems.
func New(w *workflow.Workflow, request Request) (*Planner, error) {
	root := &Leg{Status: Admitted, Inputs: request.Inputs}
	run := &Run{
		Version:   stateVersion,
		Title:     w.Name,
		Github:    request.Github,
		Vars:      request.Vars,
		Selection: request.Selection,
		Root:      root,
	}
	p, err := Resume(w, run)
	if err != nil {
		return nil, err
	}
	scope := p.workflowScope(root.Inputs)
	title, err := w.RunName.Eval(scope)
	if err != nil {
		return nil, err
	}
	if text := strings.TrimSpace(title.Text()); text != "" {
		run.Title = text
	}
	return p, root.need(w.Concurrency, scope)
}

// Resume continues a stored run of the same workflow.
func Resume(w *workflow.Workflow, run *Run) (*Planner, error) {
	if run.Version != stateVersion {
		return nil, fmt.Errorf("the run is stored in format %d, and this version reads format %d", run.Version, stateVersion)
	}
	p := &Planner{run: run, root: &Place{Leg: run.Root, called: w}}
	p.places = map[string]*Place{"": p.root}
	fits := p.root.fits() && p.root.walk(func(place *Place) bool {
		p.places[place.Leg.Key] = place
		return place.fits()
	})
	if !fits {
		return nil, errors.New("the stored run belongs to a different workflow")
	}
	return p, nil
}

func (p *Place) fits() bool {
	if p.Leg.Jobs == nil {
		return true
	}
	if p.called == nil || len(p.called.Jobs) != len(p.Leg.Jobs) {
		return false
	}
	for i, job := range p.Leg.Jobs {
		if job.ID != p.called.Jobs[i].ID {
			return false
		}
	}
	return true
}

// State returns the run, for storing or showing. The caller must not change it.
func (p *Planner) State() *Run { return p.run }

// Done reports whether the run has ended.
func (p *Planner) Done() bool { return p.run.Root.Status == Completed }

// Admit records that a blocked leg now holds its group.
func (p *Planner) Admit(key string) {
	if leg := p.places[key].Leg; leg.Status == Blocked {
		leg.Status = Admitted
	}
}

// Cancel asks a leg to stop; the key "" is the whole run. The reason completes "Cancelled ...".
func (p *Planner) Cancel(key, reason string) { p.places[key].Leg.cancel(reason) }

func (l *Leg) cancel(reason string) {
	if l.Status != Completed && l.Cancellation == "" {
		l.Cancellation = reason
	}
}

// Refuse fails a blocked leg that will not get its group.
func (p *Planner) Refuse(key string, cause result.Cause, message string) {
	if place := p.places[key]; place.Leg.Status == Blocked {
		place.Leg.Jobs = nil
		place.Leg.fail(&result.Fault{Cause: cause, Message: message, Location: place.pos().String()})
	}
}

// Finish records the result of a started leg.
func (p *Planner) Finish(key string, outcome result.Job) {
	place := p.places[key]
	if leg := place.Leg; leg.Status == Active {
		leg.Status = Completed
		leg.Conclusion = outcome.Conclusion
		leg.Fault = outcome.Fault
		leg.Refused = outcome.Refused
		place.Job.mergeOutputs(expr.ObjectOf(outcome.Outputs).Value())
	}
}

// mergeOutputs lets the leg that ends last win, except with an empty value.
func (j *Job) mergeOutputs(outputs expr.Value) {
	if outputs.Kind() == expr.KindUnknown || j.Outputs.Kind() == expr.KindUnknown {
		j.Outputs = expr.Unknown()
		return
	}
	for name, value := range outputs.Object().All() {
		if value.String() != "" {
			if j.Outputs.Object() == nil {
				j.Outputs = expr.NewObject().Value()
			}
			j.Outputs.Object().Set(name, value)
		}
	}
}

// fail ends a leg for a mistake in its workflow.
func (l *Leg) fail(err error) {
	l.Status = Completed
	l.Conclusion = result.Failure
	l.Fault = ConfigFault(err)
	l.Rejected = true
}

// ConfigFault describes an error from parsing or evaluating a file, unless it has a cause already.
func ConfigFault(err error) *result.Fault {
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		return fault
	}
	fault := &result.Fault{Cause: result.CauseConfig, Message: err.Error()}
	if problems, ok := errors.AsType[schema.Problems](err); ok {
		fault.Message = problems[0].Message
		fault.Advice = problems[0].Hint
		fault.Location = problems[0].Pos.String()
	}
	return fault
}

func (l *Leg) skip(reason string) {
	l.Status = Completed
	l.Conclusion = result.Skipped
	l.Reason = reason
}

// need adds the group of a `concurrency` key to those that the leg must hold.
func (l *Leg) need(concurrency *schema.Node, scope expr.Scope) error {
	group, err := workflow.EvalConcurrency(concurrency, scope)
	if group != nil {
		l.Groups = append(l.Groups, *group)
	}
	return err
}
