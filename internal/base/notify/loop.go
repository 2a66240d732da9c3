package notify

import (
	"context"
	"log/slog"
	"time"
)

// Raised waits a while for the signal, which may be nil, and reports whether it came.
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

// Wait is Raised for those who go on either way. It reports false if ctx has ended.
func (s Signal) Wait(ctx context.Context, atMost time.Duration) bool {
	s.Raised(ctx, atMost)
	return ctx.Err() == nil
}

// Sleep is Wait with no signal.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }

// Loop calls work now, after each signal, and at least once in every interval, until ctx ends.
// A failure is logged, unless it is the same as the one before.
func (s Signal) Loop(ctx context.Context, log *slog.Logger, what string, interval time.Duration, work func(context.Context) error) {
	last := ""
	for again := true; again; again = s.Wait(ctx, interval) {
		switch err := work(ctx); {
		case err == nil || ctx.Err() != nil:
			last = ""
		case err.Error() != last:
			last = err.Error()
			log.Error(what+" failed", "error", err)
		}
	}
}
