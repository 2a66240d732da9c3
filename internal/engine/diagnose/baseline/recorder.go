package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"bytes"
	"cmp"
	"maps"
	"slices"
)

// maxOpenSteps is above the number of steps that a job may run at once.
const maxOpenSteps = 16

// recorder makes a sketch from the lines of a job's steps, which may come mixed.
type recorder struct {
	facts facts
	open  map[int]*step
	// ranks has the shapes of the steps that have passed. The lower its rank, the more a shape is worth keeping.
	ranks map[fingerprint]int
	// errorsFail says that a step is taken to have failed if its last line is an error. Only a finished log needs that guess.
	errorsFail bool
}

func newRecorder() *recorder {
	return &recorder{open: map[int]*step{}, ranks: map[fingerprint]int{}}
}

// add takes a line without its colours, its time and its step's number.
func (r *recorder) add(number int, text []byte) {
	marker, unmarked := logline.CutMarker(text)
	text = logline.Unwrap(unmarked)
	if len(text) == 0 {
		return
	}
	r.facts.read(text)

	s := r.step(number)
	s.endsInError = string(marker) == "error"
	if reportsExit(text, s.endsInError) {
		s.failed = true
	}
	if s.failed {
		return
	}

	s.add(text, s.endsInError || string(marker) == "warning")
	// Diagnosis reads the line with its label.
	if spelt, isLabelled := logline.SpellOut(marker, unmarked); isLabelled {
		s.add(spelt, false)
	}
}

// reportsExit reports whether a line is the runner's word that a step has failed. A copy from a browser has no markers.
func reportsExit(text []byte, isError bool) bool {
	if isError {
		return logline.HasPrefix(text, "Process completed with exit code") ||
			bytes.Contains(text, []byte("failed to run script step"))
	}
	return logline.HasPrefix(text, "Error: Process completed with exit code")
}

// step returns an open step, and opens it if need be. To make room, it ends the oldest one.
func (r *recorder) step(number int) *step {
	if s := r.open[number]; s != nil {
		return s
	}
	if len(r.open) == maxOpenSteps {
		r.endStep(slices.Min(slices.Collect(maps.Keys(r.open))))
	}
	s := &step{latest: map[fingerprint]int32{}}
	r.open[number] = s
	return s
}

// endStep keeps a step's lines only if it passed. A job can pass with a step that failed, under
// continue-on-error, and that step's error must not count as noise on the day that it fails the job.
func (r *recorder) endStep(number int) {
	s := r.open[number]
	delete(r.open, number)
	if s == nil || s.failed || s.endsInError && r.errorsFail {
		return
	}
	s.eachByRank(func(line sighting, rank int) {
		if known, found := r.ranks[line.shape]; !found || rank < known {
			r.ranks[line.shape] = rank
		}
	})
	if len(r.ranks) > 2*maxShapes {
		r.prune()
	}
}

// prune keeps the best shapes, which gives each step an equal share of the room.
func (r *recorder) prune() {
	if len(r.ranks) <= maxShapes {
		return
	}
	type ranked struct {
		shape fingerprint
		rank  int
	}
	all := make([]ranked, 0, len(r.ranks))
	for shape, rank := range r.ranks {
		all = append(all, ranked{shape, rank})
	}
	slices.SortFunc(all, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.shape, b.shape))
	})
	for _, dropped := range all[maxShapes:] {
		delete(r.ranks, dropped.shape)
	}
}

func (r *recorder) sketch(isSecret func(text string) bool) *Sketch {
	for _, number := range slices.Sorted(maps.Keys(r.open)) {
		r.endStep(number)
	}
	r.prune()
	versions, partial := r.facts.stored(isSecret)
	return &Sketch{shapes: slices.Sorted(maps.Keys(r.ranks)), versions: versions, partial: partial}
}
