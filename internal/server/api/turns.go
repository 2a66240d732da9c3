package api

import (
	"context"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// This file has the requests of runners and jobs take turns, where each needs much memory.

const (
	// largeMessage is the size from which a runner's message waits for room.
	largeMessage = 256 << 10
	// Large messages together may have a share of the heap's limit, up to maxMessages. Each takes several times its size.
	messagesShare = 12
	maxMessages   = 256 << 20
	// fetchesPerJob is how many requests of one job for its source are served at once.
	fetchesPerJob = 4
)

// messageRoom bounds the large messages of runners that are in memory together.
type messageRoom struct {
	size int64
	free *semaphore.Weighted
}

func newMessageRoom() messageRoom {
	heapLimit := debug.SetMemoryLimit(-1) // This only reads it.
	size := min(heapLimit/messagesShare, maxMessages)
	return messageRoom{size: size, free: semaphore.NewWeighted(size)}
}

// serve passes on a request when there is room for its body. A large body must then arrive within bodyTimeout,
// which is also when a runner gives up on it.
func (m messageRoom) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.ContentLength >= largeMessage {
		size := min(r.ContentLength, m.size)
		if m.free.Acquire(r.Context(), size) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		defer m.free.Release(size)
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // It fails only without a connection.
	}
	next.ServeHTTP(w, r)
}

// fetchTurns limits the requests that each job has for its source. Each of them can start git.
type fetchTurns struct {
	mu      sync.Mutex
	byLease map[int64]*jobTurns
}

type jobTurns struct {
	free *semaphore.Weighted
	// users counts the requests that have a turn, or wait for one.
	users int
}

// within does some work in one of the turns of a lease's job.
func (f *fetchTurns) within(ctx context.Context, lease int64, work func() error) error {
	turns := f.join(lease)
	defer f.leave(lease)
	if err := turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turns.Release(1)
	return work()
}

func (f *fetchTurns) join(lease int64) *semaphore.Weighted {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byLease[lease] == nil {
		f.byLease[lease] = &jobTurns{free: semaphore.NewWeighted(fetchesPerJob)}
	}
	f.byLease[lease].users++
	return f.byLease[lease].free
}

func (f *fetchTurns) leave(lease int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byLease[lease].users--
	if f.byLease[lease].users == 0 {
		delete(f.byLease, lease)
	}
}
