package plan

import (
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"iter"
	"strings"
)

// Place is a leg together with what surrounds it. For the root only Leg is set.
type Place struct {
	Leg *Leg
	Job *Job
	// Definition is the job in Workflow's file.
	Definition *workflow.Job
	Workflow   *workflow.Workflow
	// Caller is the call that the job is part of.
	Caller *Place
	// called is the workflow that this leg runs, if it is a call or the root.
	called *workflow.Workflow
}

// inner returns the place of the i-th job of a call, with no leg yet.
func (p *Place) inner(i int) *Place {
	place := &Place{Job: p.Leg.Jobs[i], Definition: p.called.Jobs[i], Workflow: p.called, Caller: p}
	if call := place.Definition.Call; call != nil {
		place.called = call.Workflow
	}
	return place
}

func (p *Place) with(leg *Leg) *Place {
	place := *p
	place.Leg = leg
	return &place
}

// walk yields every leg below p, a call before its jobs.
func (p *Place) walk(yield func(*Place) bool) bool {
	for i, job := range p.Leg.Jobs {
		inner := p.inner(i)
		for _, leg := range job.Legs {
			if place := inner.with(leg); !yield(place) || !place.walk(yield) {
				return false
			}
		}
	}
	return true
}

// IsJob reports whether the leg shows as a job. A call that was entered shows through
// its own jobs, unless it has a fault of its own, or waits to be entered again.
func (p *Place) IsJob() bool {
	return p.Leg.Jobs == nil || p.Leg.Fault != nil || p.Leg.Status == Blocked
}

// Legs yields the legs that show as jobs, in the order of the files. A job whose
// needs have not ended is given a stand-in leg.
func (p *Planner) Legs() iter.Seq[*Place] {
	return func(yield func(*Place) bool) { p.root.show(yield) }
}

func (p *Place) show(yield func(*Place) bool) bool {
	if p.IsJob() && !yield(p) {
		return false
	}
	for i, job := range p.Leg.Jobs {
		inner := p.inner(i)
		legs := job.Legs
		if legs == nil && !job.Unselected {
			legs = []*Leg{{
				Key:    inner.key(),
				Name:   inner.qualify(cmp.Or(inner.Definition.Name.Text(), job.ID)),
				Status: Pending,
				Reason: "waiting for the jobs that it needs",
			}}
		}
		for _, leg := range legs {
			if !inner.with(leg).show(yield) {
				return false
			}
		}
	}
	return true
}

func (p *Place) key() string { return strings.TrimPrefix(p.Caller.Leg.Key+"/"+p.Job.ID, "/") }

// CacheModes lists the cache-mode that applies in each workflow, from the outermost to the leg's own.
func (p *Place) CacheModes() []string {
	if p.Caller == nil {
		return nil
	}
	return append(p.Caller.CacheModes(), cmp.Or(p.Definition.Root.Get("cache-mode"), p.Workflow.Root.Get("cache-mode")).Text())
}

// Permissions returns the leg's, which a call can only shrink. Fallback is for a run's own workflow that sets none.
func (p *Place) Permissions(fallback *workflow.Permissions) *workflow.Permissions {
	own := cmp.Or(p.Definition.Permissions, p.Workflow.Permissions)
	if p.Caller.Caller == nil {
		return cmp.Or(own, fallback)
	}
	granted := p.Caller.Permissions(fallback)
	return cmp.Or(own, granted).Within(granted)
}

// Matrices returns the leg's matrix values over those of its callers, or nil.
func (p *Place) Matrices() *expr.Object {
	if p.Caller == nil {
		return nil
	}
	outer := p.Caller.Matrices()
	if outer == nil {
		return p.Leg.Matrix
	}
	return outer.Clone().Merge(p.Leg.Matrix)
}

func (p *Place) pos() schema.Pos {
	if p.Definition == nil {
		return p.called.Root.Pos
	}
	return p.Definition.Pos
}
