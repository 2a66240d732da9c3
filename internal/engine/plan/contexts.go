package plan

import (
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
)

// scope serves the expressions that are evaluated before a job reaches a runner.
type scope struct {
	contexts *expr.Object
	// place is set where status functions may be called.
	place *Place
	meter *expr.Meter
}

// Meter implements expr.Metered.
func (s scope) Meter() *expr.Meter { return s.meter }

func (s scope) Context(name string) expr.Value { return s.contexts.Get(name) }

// Call answers the status functions: success, failure, cancelled and always.
func (s scope) Call(name string, args []expr.Value) (expr.Value, error) {
	cancelled := s.place.Caller.Leg.Cancellation != ""
	ancestors := s.place.Job.Ancestors
	if len(args) > 0 {
		ancestors = Ancestry{}
	}
	for _, id := range args {
		if _, needed := s.contexts.Get("needs").Object().Lookup(id.String()); !needed {
			return expr.Value{}, fmt.Errorf("%s('%s') names a job that is not in 'needs'", name, id)
		}
		ancestors = ancestors.join(ancestryOf(s.place.Caller.job(id.String()).Result))
	}
	switch {
	case name == "always":
		return expr.Bool(true), nil
	case name == "cancelled":
		return expr.Bool(cancelled), nil
	case name == "failure":
		return expr.Bool(ancestors.Failed && !cancelled), nil
	case ancestors.Undecided && !ancestors.Unsuccessful:
		return expr.Unknown(), nil
	}
	return expr.Bool(!ancestors.Unsuccessful && !cancelled), nil
}

func ancestryOf(conclusion result.Conclusion) Ancestry {
	return Ancestry{
		Failed:       conclusion == result.Failure,
		Unsuccessful: conclusion != result.Success && conclusion != undecided,
		Undecided:    conclusion == undecided,
	}
}

func (a Ancestry) join(b Ancestry) Ancestry {
	return Ancestry{
		Failed:       a.Failed || b.Failed,
		Unsuccessful: a.Unsuccessful || b.Unsuccessful,
		Undecided:    a.Undecided || b.Undecided,
	}
}

func (p *Planner) workflowScope(inputs *expr.Object) scope {
	contexts := expr.NewObject()
	contexts.Set("github", p.run.Github.Value())
	contexts.Set("vars", p.run.Vars.Value())
	contexts.Set("inputs", inputs.Value())
	return scope{contexts: contexts, meter: p.meter}
}

func (p *Planner) jobScope(place *Place) scope {
	needs := expr.NewObject()
	for _, need := range place.Definition.Needs {
		job := place.Caller.job(need.Text())
		needs.Set(job.ID, job.context())
	}
	s := p.workflowScope(place.Caller.Leg.Inputs)
	s.contexts.Set("needs", needs.Value())
	s.place = place
	return s
}

// context is the job's entry in `needs` or `jobs`.
func (j *Job) context() expr.Value {
	conclusion := expr.String(string(j.Result))
	outputs := j.Outputs
	if j.Result == undecided {
		conclusion = expr.Unknown()
	}
	if outputs.Kind() == expr.KindNull {
		outputs = expr.NewObject().Value()
	}
	return expr.NewObject().Set("result", conclusion).Set("outputs", outputs).Value()
}

func (p *Planner) legScope(place *Place) scope {
	s := p.jobScope(place)
	s.contexts.Set("strategy", expr.NewObject().
		Set("fail-fast", expr.Bool(place.Job.FailFast)).
		Set("job-index", expr.Number(float64(place.Leg.Index))).
		Set("job-total", expr.Number(float64(len(place.Job.Legs)))).
		Set("max-parallel", expr.Number(float64(place.Job.MaxParallel))).Value())
	if place.Leg.Matrix != nil {
		s.contexts.Set("matrix", place.Leg.Matrix.Value())
	}
	return s
}

// Contexts returns a started leg's github, vars, inputs, needs, strategy and matrix.
// Nothing in them changes afterwards.
func (p *Planner) Contexts(place *Place) *expr.Object { return p.legScope(place).contexts }

// Secrets returns those of the run's secrets that reach a leg through its callers.
func (p *Planner) Secrets(place *Place, all *expr.Object) (*expr.Object, error) {
	call := place.Caller
	if call == p.root {
		return all, nil
	}
	outer, err := p.Secrets(call, all)
	if err != nil || call.Definition.Call.InheritSecrets {
		return outer, err
	}
	s := p.legScope(call)
	s.contexts.Set("secrets", outer.Value())
	s.meter = expr.NewMeter(maxRunWork)
	passed, err := call.Definition.Call.Secrets.Eval(s)
	if err != nil {
		return nil, err
	}
	secrets := expr.NewObject()
	if token, ok := all.Lookup("GITHUB_TOKEN"); ok {
		secrets.Set("GITHUB_TOKEN", token)
	}
	for name, value := range passed.Entries() {
		secrets.SetString(name.Text(), value.Text())
	}
	return secrets, nil
}

func valueOrUnknown(n *schema.Node, s expr.Scope) (expr.Value, error) {
	evaluated, err := n.Eval(s)
	if errors.Is(err, expr.ErrUnknown) {
		return expr.Unknown(), nil
	}
	if err != nil {
		return expr.Value{}, err
	}
	return evaluated.Value(), nil
}
