package plan

import (
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"fmt"
	"slices"
	"strings"
)

// Advance moves the run as far as its recorded results and its ration allow, and returns what to do.
// Each decision is made once. It looks only at the jobs to which something has happened, however large the run is.
func (p *Planner) Advance() []Decision {
	p.advanceLeg(p.root)
	decisions := p.decisions
	p.decisions = nil
	return decisions
}

func (p *Planner) decide(action Action, place *Place) {
	p.ration.use(decisionWork)
	p.decisions = append(p.decisions, Decision{Action: action, Place: place})
}

func (p *Planner) advanceLeg(place *Place) {
	leg := place.Leg
	if leg.Cancellation != "" && leg.Status != Active && leg.Status != Completed {
		leg.Status = Completed
		leg.Conclusion = result.Cancelled
		leg.Fault = CancelFault(leg.Cancellation)
		leg.Jobs = nil // Only a call that was reopened has any at this point.
	}
	if leg.Status == Admitted {
		p.launch(place)
	}
	switch {
	case leg.Status != Active:
	case leg.Jobs != nil:
		p.advanceCall(place)
	case leg.Cancellation != "" && !leg.Stopping:
		leg.Stopping = true
		p.decide(Stop, place)
	}
	if leg.Status == Completed && !leg.Announced {
		leg.Announced = true
		p.decide(Ended, place)
	}
}

// CancelFault describes a cancellation for the given reason.
func CancelFault(reason string) *result.Fault {
	return &result.Fault{Cause: result.CauseCancelled, Message: "Cancelled " + reason, OfJob: true}
}

// launch asks for the leg's next concurrency group or, when it holds them all, starts it.
func (p *Planner) launch(place *Place) {
	leg := place.Leg
	switch {
	case leg.Requested < len(leg.Groups):
		group := leg.Groups[leg.Requested]
		if place.holds(group.Group) {
			const message = "Deadlock: concurrency group '%s' is already held by the workflow or job that this one is part of"
			leg.fail(schema.Problems{{
				Pos:     place.pos(),
				Message: fmt.Sprintf(message, group.Group),
				Hint:    "give one of them another group",
			}})
			return
		}
		leg.Status = Blocked
		leg.Requested++
		p.ration.use(decisionWork)
		p.decisions = append(p.decisions, Decision{Action: Acquire, Place: place, Concurrency: group})
	case place.called != nil:
		leg.Status = Active
		if leg.Jobs == nil { // A call that was reopened keeps its jobs.
			p.enter(place)
		}
	default:
		leg.Status = Active
		p.decide(Start, place)
	}
}

// enter gives a call its jobs, if the budget has room for them.
func (p *Planner) enter(call *Place) {
	size := call.jobsSize()
	if p.Size()+size > Budget {
		call.Leg.fail(overBudget(call.pos()))
		return
	}
	p.budget.spent += size
	p.ration.use(size)
	call.addJobs()
	if call == p.root {
		p.applySelection()
	}
}

func (p *Place) addJobs() {
	for _, definition := range p.called.Jobs {
		p.Leg.Jobs = append(p.Leg.Jobs, &Job{ID: definition.ID})
	}
}

// holds reports whether the leg, or any of its callers, has asked for a group.
func (p *Place) holds(group string) bool {
	for ; p != nil; p = p.Caller {
		for _, held := range p.Leg.Groups[:p.Leg.Requested] {
			if strings.EqualFold(held.Group, group) {
				return true
			}
		}
	}
	return false
}

// applySelection leaves out the jobs that are neither selected nor needed by one that is.
func (p *Planner) applySelection() {
	if len(p.run.Selection.Jobs) == 0 {
		return
	}
	w := p.root.called
	jobs := p.run.Root.Jobs
	wanted := make([]bool, len(jobs))
	for _, id := range p.run.Selection.Jobs {
		if i := w.JobIndex(id); i >= 0 {
			wanted[i] = true
		}
	}
	for _, i := range slices.Backward(w.Order) {
		if !wanted[i] {
			jobs[i].Unselected = true
			jobs[i].Result = result.Skipped
			p.touch(p.root.inner(i))
			continue
		}
		for _, need := range w.Jobs[i].Needs {
			wanted[w.JobIndex(need.Text())] = true
		}
	}
}

// advanceCall visits jobs after their needs, so one pass reaches all that can move.
func (p *Planner) advanceCall(call *Place) {
	if call.Leg.settled {
		return
	}
	call.Leg.settled = true
	for _, i := range call.called.Order {
		job := call.Leg.Jobs[i]
		if job.settled {
			continue
		}
		if p.ration.usedUp() {
			p.interrupt(call)
			return
		}
		job.settled = true
		if job.Result == "" && (job.Legs != nil || call.needsMet(i)) {
			p.advanceJob(call.inner(i))
		}
	}
	p.concludeCall(call)
}

// concludeCall ends a call if all of its jobs have ended.
func (p *Planner) concludeCall(call *Place) {
	var combined result.Conclusion
	for _, i := range slices.Backward(call.called.Order) { // A job that is still open is most likely among the last.
		job := call.Leg.Jobs[i]
		if job.Result == "" {
			return
		}
		combined = worse(combined, job.Result)
	}
	call.Leg.Status = Completed
	call.Leg.Conclusion = combined
	if call.Leg.Cancellation != "" && combined != result.Failure {
		call.Leg.Conclusion = result.Cancelled
	}
	if call.Job != nil {
		p.metered(maxJobWork, func() { p.collectOutputs(call) })
	}
}

func (p *Place) needsMet(i int) bool {
	for _, need := range slices.Backward(p.called.Jobs[i].Needs) {
		if p.job(need.Text()).Result == "" {
			return false
		}
	}
	return true
}

// job returns a job of the call by id.
func (p *Place) job(id string) *Job {
	if i := p.called.JobIndex(id); i >= 0 {
		return p.Leg.Jobs[i]
	}
	return nil
}

// worse returns the conclusion that prevails when two parts make a whole.
func worse(a, b result.Conclusion) result.Conclusion {
	order := []result.Conclusion{result.Skipped, undecided, result.Success, result.Cancelled, result.Failure}
	if slices.Index(order, a) > slices.Index(order, b) {
		return a
	}
	return b
}

func (p *Planner) advanceJob(place *Place) {
	job := place.Job
	p.touch(place)
	if job.Legs == nil && !p.expandOrPostpone(place) {
		return
	}
	if reason := place.Caller.Leg.Cancellation; reason != "" && !job.Reconsidered {
		job.Reconsidered = true
		p.metered(maxJobWork, func() {
			if carryOn, _ := place.Definition.If.Test(p.jobScope(place)); !carryOn {
				job.cancelLegs(reason)
			}
		})
	}
	for again := true; again; {
		again = p.advanceLegs(place)
	}
	var combined result.Conclusion
	for _, leg := range job.Legs {
		switch {
		case leg.Status != Completed:
			return
		case leg.ContinueOnError && leg.Broken():
			combined = worse(combined, result.Success)
		default:
			combined = worse(combined, leg.Conclusion)
		}
	}
	job.Result = combined
	place.unsettleDependents()
	if p.supplied != nil && combined != result.Skipped {
		p.supply(job)
	}
}

// advanceLegs reports whether a leg ended, which may cancel others or make room for one.
func (p *Planner) advanceLegs(place *Place) (ended bool) {
	job := place.Job
	busy := 0
	for _, leg := range job.Legs {
		if leg.Announced {
			continue
		}
		// Legs start in order, so all the busy ones come before the first pending one.
		if leg.Status == Pending && busy < job.MaxParallel && !ended {
			leg.Status = Admitted
		}
		if leg.Status == Pending && leg.Cancellation == "" {
			continue
		}
		// A leg that only waits for its runners needs no look.
		if leg.Status != Active || leg.Jobs != nil && !leg.settled || leg.Cancellation != "" {
			p.advanceLeg(p.places[leg.Key])
		}
		if leg.Status != Completed {
			busy++
			continue
		}
		ended = true
		if job.FailFast && leg.Broken() && !leg.ContinueOnError && !leg.Refused {
			job.cancelLegs(fmt.Sprintf("by fail-fast, because '%s' failed", leg.Name))
		}
	}
	return ended
}

func (j *Job) cancelLegs(reason string) {
	for _, leg := range j.Legs {
		leg.cancel(reason)
	}
}

// collectOutputs evaluates the outputs that a called workflow declares.
func (p *Planner) collectOutputs(call *Place) {
	jobs := expr.NewObject()
	for _, job := range call.Leg.Jobs {
		jobs.Set(job.ID, job.context())
	}
	scope := p.workflowScope(call.Leg.Inputs)
	scope.contexts.Set("jobs", jobs.Value())
	outputs := expr.NewObject()
	for name, output := range call.called.Event("workflow_call").Config.Get("outputs").Entries() {
		value, err := valueOrUnknown(output.Get("value"), scope)
		if err != nil && call.Leg.Conclusion == result.Success {
			call.Leg.fail(err)
		}
		outputs.Set(name.Text(), value)
	}
	p.mergeOutputs(call, outputs.Value())
}
