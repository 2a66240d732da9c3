package notify

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

// recoveredAfter is how long a round of an endless loop must last to show that the failure before it is over.
const recoveredAfter = 10 * time.Second

// Loop is work that a long-lived process does again and again.
type Loop struct {
	// What names the work in the log and in the metrics, as in "firing schedules".
	What string
	// Wake starts a round at once. It may be nil.
	Wake Signal
	// Interval is the longest pause between two rounds.
	Interval time.Duration
	Work     func(context.Context) error
	// Endless says that a round returns only when it fails.
	Endless bool
	// Lengthy says that a round may take hours without being stuck.
	Lengthy bool
}

// LoopState is how a loop is doing.
type LoopState struct {
	What string
	// FailingSince is when the first of the latest rounds failed, if all of them did. Otherwise it is zero.
	FailingSince time.Time
	// BusySince is when the round that is under way began. It is zero between rounds, and for an endless loop.
	BusySince time.Time
	Lengthy   bool
}

// Loops runs loops, and knows how each of them is doing. It is safe for concurrent use.
type Loops struct {
	log *slog.Logger

	mu     sync.Mutex
	states map[string]LoopState
	// endless holds the names of the endless loops.
	endless map[string]bool
}

// NewLoops returns a Loops that logs the failures of rounds.
func NewLoops(log *slog.Logger) *Loops {
	return &Loops{log: log, states: map[string]LoopState{}, endless: map[string]bool{}}
}

// Run does a loop's work now, after each signal, and at least once in every interval, until ctx ends.
// A failure is logged, unless it is the same as the one before.
func (l *Loops) Run(ctx context.Context, loop Loop) {
	lastFailure := ""
	for {
		l.begin(loop)
		err := Contain(func() error { return loop.Work(ctx) })
		if ctx.Err() != nil {
			err = nil
		}
		l.end(loop, err)

		switch {
		case err == nil:
			lastFailure = ""
		case err.Error() != lastFailure:
			lastFailure = err.Error()
			l.log.Error(loop.What+" failed", "error", err)
		}
		if !loop.Wake.Wait(ctx, loop.Interval) {
			return
		}
	}
}

func (l *Loops) begin(loop Loop) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endless[loop.What] = loop.Endless
	l.states[loop.What] = LoopState{
		What:         loop.What,
		FailingSince: l.states[loop.What].FailingSince,
		BusySince:    time.Now(),
		Lengthy:      loop.Lengthy,
	}
}

func (l *Loops) end(loop Loop, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.stateOf(loop.What)
	state.BusySince = time.Time{}
	if err == nil {
		state.FailingSince = time.Time{}
	} else if state.FailingSince.IsZero() {
		state.FailingSince = time.Now()
	}
	l.states[loop.What] = state
}

// stateOf returns a loop's state as others are to see it. The caller holds the lock.
func (l *Loops) stateOf(what string) LoopState {
	state := l.states[what]
	if !l.endless[what] || state.BusySince.IsZero() {
		return state
	}
	if time.Since(state.BusySince) >= recoveredAfter {
		state.FailingSince = time.Time{}
	}
	state.BusySince = time.Time{}
	return state
}

// States returns the state of each loop that has begun, in the order of their names.
func (l *Loops) States() []LoopState {
	l.mu.Lock()
	defer l.mu.Unlock()
	var states []LoopState
	for _, what := range slices.Sorted(maps.Keys(l.states)) {
		states = append(states, l.stateOf(what))
	}
	return states
}

// Contain runs work, and turns a panic into an error. A bug that one item sets off then does not end the process.
func Contain(work func() error) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("internal error: %v\n%s", reason, debug.Stack())
		}
	}()
	return work()
}
