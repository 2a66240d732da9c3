package diagnose

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/result"
)

// faultIn returns the signature by which a line names a fault of the infrastructure, or nil.
// An assertion, a line of source or the name of a test that passed may quote any words.
func faultIn(c *rank.Candidate) *Signature {
	if c.Cues.Any(rank.Assert | rank.Pass | rank.Echo | rank.Frame) {
		return nil
	}
	if c.Cues.Any(rank.Source) && c.Indent > 0 {
		return nil
	}
	s := recognise(c.Body)
	if s == nil || s.Cause == result.CauseCode || s.Cause == result.CauseCancelled {
		return nil // That is the step's own doing, and no step can cancel its job.
	}
	return s
}

func isExhaustion(s *Signature) bool {
	return s.Cause == result.CauseOutOfMemory || s.Cause == result.CauseDiskFull
}

// faultAround returns the signature of the fault that the best line reports or follows from, and the line to quote for it.
func (r *reading) faultAround(best int) (int, *Signature) {
	c := &r.lines[best]
	if s := faultIn(c); s != nil && (!c.Known.Diagnostic || isExhaustion(s) || c.Cues.Any(rank.Crash)) {
		return best, s
	}
	if c.Cues.Any(rank.Bug) {
		return -1, nil
	}
	// Some tools give the reason below the error. A compiler's error has no deeper one, but CMake's may.
	if !c.Known.Diagnostic || c.Cues.Any(rank.Continued) {
		if at, s := r.faultBelow(best); s != nil {
			return at, s
		}
	}
	if c.FollowsFromAnother() {
		return r.faultAbove(best)
	}
	return -1, nil
}

// faultBelow searches the rest of the best line's block for a fault.
func (r *reading) faultBelow(best int) (int, *Signature) {
	for i := best + 1; i < len(r.lines) && r.lines[i].Block == r.lines[best].Block; i++ {
		c := &r.lines[i]
		if c.Cues.Any(rank.CleanUp) || c.IsOfLaterProcess() {
			break
		}
		isRemark := c.Cues.Any(rank.Aside|rank.Advice) && !c.Cues.Any(rank.Consequence)
		if !c.Known.Signature || c.InLastPass || isRemark {
			continue
		}
		if c.Cues.Any(rank.LastWords) {
			return best, faultIn(c) // The wrapper knows the kind of fault, and the best line says what it was.
		}
		return i, faultIn(c)
	}
	return -1, nil
}

// faultAbove searches back from a line that follows from another, until the step was last at its ordinary work.
func (r *reading) faultAbove(best int) (int, *Signature) {
	// reach is how many blocks back a cause may be. Reports of progress between the two make one.
	const reach = 2
	for i := best - 1; i >= 0; i-- {
		c := &r.lines[i]
		if c.Known.Signature && !c.InLastPass {
			return i, faultIn(c)
		}
		wasAtWork := c.Cues.Any(rank.AllWell) || c.IsOrdinary() && !c.Cues.Any(rank.Progress)
		if wasAtWork || c.Cues.Any(rank.Bug) || r.lines[best].Block-c.Block > reach {
			break
		}
	}
	return -1, nil
}

// survived reports whether the step went on with its work after a line that names a fault.
// The first later line that shows either outcome decides.
func (r *reading) survived(at int, s *Signature) bool {
	c := &r.lines[at]
	isLabelledExhaustion := isExhaustion(s) && c.Cues.Any(rank.ErrorLabel)
	isFatal := c.Level == logline.Fatal || c.Cues.Any(rank.Exception|rank.Crash) || isLabelledExhaustion
	isAside := c.Cues.Any(rank.Aside) && !isFatal && !s.platform
	// After an outright error, ordinary lines are more likely a wrapper's than the step's own work.
	isOutright := isFatal || c.Cues.Any(rank.ErrorLabel) && !isAside

	for i := at + 1; i < len(r.lines); i++ {
		next := &r.lines[i]
		failsByItself := !isFatal && next.Cues.Any(rank.Bug) && !next.FollowsFromAnother()
		failsAsAResult := next.SaysStepFailed() || next.IsGrave() && (next.Known.Signature || next.FollowsFromAnother())
		isAtWork := next.Block != c.Block && next.IsOrdinary() || next.Cues.Any(rank.Assertion)
		switch {
		case next.Cues.Any(rank.AllWell), failsByItself:
			return true
		case failsAsAResult:
			return false
		case next.Cues.Any(rank.CleanUp):
			return isAside
		case isAtWork && !isOutright:
			return true
		}
	}
	return isAside
}
