// Package runner takes jobs from a coordinator and runs them on one machine.
package runner

import (
	"baton/internal/engine/result"
	"baton/internal/job"
	"context"
	"sync"
)

// Coordinator hands out jobs.
type Coordinator interface {
	// Claim waits for a job. It reports false when no more will come.
	Claim() (Lease, bool)
}

// Job is a job with those who follow it.
type Job interface {
	job.Observer
	Spec() *job.Spec
	// Cancelled ends when the job should wind down.
	Cancelled() context.Context
}

// Lease is a runner's hold on one job.
type Lease interface {
	Job
	// Finish must be called once, and last.
	Finish(result.Job)
}

// Runner runs several jobs at once.
type Runner struct {
	Machine   job.Machine
	Slots     int
	Placement Placement
	Allowance Allowance
}

// Serve returns when the coordinator has no more jobs. Ending ctx kills those that
// run, and ends each later one at once.
func (r *Runner) Serve(ctx context.Context, coordinator Coordinator) {
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, r.Slots)
	for {
		slots <- struct{}{}
		lease, ok := coordinator.Claim()
		if !ok {
			return
		}
		running.Go(func() {
			defer func() { <-slots }()
			lease.Finish(r.Run(ctx, lease))
		})
	}
}

// Run carries one job through. Ending ctx kills it.
func (r *Runner) Run(ctx context.Context, lease Job) result.Job {
	spec := *lease.Spec()
	if refusal, refused := r.Placement.place(&spec); refused {
		return refusal
	}
	allotment, fault := r.Allowance.allot(lease, &spec)
	if fault != nil {
		if fault.Cause == result.CauseCancelled {
			return result.Job{Conclusion: result.Cancelled, Fault: fault}
		}
		return result.Job{Conclusion: result.Failure, Fault: fault, Refused: true}
	}
	spec.Signatures = r.Allowance.Policy.Signatures
	done := job.Run(ctx, lease.Cancelled(), &spec, r.Machine, lease)
	done.Devices = allotment.Names()
	if done.Lingering { // a process that would not die may still be using them
		allotment.Withhold()
	} else {
		allotment.Release()
	}
	return done
}
