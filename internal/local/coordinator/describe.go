package coordinator

import (
	"baton/internal/engine/drive"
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
	for run, planner := range c.config.Planners {
		for place := range planner.Legs() {
			jobs = append(jobs, c.describe(run, place))
		}
	}
	return jobs
}

func (c *Coordinator) describe(run int, place *plan.Place) report.Job {
	leg := place.Leg
	record := drive.Record{Conclusion: leg.Conclusion, Fault: leg.Fault}
	if queued := c.jobs[plan.Member{Run: run, Key: leg.Key}]; queued != nil {
		c.addTries(&record, queued)
	}
	if len(record.Tries) == 0 && leg.Fault != nil { // No runner has masked it.
		fault := *leg.Fault
		fault.Message = c.masker.String(fault.Message)
		record.Fault = &fault
	}

	described := drive.DescribeJob(c.config.Planners[run].Describe(place), record)
	if len(record.Notices) == 0 {
		// On one machine, the try of a job that was never to be retried says nothing that the job does not.
		described.History = nil
	}
	return described
}

func (c *Coordinator) addTries(record *drive.Record, queued *queuedJob) {
	record.Notices = queued.notices
	for _, l := range queued.tries {
		record.Tries = append(record.Tries, drive.Try{
			Runner:  c.config.RunnerName,
			Result:  l.outcome,
			Started: l.outcome.Started,
			Ended:   l.outcome.Ended,
			LogFile: l.logPath,
		})
		record.Log = l.logPath
	}

	switch queued.state {
	case inQueue:
		record.Waiting = "waiting for a free slot"
	case delayed:
		record.Waiting = drive.AwaitingRetry
	case ended:
		if len(queued.tries) > 0 {
			record.Ended = queued.tries[len(queued.tries)-1].outcome.Ended
		}
	case running:
	}
}

// label returns a job's name in the log. If another workflow has a job of the same name, its workflow's name comes first.
func (c *Coordinator) label(run int, place *plan.Place) string {
	own := c.config.Planners[run].Workflow()
	if place.Job == nil {
		return own.Name
	}
	top := place
	for top.Caller.Job != nil {
		top = top.Caller
	}

	name := writtenName(top.Definition)
	sameName := func(other *workflow.Job) bool { return writtenName(other) == name }
	for _, planner := range c.config.Planners {
		if other := planner.Workflow(); other != own && slices.ContainsFunc(other.Jobs, sameName) {
			return own.Name + ": " + place.Leg.Name
		}
	}
	return place.Leg.Name
}

// writtenName is a job's name as its file has it, before any expression is evaluated.
func writtenName(job *workflow.Job) string { return cmp.Or(job.Name.Text(), job.ID) }

// Conclusion sums up the runs once they have ended.
func (c *Coordinator) Conclusion() result.Conclusion {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled {
		return result.Cancelled
	}
	var seen []result.Conclusion
	for _, planner := range c.config.Planners {
		seen = append(seen, planner.Conclusion())
	}
	for _, conclusion := range []result.Conclusion{result.Failure, result.Cancelled, result.Success} {
		if slices.Contains(seen, conclusion) {
			return conclusion
		}
	}
	return result.Skipped
}
