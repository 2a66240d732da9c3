package coordinator

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"cmp"
	"slices"
)

// Jobs describes every job as it stands now, in the order of the files.
func (c *Coordinator) Jobs() []report.Job {
	c.mu.Lock()
	defer c.mu.Unlock()
	jobs := []report.Job{}
	for i, run := range c.Runs {
		for place := range run.Planner.Legs() {
			jobs = append(jobs, c.describe(i, place))
		}
	}
	return jobs
}

// label is a job's name in the log, after its workflow's if another workflow has a job that is called the same.
func (c *Coordinator) label(index int, place *plan.Place) string {
	own := c.Runs[index].Workflow
	top := place
	if place.Job == nil {
		return own.Name
	}
	for top.Caller.Job != nil {
		top = top.Caller
	}
	written := func(j *workflow.Job) string { return cmp.Or(j.Name.Text(), j.ID) }
	for _, run := range c.Runs {
		if run.Workflow != own && slices.ContainsFunc(run.Workflow.Jobs, func(j *workflow.Job) bool {
			return written(j) == written(top.Definition)
		}) {
			return own.Name + ": " + place.Leg.Name
		}
	}
	return place.Leg.Name
}

func (c *Coordinator) describe(index int, place *plan.Place) report.Job {
	leg := place.Leg
	job := c.Runs[index].Planner.Describe(place)
	l := c.leases[plan.Member{Run: index, Key: leg.Key}]
	switch {
	case l != nil && l.claimed:
		job.Job = l.outcome
		job.Attempts = 1
		job.Log = l.logPath
	case leg.Status == plan.Active:
		job.Reason = "waiting for a free slot"
	case leg.Fault != nil:
		fault := *leg.Fault
		fault.Message = c.masker.String(fault.Message)
		job.Fault = &fault
	}
	job.Conclusion = leg.Conclusion
	job.Steps = append([]result.Step{}, job.Steps...)
	if job.Fault != nil {
		job.Cause = &job.Fault.Cause
	}
	return job
}

// Conclusion sums up the runs once they have ended.
func (c *Coordinator) Conclusion() result.Conclusion {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled {
		return result.Cancelled
	}
	var seen []result.Conclusion
	for _, run := range c.Runs {
		seen = append(seen, run.Planner.Conclusion())
	}
	for _, conclusion := range []result.Conclusion{result.Failure, result.Cancelled, result.Success} {
		if slices.Contains(seen, conclusion) {
			return conclusion
		}
	}
	return result.Skipped
}
