package forge

import (
	"errors"
	"fmt"
	"time"
)

// The pause before the next request doubles with each failure, from shortestPause up to longestPause.
const (
	shortestPause = time.Second / 4
	longestPause  = 5 * time.Minute
	// maxDoublings is enough to reach longestPause, and keeps the shift from overflowing.
	maxDoublings = 12
)

// LongestWait is the longest that a rate limit is obeyed without asking again.
const LongestWait = time.Hour

// Error is a forge's refusal of a request.
type Error struct {
	Status  int
	Message string
	// RetryAt is set for a rate limit.
	RetryAt time.Time
}

func (e *Error) Error() string {
	if !e.RetryAt.IsZero() {
		return "its rate limit is reached until " + e.RetryAt.UTC().Format(time.TimeOnly) + " UTC"
	}
	return fmt.Sprintf("it answered %d: %.300s", e.Status, e.Message)
}

// StatusOf returns the HTTP status of a refusal other than a rate limit, or 0.
func StatusOf(err error) int {
	if refused, ok := errors.AsType[*Error](err); ok && refused.RetryAt.IsZero() {
		return refused.Status
	}
	return 0
}

// Backoff returns when to try again after some failures in a row, of which err is the last.
func Backoff(err error, failures int) time.Time {
	if refused, ok := errors.AsType[*Error](err); ok && !refused.RetryAt.IsZero() {
		return refused.RetryAt
	}
	pause := shortestPause << min(failures, maxDoublings)
	return time.Now().Add(min(pause, longestPause))
}
