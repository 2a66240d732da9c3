package triggers

import (
	"baton/internal/base/notify"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A crew has three pools of workers, so that work which hangs cannot keep other work from beginning.
const (
	// promptWorkers begin all work. After patience, work that has not ended moves to one of the slowWorkers.
	promptWorkers = 8
	patience      = 2 * time.Second
	slowWorkers   = 24
	// troubledWorkers do the work for which no slow worker was free, and that of a lane whose last round was slow and failed.
	troubledWorkers = 8
	// overlong is how long a round must last to count as trouble even if it succeeds.
	overlong = time.Minute
)

// errCrowded ends a round that must make way. The crew then does the round again.
var errCrowded = errors.New("too much other work is slow")

// errIdle is the result of work that found nothing to do. It says nothing of whether the lane's trouble is over.
var errIdle = errors.New("there is nothing to do")

// crew does one kind of work in many lanes, such as one for each repository. A lane has one round at a time.
type crew[K comparable] struct {
	lifetime context.Context
	workers  *sync.WaitGroup
	work     func(ctx context.Context, key K) error

	prompt, slow, troubled *semaphore.Weighted
	// queued counts the rounds that wait for a prompt worker.
	queued atomic.Int64

	mu    sync.Mutex
	lanes map[K]*lane
}

// lane is the state of one key's work. The crew's lock guards all of it but turn.
type lane struct {
	// turn is held during a round.
	turn *semaphore.Weighted
	// next is the round that has been asked for and has not begun, if any.
	next           *round
	busy, troubled bool
	ended          time.Time
}

// round is one go at a lane's work. It answers all who asked before it began.
type round struct {
	done chan struct{}
	err  error
}

// wait returns the round's result. The end of ctx ends only the wait.
func (r *round) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func newCrew[K comparable](lifetime context.Context, workers *sync.WaitGroup, work func(context.Context, K) error) *crew[K] {
	return &crew[K]{
		lifetime: lifetime,
		workers:  workers,
		work:     work,
		prompt:   semaphore.NewWeighted(promptWorkers),
		slow:     semaphore.NewWeighted(slowWorkers),
		troubled: semaphore.NewWeighted(troubledWorkers),
		lanes:    map[K]*lane{},
	}
}

// laneOf returns a key's lane. The caller holds the lock.
func (c *crew[K]) laneOf(key K) *lane {
	if c.lanes[key] == nil {
		c.lanes[key] = &lane{turn: semaphore.NewWeighted(1)}
	}
	return c.lanes[key]
}

// ask returns a round of a lane's work that has not begun yet.
func (c *crew[K]) ask(key K) *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.laneOf(key)
	if l.next == nil {
		l.next = &round{done: make(chan struct{})}
	}
	if !l.busy {
		l.busy = true
		c.workers.Go(func() {
			for c.doRound(key, l) {
			}
		})
	}
	return l.next
}

// laneState is how a lane stands at one moment.
type laneState struct {
	busy, troubled bool
	// ended is when its last round ended. It is zero before the first.
	ended time.Time
}

func (c *crew[K]) state(key K) laneState {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.laneOf(key)
	return laneState{busy: l.busy, troubled: l.troubled, ended: l.ended}
}

// pause waits until a lane has no round under way, and keeps it so until resume is called.
func (c *crew[K]) pause(key K) (resume func()) {
	c.mu.Lock()
	turn := c.laneOf(key).turn
	c.mu.Unlock()
	_ = turn.Acquire(context.Background(), 1) // It fails only when its context ends.
	return func() { turn.Release(1) }
}

// doRound does a lane's next round, and reports whether another has been asked for meanwhile.
func (c *crew[K]) doRound(key K, l *lane) bool {
	var current *round
	var began time.Time
	begin := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if current == nil {
			current = l.next
			l.next = nil
		}
		began = time.Now()
	}
	work := func(ctx context.Context) error {
		if err := l.turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer l.turn.Release(1)
		begin()
		return notify.Contain(func() error { return c.work(ctx, key) })
	}

	err := errCrowded
	if !c.state(key).troubled {
		err = c.doPromptly(work)
	}
	if errors.Is(err, errCrowded) {
		err = c.doAmongTroubled(work)
	}
	if current == nil { // The crew's lifetime has ended.
		begin()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	took := time.Since(began)
	if errors.Is(err, errIdle) {
		err = nil
	} else {
		l.troubled = took > overlong || took > patience && err != nil
	}
	l.ended = time.Now()
	l.busy = l.next != nil
	current.err = err
	close(current.done)
	return l.busy
}

// doPromptly does work on a prompt worker, and on a slow one once that takes long. With none free, it fails with errCrowded.
func (c *crew[K]) doPromptly(work func(context.Context) error) error {
	c.queued.Add(1)
	err := c.prompt.Acquire(c.lifetime, 1)
	c.queued.Add(-1)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(c.lifetime)
	defer stop(nil)

	held := make(chan *semaphore.Weighted, 1)
	move := time.AfterFunc(patience, func() {
		if c.slow.TryAcquire(1) {
			c.prompt.Release(1)
			held <- c.slow
		} else {
			stop(errCrowded)
			held <- c.prompt
		}
	})
	err = work(ctx)
	if move.Stop() {
		held <- c.prompt
	}
	(<-held).Release(1)

	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *crew[K]) doAmongTroubled(work func(context.Context) error) error {
	if err := c.troubled.Acquire(c.lifetime, 1); err != nil {
		return err
	}
	defer c.troubled.Release(1)
	return work(c.lifetime)
}
