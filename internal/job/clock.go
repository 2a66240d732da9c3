package job

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"context"
	"fmt"
	"sync"
	"time"
)

// clock applies the job's time limit, and the deadline that follows any cancellation.
type clock struct {
	// cancelled ends when the job must wind down, and lifetime when it must stop at once.
	cancelled, lifetime context.Context
	cancel, kill        context.CancelCauseFunc

	limit time.Duration
	// timeout cancels the job at its limit.
	timeout  *time.Timer
	deadline sync.WaitGroup
}

func minutes(n float64) time.Duration { return time.Duration(n * float64(time.Minute)) }

// startClock returns a running clock, which must be stopped.
func startClock(ctx, cancelled context.Context, leg plan.Leg) *clock {
	c := &clock{limit: minutes(leg.TimeoutMinutes)}
	c.cancelled, c.cancel = context.WithCancelCause(cancelled)
	c.lifetime, c.kill = context.WithCancelCause(ctx)
	c.timeout = time.AfterFunc(c.limit, func() {
		c.cancel(&result.Fault{
			Cause:   result.CauseTimeout,
			Message: fmt.Sprintf("The job ran past its limit of %v", c.limit),
			Advice:  "raise the job's timeout-minutes, or find what hangs",
			OfJob:   true,
		})
	})
	c.deadline.Go(func() { c.killAfterCancellation(minutes(leg.CancelTimeoutMinutes)) })
	return c
}

// killAfterCancellation kills a job that is still running when grace has passed since it was cancelled.
func (c *clock) killAfterCancellation(grace time.Duration) {
	select {
	case <-c.lifetime.Done():
		return
	case <-c.cancelled.Done():
	}
	select {
	case <-c.lifetime.Done():
	case <-time.After(grace):
		c.kill(context.Cause(c.cancelled))
	}
}

// stop ends both contexts.
func (c *clock) stop() {
	c.kill(nil)
	c.deadline.Wait()
	c.timeout.Stop()
	c.cancel(nil)
}

// suspendLimit keeps the time limit from running until restartLimit.
func (c *clock) suspendLimit() { c.timeout.Stop() }

// restartLimit gives the job its whole time limit from now.
func (c *clock) restartLimit() { c.timeout.Reset(c.limit) }

func (c *clock) isCancelled() bool { return c.cancelled.Err() != nil }

// cause returns why the job was cancelled or killed, or nil if it was neither.
func (c *clock) cause() error {
	if cause := context.Cause(c.cancelled); cause != nil {
		return cause
	}
	return context.Cause(c.lifetime)
}

// untilCancelled returns a context that also ends when the job is cancelled.
func (c *clock) untilCancelled(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stopWatching := context.AfterFunc(c.cancelled, func() { cancel(context.Cause(c.cancelled)) })
	return ctx, func() {
		stopWatching()
		cancel(nil)
	}
}

// stoppable returns the context for a stage's work. Cancelling the job ends it only if the stage is interruptible.
func (c *clock) stoppable(ctx context.Context, interruptible bool) (context.Context, func()) {
	if interruptible {
		return c.untilCancelled(ctx)
	}
	return ctx, func() {}
}
