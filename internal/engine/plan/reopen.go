package plan

import (
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"slices"
	"strings"
)

// Reopen makes a run that has ended run the wanted legs again, and all that depends on them.
// The other legs keep their results. It reports false, and changes nothing, if none is wanted.
func (p *Planner) Reopen(wanted func(*Leg) bool) bool {
	root := p.run.Root
	if root.Jobs == nil && !wanted(root) || root.Jobs != nil && !p.root.reopenJobs(wanted) {
		return false
	}
	root.rewind(Admitted)
	p.takeStock()
	return true
}

// CutShort reports whether the leg failed, was cancelled, or was skipped because its run was.
func (l *Leg) CutShort() bool {
	return l.Conclusion == result.Failure || l.Conclusion == result.Cancelled || SkippedByCancellation(l.Reason)
}

// SkippedByCancellation reads the Reason of a skipped leg.
func SkippedByCancellation(reason string) bool {
	return strings.HasPrefix(reason, skippedByCancellation)
}

// reopenJobs reopens the wanted legs of a call, and the jobs that need them. It reports whether there were any.
func (p *Place) reopenJobs(wanted func(*Leg) bool) (reopened bool) {
	for _, i := range p.called.Order {
		inner := p.inner(i)
		job := inner.Job
		afresh := slices.ContainsFunc(inner.Definition.Needs, func(need *schema.Node) bool {
			return p.job(need.Text()).Result == ""
		})
		for _, leg := range job.Legs {
			switch place := inner.with(leg); {
			case place.IsJob() && wanted(leg) && (leg.Rejected || leg.Conclusion == result.Skipped):
				afresh = true // The leg was never prepared.
			case place.IsJob() && wanted(leg), !place.IsJob() && place.reopenJobs(wanted):
				leg.rewind(Pending)
				job.Result = ""
				job.Reconsidered = false
			}
		}
		if afresh && !job.Unselected {
			*job = Job{ID: job.ID}
		} else if job.Result == "" && len(job.Legs) == 1 {
			job.Outputs = expr.Value{}
		}
		reopened = reopened || job.Result == ""
	}
	return reopened
}

func (l *Leg) rewind(status Status) {
	l.Status = status
	l.Requested = 0
	l.Cancellation = ""
	l.Stopping = false
	l.Conclusion = ""
	l.Fault = nil
	l.Refused = false
	l.Rejected = false
	l.Announced = false
}
