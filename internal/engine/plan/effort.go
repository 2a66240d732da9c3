package plan

import "baton/internal/workflow/expr"

// Amounts of work, in the units of an expr.Meter.
const (
	// maxJobWork bounds the expressions of one job with all of its legs. It takes about a second at worst.
	maxJobWork = 512 << 20
	// quickJobWork is what a quick ration allows one job.
	quickJobWork = 32 << 20
	// storingWork is for storing one byte that a leg adds to the budget.
	storingWork = 4
	// maxRunWork bounds a run's own name and concurrency group, and the secrets that one call passes on.
	maxRunWork = 32 << 20
	// decisionWork is for storing what one decision brings about.
	decisionWork = 128 << 10
)

// metered does some work whose expressions share one meter. It reports whether that was enough.
func (p *Planner) metered(allowed int, work func()) bool {
	meter := expr.NewMeter(allowed)
	p.meter = meter
	work()
	p.meter = nil
	p.ration.use(meter.Used())
	return !meter.UsedUp()
}

// expandOrPostpone expands a job, and reports true. If the job is too much work for a quick ration, it leaves the job as it
// was, and ends the ration.
func (p *Planner) expandOrPostpone(place *Place) bool {
	expand := func() { p.expand(place) }
	if p.ration == nil || !p.ration.quick {
		p.metered(maxJobWork, expand)
		return true
	}

	job := *place.Job
	before := p.budget.mark()
	if p.metered(quickJobWork, expand) {
		return true
	}
	p.dropLegs(place.Job, before)
	*place.Job = job
	p.ration.left = 0
	p.interrupt(place)
	return false
}

// interrupt leaves a place for the next ration.
func (p *Planner) interrupt(place *Place) {
	p.interrupted = true
	p.stir(place)
}

// Ration bounds what some planners do together before others get a turn. A nil Ration has no end.
type Ration struct {
	left  int
	quick bool
}

// NewRation returns a ration for about that many decisions. The job that uses it up is still decided whole.
func NewRation(decisions int) *Ration { return &Ration{left: decisions * decisionWork} }

// NewQuickRation is like NewRation, but leaves undecided a job whose expressions take more than a few hundredths of a second.
func NewQuickRation(decisions int) *Ration {
	return &Ration{left: decisions * decisionWork, quick: true}
}

func (r *Ration) use(work int) {
	if r != nil {
		r.left -= work
	}
}

func (r *Ration) usedUp() bool { return r != nil && r.left <= 0 }

// Limit has Advance draw on a ration from now on.
func (p *Planner) Limit(ration *Ration) {
	p.ration = ration
	p.interrupted = false
}

// Interrupted reports whether Advance has left something undone since Limit. With a new ration, it goes on from there.
func (p *Planner) Interrupted() bool { return p.interrupted && !p.Done() }

// stir has Advance and Changes look at a place again. They find it by way of its callers.
func (p *Planner) stir(place *Place) {
	for ; place != nil; place = place.Caller {
		if place.Leg != nil {
			place.Leg.settled = false
		}
		if place.Job != nil {
			place.Job.settled = false
			p.touch(place)
		}
	}
}

// touch has Changes look at a job and its legs.
func (p *Planner) touch(place *Place) {
	if !place.Job.touched {
		place.Job.touched = true
		p.touched = append(p.touched, place)
	}
}

// unsettleJobs has Advance look at each job of a call.
func (l *Leg) unsettleJobs() {
	l.settled = false
	for _, job := range l.Jobs {
		job.settled = false
	}
}

// unsettleDependents has Advance look at the jobs that need a job.
func (p *Place) unsettleDependents() {
	for _, i := range p.Definition.NeededBy {
		p.Caller.Leg.Jobs[i].settled = false
	}
}
