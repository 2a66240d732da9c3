package stall

import "context"

// KeepsAtMost tells the guard that a request's handler holds only so many bytes of the body in memory while it reads on.
// It does nothing for a request that has no guard.
func KeepsAtMost(ctx context.Context, size int) {
	if e, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		e.mostKept = size
	}
}
