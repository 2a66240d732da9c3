package plan

import (
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
)

// Preview plays the run through as if every job succeeded. An output is known if
// supplied returns it or if it needs no step; what depends on any other is deferred.
func (p *Planner) Preview(supplied func(*Place) map[string]string) {
	p.supplied = supplied
	for !p.Done() {
		for _, decision := range p.Advance() {
			switch decision.Action {
			case Acquire:
				p.Admit(decision.Leg.Key)
			case Start:
				p.Finish(decision.Leg.Key, result.Job{Conclusion: result.Success})
				p.mergeOutputs(decision.Place, p.assumedOutputs(decision.Place).Value())
			case Stop, Ended:
			}
		}
	}
}

func (p *Planner) assumedOutputs(place *Place) *expr.Object {
	s := p.legScope(place)
	for _, name := range []string{"steps", "env", "job", "runner", "secrets"} {
		s.contexts.Set(name, expr.Unknown())
	}
	outputs := expr.NewObject()
	for name, output := range place.Definition.Outputs.Entries() {
		value, err := valueOrUnknown(output, s)
		if err != nil {
			value = expr.Unknown() // In a real run, the job itself would report the error.
		}
		outputs.Set(name.Text(), value)
	}
	return outputs
}

// supply overrides the outputs of a job that has ended, be it steps, a call or deferred.
func (p *Planner) supply(job *Job) {
	for _, leg := range job.Legs {
		if outputs := p.supplied(p.places[leg.Key]); len(outputs) > 0 {
			job.Outputs = job.Outputs.Object().Clone().Merge(expr.ObjectOf(outputs)).Value()
		}
	}
}
