package plan

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"fmt"
	"iter"
)

// Describe returns what the plan alone knows of a leg that shows as a job.
func (p *Planner) Describe(place *Place) report.Job {
	leg := place.Leg
	job := report.Job{
		Key:         leg.Key,
		Name:        leg.Name,
		Workflow:    p.root.called.Location.Path,
		Title:       p.run.Title,
		Matrix:      place.Matrices(),
		Environment: leg.Environment,
		Reason:      leg.Reason,
		Tolerated:   leg.ContinueOnError && leg.Broken(),
	}
	if place.Job != nil {
		job.ID = place.Job.ID
		_, job.Needs = place.needs()
		if leg.Conclusion == result.Failure && len(job.Needs) > 0 {
			job.Reliance = p.Reliance(leg.Key, leg.Fault)
		}
	} else {
		job.Name = job.Title
	}
	switch {
	case leg.Status == Blocked:
		job.Reason = fmt.Sprintf("waiting for concurrency group '%s'", leg.Awaited())
	case leg.Status == Pending && job.Reason == "":
		job.Reason = "waiting for its turn under max-parallel"
		for caller := place.Caller; caller != nil; caller = caller.Caller {
			if caller.Leg.Status != Active { // That happens in a re-run.
				job.Reason = "waiting for its workflow to go on"
			}
		}
	}
	job.Conclusion = leg.Conclusion
	return job
}

// needs returns the ids that lead to a leg, each followed by a slash, and what it and its callers need.
func (p *Place) needs() (path string, needs []string) {
	if p == nil || p.Job == nil {
		return "", nil
	}
	path, needs = p.Caller.needs()
	for _, need := range p.Definition.Needs {
		needs = append(needs, path+need.Text())
	}
	return path + p.Job.ID + "/", needs
}

// Conclusion sums up a run that has ended.
// A job that ran out of time shows as cancelled, as on GitHub, but it fails the whole.
func (p *Planner) Conclusion() result.Conclusion {
	for place := range p.Legs() {
		if place.Leg.Broken() && !place.Leg.ContinueOnError {
			return result.Failure
		}
	}
	return p.run.Root.Conclusion
}

// Position sorts legs in the order of the files.
func (p *Place) Position() string {
	if p.Caller == nil {
		return ""
	}
	return fmt.Sprintf("%s%05d%03d", p.Caller.Position(), p.Caller.called.JobIndex(p.Job.ID), p.Leg.Index)
}

// Place returns the leg that has a key, or nil.
func (p *Planner) Place(key string) *Place { return p.places[key] }

// Workflow returns the workflow that the event started.
func (p *Planner) Workflow() *workflow.Workflow { return p.root.called }

// BlockedWithin yields the legs that wait for a concurrency group, among the leg that has a key and all that it calls.
func (p *Planner) BlockedWithin(key string) iter.Seq[*Place] {
	return func(yield func(*Place) bool) {
		visit := func(place *Place) bool { return place.Leg.Status != Blocked || yield(place) }
		if top := p.places[key]; top != nil && visit(top) {
			top.walk(visit)
		}
	}
}
