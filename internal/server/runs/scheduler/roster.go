package scheduler

import (
	"baton/internal/engine/matching"
	"sync"
	"time"
)

// linger covers the moment between one poll of a runner and its next.
const linger = time.Second

// roster holds the runners that are listening, since only those should get jobs. What it
// says of their load is a hint, which the dispatcher checks against the database.
type roster struct {
	mu      sync.Mutex
	present map[int64]*presence
}

type presence struct {
	runner matching.Candidate
	// polls counts those in progress. After the last of them, the runner counts as listening until the given time.
	polls int
	until time.Time
}

func (p *presence) available(now time.Time) bool {
	listening := p.polls > 0 || p.until.After(now)
	return listening && p.runner.Obstacle == "" && p.runner.Used.Slots < p.runner.Slots
}

// arrive begins a poll, and reports whether the runner is newly available.
func (r *roster) arrive(runner matching.Candidate) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.present[runner.ID]
	now := time.Now()
	if p == nil {
		p = &presence{}
		if r.present == nil {
			r.present = map[int64]*presence{}
		}
		r.present[runner.ID] = p
	}
	was := p.available(now)
	p.runner = runner
	p.polls++
	return p.available(now) && !was
}

// depart ends a poll. One that was answered will be followed by another.
func (r *roster) depart(id int64, answered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.present[id]
	p.polls--
	if answered {
		p.until = time.Now().Add(linger)
	} else {
		p.until = time.Time{}
	}
}

func (r *roster) update(runner matching.Candidate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.present[runner.ID]; p != nil {
		p.runner = runner
	}
}

// available lists the runners with a free slot, and forgets those that have gone.
func (r *roster) available() (runners []matching.Candidate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for id, p := range r.present {
		if p.available(now) {
			runners = append(runners, p.runner)
		} else if p.polls == 0 && p.until.Before(now) {
			delete(r.present, id)
		}
	}
	return runners
}
