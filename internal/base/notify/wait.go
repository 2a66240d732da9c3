package notify

import (
	"context"
	"time"
)

// Raised waits for the signal, for atMost or until ctx ends, and reports whether it came. The signal may be nil.
func (s Signal) Raised(ctx context.Context, atMost time.Duration) bool {
	timer := time.NewTimer(atMost)
	defer timer.Stop()
	select {
	case <-s:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// Wait waits as Raised does, for callers that go on whether or not the signal came. It reports false if ctx has ended.
func (s Signal) Wait(ctx context.Context, atMost time.Duration) bool {
	s.Raised(ctx, atMost)
	return ctx.Err() == nil
}

// Sleep waits for d or until ctx ends. It reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }
