package diagnose

import (
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/diagnose/toolout"
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
)

const (
	// ownReach is how much of the end of a step is searched for a repository's own signatures.
	ownReach = 64 << 10
	// pasteLines is how near to the end of a paste an error must be, if no wrapper says that anything failed.
	pasteLines = 200
	// newsLines is how near to the end a new line must be to count, if it does not look like an error.
	newsLines = 200
)

// reading is a step's output once it has been ranked.
type reading struct {
	lines rank.Ranking
	// annotated holds the indexes of the lines that the step marked as errors.
	annotated []int
	// marked is the index of the annotated line to quote, or -1.
	marked    int
	tests     []*toolout.Test
	testCount int
}

// indexOf returns the index of the line with a number or, if that was not kept, of the next.
func (r *reading) indexOf(number int64) int {
	i, _ := slices.BinarySearchFunc(r.lines, number, func(c rank.Candidate, number int64) int {
		return cmp.Compare(c.Line.Number, number)
	})
	return i
}

// find returns the index of the line that has a number and a text, or -1 if it was not kept.
// The number alone is not enough, because carriage returns give several lines one number.
func (r *reading) find(number int64, text string) int {
	text = strings.TrimSpace(text)
	// The line may have a preamble before the text, or have been cut short.
	for i := r.indexOf(number); i < len(r.lines) && r.lines[i].Line.Number == number; i++ {
		line := strings.TrimSpace(r.lines[i].Line.Text)
		if strings.HasSuffix(line, text) || line != "" && strings.HasPrefix(text, line) {
			return i
		}
	}
	return -1
}

// bestOf returns the index of the best line from start up to end that is eligible, or -1.
func (r *reading) bestOf(start, end int, eligible func(*rank.Candidate) bool) int {
	best := -1
	for i := start; i < end; i++ {
		if (best < 0 || r.lines[i].Score > r.lines[best].Score) && eligible(&r.lines[i]) {
			best = i
		}
	}
	return best
}

// hasNews reports whether the step printed anything that its last pass did not, and that may be why it failed.
func (r *reading) hasNews() bool {
	isNews := func(c *rank.Candidate) bool { return !c.Trails() && isWorthQuoting(c) }
	isAlarmingNews := func(c *rank.Candidate) bool { return c.Alarms() && isNews(c) }
	nearEnd := max(len(r.lines)-newsLines, 0)
	return len(r.tests) > 0 || r.bestOf(nearEnd, len(r.lines), isNews) >= 0 || r.bestOf(0, nearEnd, isAlarmingNews) >= 0
}

// explain fills in a fault, and reports whether anything alarming was found.
func (r *reading) explain(fault *result.Fault, own []Signature, knownToFail bool) bool {
	fault.Likely = true
	r.marked = r.annotation()
	best := r.marked
	if best < 0 {
		best = r.overtaker()
		if best >= 0 {
			r.tests = nil
			r.testCount = 0
		} else {
			best = r.bestLine(knownToFail)
		}
	}

	for _, test := range r.tests {
		fault.Tests = append(fault.Tests, test.Problem)
	}
	fault.TestCount = r.testCount

	if at, signature := r.ownSignature(own); signature != nil {
		signature.name(fault)
		r.show(fault, at)
		return true
	}
	switch {
	case len(r.tests) > 0:
		r.explainByTests(fault)
		return true
	case best < 0:
		r.showEnd(fault)
		return false
	}
	return r.explainByLine(fault, best, knownToFail)
}

// bestLine returns the line to quote, or -1 if none is worth it.
func (r *reading) bestLine(knownToFail bool) int {
	if knownToFail {
		return r.bestOf(0, len(r.lines), isWorthQuoting)
	}
	if len(r.lines) == 1 && recognise(r.lines[0].Line.Text) != nil {
		return 0 // Whoever pastes one warning asks about that.
	}
	// Text that may be of a success counts only from the last line that says that all is well.
	for i := len(r.lines) - 1; i >= max(len(r.lines)-pasteLines, 0); i-- {
		switch c := &r.lines[i]; {
		case c.Cues.Any(rank.AllWell):
			return r.bestOf(i+1, len(r.lines), (*rank.Candidate).IsGrave)
		case c.SaysStepFailed():
			return r.bestOf(0, len(r.lines), isWorthQuoting)
		}
	}
	return r.bestOf(max(len(r.lines)-pasteLines, 0), len(r.lines), (*rank.Candidate).IsGrave)
}

// isWorthQuoting rules out the lines that cannot be a reason, however little else there is.
func isWorthQuoting(c *rank.Candidate) bool {
	isRoutine := c.Words == 0 || c.Cues.Any(rank.Pass|rank.AllWell|rank.Progress|rank.Echo|rank.CleanUp|rank.Frame)
	return (c.Alarms() || !isRoutine) && !c.InLastPass && !isWithheld(c)
}

// ownSignature searches all the end of a step for the repository's own signatures, since whoever wrote one knows
// what it means. It returns the index of the line and the signature, or nil.
func (r *reading) ownSignature(own []Signature) (int, *Signature) {
	for k := range own {
		size := 0
		for i := len(r.lines) - 1; i >= 0 && size <= ownReach; i-- {
			if own[k].Pattern.MatchString(r.lines[i].Line.Whole()) {
				return i, &own[k]
			}
			size += len(r.lines[i].Line.Text) + 1
		}
	}
	return -1, nil
}

// explainByLine fills in the fault of a step in which no test failed, and reports whether its best line is alarming.
func (r *reading) explainByLine(fault *result.Fault, best int, knownToFail bool) bool {
	best = r.firstSaying(best)
	at, signature := r.faultAround(best)
	if signature != nil && knownToFail && at >= best && best != r.marked && r.survived(at, signature) {
		fault.Advice = "an earlier line, which the step seems to have survived, says: " + signature.Summary
		signature = nil
		best = r.bestOf(min(at+1, len(r.lines)-1), len(r.lines), isWorthQuoting)
		if best < 0 {
			r.showEnd(fault)
			return false
		}
	}
	if signature == nil && !knownToFail && len(r.lines) == 1 {
		at = 0
		signature = recognise(r.lines[0].Line.Text)
	}
	if signature != nil && signature.Cause != result.CauseCode && signature.Cause != result.CauseCancelled {
		signature.name(fault)
		r.show(fault, at)
		return true
	}

	if known := recognise(r.lines[best].Line.Text); known != nil && known.Cause == result.CauseCode {
		fault.Advice = known.Advice
	}
	if errors := r.diagnosticsAround(best); len(errors) > 0 {
		r.explainByDiagnostics(fault, errors)
		return true
	}

	fault.Errors = []result.Problem{r.quote(best)}
	pointsAtCode := best+1 < len(r.lines) && strings.HasPrefix(r.lines[best+1].Body, "--> ")
	fault.Likely = !r.lines[best].Cues.Any(rank.Bug) && !pointsAtCode
	alarms := r.lines[best].Alarms() || best == r.marked
	if !alarms && best >= len(r.lines)-endLines {
		r.showEnd(fault) // No line tells more than the others, so they keep their order.
		return false
	}
	r.show(fault, best)
	return alarms && !r.lines[best].Cues.Any(rank.Aside)
}

// firstSaying returns the line at which a message starts the first time that its block has it.
// A tool that repeats a message gives the details with the first.
func (r *reading) firstSaying(at int) int {
	if at == r.marked {
		return at
	}
	first := at
	for i := at - 1; i >= 0 && r.lines[i].Block == r.lines[at].Block; i-- {
		if r.lines[i].Body == r.lines[at].Body {
			first = i
		}
	}
	if first > 0 && r.lines[first-1].Known.Diagnostic && r.lines[first-1].Cues.Any(rank.Continued) {
		return first - 1
	}
	return first
}
