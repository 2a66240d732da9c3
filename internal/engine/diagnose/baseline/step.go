package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"cmp"
	"slices"
)

const (
	// maxShapes is how many shapes a sketch holds.
	maxShapes = 16 << 10
	// alarmWeight is how many alarming lines are kept for each ordinary one, when there is no room for all of either.
	alarmWeight = 4
)

// step collects the shapes of one step's lines, in bounded memory.
type step struct {
	// latest holds the index in lines of each shape.
	latest map[fingerprint]int32
	lines  []sighting
	count  int64
	// failed says that the step is known to have failed.
	failed bool
	// endsInError says that the step's last line so far is an error of the runner's.
	endsInError bool
}

// sighting is the last line that had a shape.
type sighting struct {
	shape    fingerprint
	alarming bool
	position int64
}

func (s *step) add(text []byte, annotated bool) {
	s.count++
	shape := fingerprintOf(uint64(logline.ShapeOf(text)))
	if i, known := s.latest[shape]; known {
		s.lines[i].position = s.count
		return
	}
	const slack = 3 // Pruning sorts all the lines, so it waits until there are this many times too many.
	if len(s.lines) == slack*maxShapes {
		s.prune()
	}
	s.latest[shape] = int32(len(s.lines))
	s.lines = append(s.lines, sighting{shape: shape, alarming: annotated || isAlarming(text), position: s.count})
}

// prune drops the shapes that could no longer get into the sketch.
func (s *step) prune() {
	kept := s.lines[:0]
	clear(s.latest)
	s.eachByRank(func(line sighting, _ int) {
		s.latest[line.shape] = int32(len(kept))
		kept = append(kept, line)
	})
	s.lines = kept
}

// eachByRank visits as many shapes as a sketch holds, those of the last lines first. The lower a rank, the more the
// shape is worth keeping. Alarming lines are counted apart, so that any amount of ordinary output cannot push them out.
func (s *step) eachByRank(visit func(line sighting, rank int)) {
	slices.SortFunc(s.lines, func(a, b sighting) int { return cmp.Compare(b.position, a.position) })
	alarming := 0
	for _, line := range s.lines {
		if line.alarming {
			alarming++
		}
	}
	roomForOrdinary := maxShapes - min(alarming, maxShapes*alarmWeight/(alarmWeight+1))
	roomForAlarming := maxShapes - min(len(s.lines)-alarming, roomForOrdinary)

	alarms := 0
	others := 0
	for _, line := range s.lines {
		switch {
		case line.alarming && alarms < roomForAlarming:
			visit(line, alarms/alarmWeight)
			alarms++
		case !line.alarming && others < roomForOrdinary:
			visit(line, others)
			others++
		}
	}
}
