package drive

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// wait is a leg that is blocked on a concurrency group.
type wait struct {
	run   int
	place *plan.Place
}

func (w wait) group() string { return strings.ToLower(w.place.Leg.Awaited()) }

// breakDeadlock fails one leg if some waits lead to a ring, and reports whether it did.
//
// A leg waits for the holder of its group, and a holder cannot end while any leg within it waits. Only a new wait can
// close such a ring. The leg that fails is that of the oldest run, so the result does not depend on which came last.
func (d Driver) breakDeadlock(waits []wait) (bool, error) {
	search := ringSearch{driver: d, cleared: map[plan.Member]bool{}}
	ring, err := search.follow(waits)
	if err != nil || ring == nil {
		return false, err
	}

	loser := slices.MinFunc(ring, func(a, b wait) int {
		return cmp.Or(cmp.Compare(a.run, b.run), cmp.Compare(a.place.Position(), b.place.Position()))
	})
	planner, err := d.Runs.Edit(loser.run)
	if err != nil {
		return false, err
	}
	leg := loser.place.Leg
	message := fmt.Sprintf("Deadlock: concurrency group '%s' is held by a run that waits for this one", leg.Awaited())
	planner.Refuse(leg.Key, result.CauseConfig, message)
	return true, nil
}

// ringSearch is a depth-first search from waits to holders, and from holders to the waits within them.
type ringSearch struct {
	driver Driver
	// path leads from where the search began to the holder that it is looking at.
	path []step
	// cleared holds the holders from which no ring can be reached.
	cleared map[plan.Member]bool
}

// step is a wait with the holder that it waits for.
type step struct {
	wait   wait
	holder plan.Member
}

// follow returns the waits of a ring that can be reached from any of the given ones, or nil.
func (s *ringSearch) follow(waits []wait) ([]wait, error) {
	type runAndGroup struct {
		run   int
		group string
	}
	followed := map[runAndGroup]bool{} // The legs of a matrix often wait for the same group.
	for _, w := range waits {
		if w.place.Leg.Status != plan.Blocked || followed[runAndGroup{w.run, w.group()}] {
			continue
		}
		followed[runAndGroup{w.run, w.group()}] = true

		line, err := s.driver.Groups.Line(w.run, w.group())
		if err != nil {
			return nil, err
		}
		if len(line) == 0 {
			continue
		}
		ring, err := s.enter(step{wait: w, holder: line[0]})
		if err != nil || ring != nil {
			return ring, err
		}
	}
	return nil, nil
}

// enter goes on from a wait to the waits within its holder.
func (s *ringSearch) enter(next step) ([]wait, error) {
	if s.cleared[next.holder] {
		return nil, nil
	}
	if i := slices.IndexFunc(s.path, func(earlier step) bool { return earlier.holder == next.holder }); i >= 0 {
		ring := []wait{next.wait}
		for _, later := range s.path[i+1:] {
			ring = append(ring, later.wait)
		}
		return ring, nil
	}

	planner, err := s.driver.Runs.View(next.holder.Run)
	if err != nil {
		return nil, err
	}
	var within []wait
	for place := range planner.BlockedWithin(next.holder.Key) {
		within = append(within, wait{run: next.holder.Run, place: place})
	}

	s.path = append(s.path, next)
	ring, err := s.follow(within)
	s.path = s.path[:len(s.path)-1]
	s.cleared[next.holder] = true
	return ring, err
}
