package plan

import (
	"baton/internal/base/clip"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// expand decides a job whose needs have ended: its `if`, then its matrix, then each leg.
func (p *Planner) expand(place *Place) {
	job := place.Job
	for _, need := range place.Definition.Needs {
		needed := place.Caller.job(need.Text())
		job.Ancestors = job.Ancestors.join(needed.Ancestors).join(ancestryOf(needed.Result))
	}
	job.Reconsidered = place.Caller.Leg.Cancellation != ""
	wanted, err := place.Definition.If.Test(p.jobScope(place))
	if !wanted || err != nil {
		leg := p.placeholder(place)
		if p.settle(leg, err) {
			leg.Conclusion = undecided
			job.Outputs = expr.Unknown()
		} else if err == nil {
			leg.skip(place.skipReason())
		}
		return
	}
	combinations, err := p.combinations(place)
	if err != nil {
		if p.settle(p.placeholder(place), err) {
			job.Outputs = expr.Unknown()
		}
		return
	}

	before := p.budget.mark()
	if err := p.addLegs(place, combinations, before); err != nil {
		p.dropLegs(job, before)
		p.placeholder(place).fail(err)
	}
}

// dropLegs takes back the legs that a job has been given since a mark.
func (p *Planner) dropLegs(job *Job, before mark) {
	for _, leg := range job.Legs {
		delete(p.places, leg.Key)
	}
	job.Legs = nil
	p.budget.restore(before)
}

// addLegs gives a job a leg for each combination. It stops with an error as soon as they cost more than the run may spend.
func (p *Planner) addLegs(place *Place, combinations []workflow.Combination, before mark) error {
	job := place.Job
	for i, combination := range combinations {
		job.Legs = append(job.Legs, &Leg{Index: i, Matrix: combination.Values, Status: Pending})
	}
	for i, leg := range job.Legs {
		legPlace := p.register(place, leg)
		if !p.run.Selection.keeps(leg.Matrix) {
			leg.Name = place.qualify(p.bestName(legPlace, combinations[i]))
			leg.skip("left out by the matrix selection")
		} else if p.settle(leg, p.prepare(legPlace, combinations[i])) {
			job.Outputs = expr.Unknown()
		}

		if p.meter.UsedUp() && leg.Fault != nil {
			return leg.Fault
		}
		size := legPlace.legSize()
		p.budget.spent += size
		if p.budget.brokenSince(before) {
			return overBudget(place.pos())
		}
		if err := p.meter.Spend(size * storingWork); err != nil {
			return schema.Problems{{Pos: place.pos(), Message: err.Error()}}
		}
	}
	return nil
}

// settle ends a leg after an error, and does nothing without one.
// In a preview, an error for lack of what a real run would know only defers the leg.
func (p *Planner) settle(l *Leg, err error) (deferred bool) {
	switch {
	case errors.Is(err, expr.ErrUnknown):
		l.Status = Completed
		l.Conclusion = result.Success
		l.Deferred = true
		l.Reason = "it depends on an output"
	case errors.Is(err, workflow.ErrUnavailable) && p.supplied != nil:
		l.Status = Completed
		l.Conclusion = result.Success
		l.Deferred = true
		l.Reason = "its workflow has not been fetched"
	case err != nil:
		l.fail(err)
	}
	return l.Deferred
}

const skippedByCancellation = "cancelled "

func (p *Place) skipReason() string {
	switch reason := p.Caller.Leg.Cancellation; {
	case reason != "":
		return skippedByCancellation + reason
	case p.Job.Ancestors.Unsuccessful && p.Definition.If.Expr.Calls("success"):
		return "a job that it needs did not succeed"
	}
	return "its condition is false"
}

// placeholder gives a job that has no matrix to expand its one leg.
func (p *Planner) placeholder(place *Place) *Leg {
	leg := &Leg{}
	place.Job.Legs = []*Leg{leg}
	legPlace := p.register(place, leg)
	name := place.Definition.ID
	if place.Definition.Strategy == nil || !place.Definition.Name.Reads("matrix") {
		name = p.bestName(legPlace, workflow.Combination{})
	}
	leg.Name = place.qualify(name)
	return leg
}

func (p *Planner) register(place *Place, leg *Leg) *Place {
	leg.Key = place.key()
	if leg.Matrix != nil {
		leg.Key += fmt.Sprintf("[%d]", leg.Index)
	}
	p.places[leg.Key] = place.with(leg)
	return p.places[leg.Key]
}

func (p *Place) qualify(name string) string {
	if caller := p.Caller.Leg.Name; caller != "" {
		return clip.Text(caller+" / "+name, MaxName)
	}
	return name
}

func (p *Planner) combinations(place *Place) ([]workflow.Combination, error) {
	strategy, err := place.Definition.Strategy.Eval(p.jobScope(place))
	if err != nil {
		return nil, err
	}
	var combinations []workflow.Combination
	if matrix := strategy.Get("matrix"); matrix != nil {
		if combinations, err = workflow.ExpandMatrix(matrix, p.meter); err != nil {
			return nil, err
		}
	}
	if len(combinations) == 0 {
		combinations = []workflow.Combination{{}}
	}
	place.Job.FailFast = strategy.Get("fail-fast") == nil || strategy.Get("fail-fast").True()
	place.Job.MaxParallel = len(combinations)
	if limit := strategy.Get("max-parallel").Value().Number(); limit >= 1 {
		place.Job.MaxParallel = int(min(limit, math.MaxInt32))
	}
	return combinations, nil
}

func (s Selection) keeps(matrix *expr.Object) bool {
	for key, wanted := range s.Matrix {
		if value, has := matrix.Lookup(key); has && !MatchesAny(value, wanted) {
			return false
		}
	}
	return true
}

// MatchesAny reports whether a matrix value is one of those that a user typed.
func MatchesAny(value expr.Value, typed []string) bool {
	return slices.ContainsFunc(typed, func(text string) bool {
		return strings.EqualFold(value.String(), text) || value.Kind() == expr.KindNumber && expr.Equal(value, expr.String(text))
	})
}
