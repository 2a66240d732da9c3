package diagnose

import (
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/result"
	"cmp"
	"slices"
)

// These bound the lines that a fault shows.
const (
	evidenceLines = 12 // in all
	blockLines    = 6  // of the best line's block
	errorLines    = 4  // of each error
	testLines     = 3  // of each test
	endLines      = 10 // of a step's end
)

// A line that is not the best is shown if its score is within runnerUpMargin of the best, and few others of its block are.
const (
	runnerUpMargin    = 7
	runnersUpPerBlock = 2
)

// show makes a line and its block the evidence. The line comes first, and other telling lines come last.
func (r *reading) show(fault *result.Fault, at int) {
	fault.LogLine = r.lines[at].Line.Number
	fault.Evidence = r.passage(at, blockLines)
	// The lines that led up to it fill the room that is left: a Python stack, or the name of a test.
	start := at
	for start > 0 && at-start+len(fault.Evidence) < blockLines && r.lines[start-1].Block == r.lines[at].Block {
		start--
	}
	fault.Evidence = append(fault.Evidence, textsOf(r.lines[start:at])...)
	if fault.Likely {
		r.addRunnersUp(fault)
	}
}

// passage returns a line with those below it that go on with its report, and at most limit in all.
func (r *reading) passage(at, limit int) []string {
	end := at + 1
	for end < len(r.lines) && r.lines[end].Block == r.lines[at].Block {
		next := &r.lines[end]
		if next.Known.Diagnostic || next.Known.OfTest || next.Cues.Any(rank.LastWords|rank.Chain|rank.CleanUp) {
			break
		}
		end++
	}
	return textsOf(r.lines[at:min(end, at+limit)])
}

// addRunnersUp adds the next best lines, since the best one may be the wrong one.
func (r *reading) addRunnersUp(fault *result.Fault) {
	best := r.bestOf(0, len(r.lines), isWorthQuoting)
	if best < 0 {
		return
	}
	var others []*rank.Candidate
	for i := range r.lines {
		c := &r.lines[i]
		isTelling := c.Alarms() || !r.lines[best].IsGrave()
		if isTelling && c.Score >= r.lines[best].Score-runnerUpMargin {
			others = append(others, c)
		}
	}

	slices.SortStableFunc(others, func(a, b *rank.Candidate) int { return cmp.Compare(b.Score, a.Score) })
	perBlock := map[int]int{}
	for _, c := range others {
		if len(fault.Evidence) >= evidenceLines {
			return
		}
		if perBlock[c.Block] < runnersUpPerBlock && !slices.Contains(fault.Evidence, c.Line.Text) && isWorthQuoting(c) {
			perBlock[c.Block]++
			fault.Evidence = append(fault.Evidence, c.Line.Text)
		}
	}
}

// showEnd makes the last lines the evidence. It is for a step in which no line stands out.
func (r *reading) showEnd(fault *result.Fault) {
	if len(r.lines) == 0 {
		return
	}
	fault.LogLine = r.lines[len(r.lines)-1].Line.Number
	if fault.Evidence == nil {
		fault.Evidence = textsOf(r.lines[max(len(r.lines)-endLines, 0):])
	}
}

func textsOf(lines rank.Ranking) []string {
	var texts []string
	for i := range lines {
		texts = append(texts, lines[i].Line.Text)
	}
	return texts
}
