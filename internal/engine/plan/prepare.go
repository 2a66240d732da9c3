package plan

import (
	"baton/internal/base/clip"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"errors"
	"strings"
)

// GitHub's defaults, in minutes.
const (
	defaultTimeout       = 360
	maxTimeout           = 5 * 24 * 60
	defaultCancelTimeout = 5
	minCancelTimeout     = 1
)

// name follows GitHub: a name that holds an expression gets no matrix suffix.
func (p *Planner) name(place *Place, combination workflow.Combination) (string, error) {
	written := place.Definition.Name
	evaluated, err := written.Eval(p.legScope(place))
	if text := strings.TrimSpace(evaluated.Text()); err == nil && text != "" {
		text = clip.Text(text, MaxName)
		if written.Constant() {
			return combination.Name(text), nil
		}
		return text, nil
	}
	return combination.Name(place.Definition.ID), err
}

// bestName is for a leg that will not run, so that a bad name is of no consequence.
func (p *Planner) bestName(place *Place, combination workflow.Combination) string {
	name, _ := p.name(place, combination)
	return name
}

// prepare evaluates what must be known of a leg before it starts.
// It fills in all that it can even after an error, since a preview shows a deferred leg with what is known of it.
func (p *Planner) prepare(place *Place, combination workflow.Combination) error {
	leg := place.Leg
	definition := place.Definition
	scope := p.legScope(place)

	var first firstError
	name, err := p.name(place, combination)
	first.note(err)
	leg.Name = place.qualify(name)
	if definition.Call == nil {
		first.note(leg.locate(definition, scope))
	}
	first.note(knownError(leg.need(definition.Concurrency, scope)))
	if first.err != nil {
		return first.err
	}

	if definition.Call == nil {
		return knownError(leg.limit(definition, scope))
	}
	if place.called == nil {
		return definition.Call.Unavailable
	}
	leg.Inputs, err = p.callInputs(definition.Call, scope)
	if err != nil {
		return err
	}
	leg.Inputs = p.budget.share(leg.Inputs)
	return knownError(leg.need(place.called.Concurrency, p.workflowScope(leg.Inputs)))
}

// firstError keeps the first error of some evaluations that must all take place.
type firstError struct{ err error }

func (f *firstError) note(err error) {
	if f.err == nil {
		f.err = err
	}
}

// knownError drops ErrUnknown, for values that do not change a preview.
func knownError(err error) error {
	if errors.Is(err, expr.ErrUnknown) {
		return nil
	}
	return err
}

// locate evaluates where the leg runs.
func (l *Leg) locate(definition *workflow.Job, scope expr.Scope) error {
	runsOn, err := definition.RunsOn.Eval(scope)
	if err != nil {
		return err
	}
	l.Labels = append(runsOn.Texts(), runsOn.Get("labels").Texts()...)
	l.RunnerGroup = runsOn.Get("group").Text()
	if l.Labels == nil && l.RunnerGroup == "" {
		return schema.Problems{{Pos: runsOn.Pos, Message: "'runs-on' names no label and no group"}}
	}
	image, err := definition.Container.EvalKey(scope, "image")
	l.Container = strings.TrimPrefix(strings.TrimSpace(image.Text()), "docker://")
	return err
}

// limit evaluates the rules under which the leg runs. One that fails does not stop the others,
// so that continue-on-error also holds for a leg whose environment is a mistake.
func (l *Leg) limit(definition *workflow.Job, scope expr.Scope) error {
	var first firstError
	environment, err := definition.Environment.EvalKey(scope, "name")
	first.note(err)
	l.Environment = environment.Text()

	tolerant, err := definition.ContinueOnError.Eval(scope)
	first.note(err)
	l.ContinueOnError = tolerant.True()

	timeout, err := definition.Timeout.Eval(scope)
	first.note(err)
	l.TimeoutMinutes = minutes(timeout, defaultTimeout)

	cancelTimeout, err := definition.CancelTimeout.Eval(scope)
	first.note(err)
	l.CancelTimeoutMinutes = max(minutes(cancelTimeout, defaultCancelTimeout), minCancelTimeout)
	return first.err
}

func minutes(n *schema.Node, fallback float64) float64 {
	if value := n.Value().Number(); value > 0 {
		return min(value, maxTimeout)
	}
	return fallback
}

func (p *Planner) callInputs(call *workflow.Call, scope expr.Scope) (*expr.Object, error) {
	given := map[string]*schema.Node{}
	for name, value := range call.With.Entries() {
		given[strings.ToLower(name.Text())] = value
	}
	inputs := expr.NewObject()
	for _, input := range call.Workflow.Event("workflow_call").Inputs {
		source := given[strings.ToLower(input.Name)]
		sourceScope := scope
		if source == nil {
			source = input.Default
			sourceScope = p.workflowScope(inputs)
		}
		switch evaluated, err := source.Eval(sourceScope); {
		case errors.Is(err, expr.ErrUnknown):
			inputs.Set(input.Name, expr.Unknown())
		case err != nil:
			return nil, err
		case source == nil:
			inputs.Set(input.Name, input.Zero())
		default:
			value, problem := input.Accept(evaluated)
			if problem != nil {
				return nil, schema.Problems{*problem}
			}
			inputs.Set(input.Name, value)
		}
	}
	return inputs, nil
}
