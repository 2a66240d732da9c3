package query

import (
	"baton/internal/base/weighed"
	"baton/internal/server/runs/store"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// This file has all the viewers of a run share the work of outlining it.

const (
	// outlineBudget bounds the outlines that are kept.
	outlineBudget = 64 << 20
	// Small runs have turns of their own, so that they never wait for a large one.
	smallAtOnce = 3
	largeAtOnce = 1
)

type attemptKey struct {
	run     int64
	attempt int
}

// outlines has the last outline of each attempt that has been viewed lately.
type outlines struct {
	kept         *weighed.Cache[attemptKey, *Outline]
	small, large *semaphore.Weighted

	mu sync.Mutex
	// making has a channel for each attempt that is being outlined, which is closed when that has ended.
	making map[attemptKey]chan struct{}
}

func newOutlines() *outlines {
	return &outlines{
		kept:   weighed.New[attemptKey](outlineBudget, (*Outline).Size),
		small:  semaphore.NewWeighted(smallAtOnce),
		large:  semaphore.NewWeighted(largeAtOnce),
		making: map[attemptKey]chan struct{}{},
	}
}

// Outline returns an attempt as it stands.
func (r *Reader) Outline(ctx context.Context, attempt store.Run) (*Outline, error) {
	asked := time.Now()
	cursor, err := attempt.LastChange(ctx, r.db)
	if err != nil {
		return nil, err
	}
	return r.outlineThat(ctx, attempt, func(o *Outline) bool {
		if o.Updated.Before(attempt.Updated.Time) || o.Updated.Equal(attempt.Updated.Time) && o.Plan != attempt.Plan {
			return false
		}
		// Why jobs wait, and what other runs say of a finding, can change while the run does not.
		return o.begun.After(asked) || o.cursor == cursor && time.Now().Before(o.Expires())
	})
}

// RecentOutline is Outline for those who ask again and again. That of a large run may be behind, until it expires.
// It is never behind on the run's end.
func (r *Reader) RecentOutline(ctx context.Context, attempt store.Run) (*Outline, error) {
	return r.recentOutline(ctx, attempt, (*Outline).Expires)
}

// RecentOutlineForWhole is RecentOutline for those who will write the whole run. Its summaries then count for its size.
func (r *Reader) RecentOutlineForWhole(ctx context.Context, attempt store.Run) (*Outline, error) {
	return r.recentOutline(ctx, attempt, (*Outline).expiresForWhole)
}

func (r *Reader) recentOutline(ctx context.Context, attempt store.Run, expires func(*Outline) time.Time) (*Outline, error) {
	o, found := r.outlines.kept.Get(attemptKey{attempt.ID, attempt.Attempt})
	if found && time.Now().Before(expires(o)) && (attempt.Status != store.Completed || o.Status == store.Completed) {
		return o, nil
	}
	return r.Outline(ctx, attempt)
}

// outlineThat returns the outline that is kept, if it will do. Otherwise it makes one, unless another caller is at it.
func (r *Reader) outlineThat(ctx context.Context, attempt store.Run, willDo func(*Outline) bool) (*Outline, error) {
	key := attemptKey{attempt.ID, attempt.Attempt}
	for {
		if o, found := r.outlines.kept.Get(key); found && willDo(o) {
			return o, nil
		}
		made, isMine := r.outlines.begin(key)
		if isMine {
			break
		}
		select {
		case <-made:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	defer r.outlines.end(key)

	o, err := r.makeOutline(ctx, attempt)
	if err != nil {
		return nil, err
	}
	r.outlines.kept.Put(key, o)
	return o, nil
}

// begin reports whether the caller is to make an outline. If not, the channel is closed when another has tried.
func (s *outlines) begin(key attemptKey) (made <-chan struct{}, isMine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if other := s.making[key]; other != nil {
		return other, false
	}
	s.making[key] = make(chan struct{})
	return nil, true
}

func (s *outlines) end(key attemptKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.making[key])
	delete(s.making, key)
}
