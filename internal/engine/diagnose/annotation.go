package diagnose

import "baton/internal/engine/diagnose/rank"

// annotation returns the first line that the step marked as an error and that can be its reason, or -1.
// A line that the last pass printed too counts only if no new line looks like an error.
func (r *reading) annotation() int {
	old := -1
	for _, i := range r.annotated {
		// A problem matcher marks the last line of what it matched, which may be only the place.
		if i > 0 && r.lines[i].Cues.Any(rank.Frame) && r.lines[i-1].Alarms() {
			i--
		}
		c := &r.lines[i]
		if isWithheld(c) || r.isMatchersNoise(c) || r.isWrappersWord(i) {
			continue
		}
		if !c.InLastPass {
			return i
		}
		if old < 0 {
			old = i
		}
	}

	isNewAlarm := func(c *rank.Candidate) bool { return c.Alarms() && !c.InLastPass }
	if old < 0 || r.bestOf(0, len(r.lines), isNewAlarm) >= 0 {
		return -1
	}
	return old
}

// isMatchersNoise reports whether a line was likely marked by a problem matcher, and not by the step. Those
// of setup-python and setup-go mark each raise in a traceback, and each line that a test logs.
func (r *reading) isMatchersNoise(c *rank.Candidate) bool {
	return c.Indent > 0 && (c.Cues.Any(rank.Source|rank.Frame) || len(r.tests) > 0)
}

// isWrappersWord reports whether a line only says that something failed, where a line before it says more.
func (r *reading) isWrappersWord(at int) bool {
	c := &r.lines[at]
	if c.Cues.Any(rank.LastWords) && c.Cues.Any(rank.ExitCode) {
		return r.bestOf(0, at, (*rank.Candidate).Alarms) >= 0
	}
	saysLittle := c.Cues.Any(rank.LastWords|rank.Tally) && !c.Cues.Any(rank.Complaint|rank.Assertion|rank.Position)
	return saysLittle && r.bestOf(0, at, (*rank.Candidate).IsGrave) >= 0
}
