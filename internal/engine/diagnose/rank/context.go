package rank

import (
	"baton/internal/engine/diagnose/logline"
)

// verdictReach is how many lines a verdict speaks for. Some runners give a line to each suite that a test is in.
const verdictReach = 5

// maxGraveBefore is the count beyond which more grave lines say nothing new.
const maxGraveBefore = 10

// context is what a line's place among the others shows.
type context struct {
	// ordinaryAfter counts the kinds of ordinary line that follow, and graveBlocksAfter the blocks with a grave line.
	ordinaryAfter    int
	graveBlocksAfter int
	// toLastWords counts the ordinary lines up to the next that says that the step failed.
	toLastWords int
	// outlived says that the step went on to meet a compiler's error, or an exception of its own making.
	outlived bool
	// wellAfter says that a later line reports success, with nothing between them that says that the step failed.
	wellAfter bool
	// endsBlock says that the line's block ends with a wrapper's last words or a tally, or ends the step.
	endsBlock bool
	// lastSaid marks the last line of substance before a wrapper's last words or the end of the step.
	lastSaid bool
	// graveBefore counts the kinds of grave line before it in its block, and alarmsNear the alarming ones around it.
	graveBefore int
	alarmsNear  int
	// underHeading marks the first lines after a heading, and underVerdict those after a verdict.
	underHeading bool
	underVerdict bool
	// withStack says that the frames of a stack, or a quoted line of source, come next to it.
	withStack bool
	// epilogue marks what a wrapper goes on to say after its last words.
	epilogue bool
	// inCleanUp marks what a script prints as it tidies up after an error.
	inCleanUp bool
	// namedAgain says that a later verdict, or list of failures, has a rare name in common with the line.
	namedAgain bool
	// second marks an exception that an earlier one brought on, and laterProcess one that follows that of another rank or worker.
	second       bool
	laterProcess bool
	// final marks the last block with a grave line, if it ends the step or has a wrapper's last words.
	final bool
	// repeats counts the other lines of its shape.
	repeats int
}

// splitBlocks numbers the blocks. A block is a report of trouble with all that trails it, or a run of ordinary lines.
// One ordinary line does not end a report, since messages go on over several lines.
func (r Ranking) splitBlocks() {
	// longestGap is how many lines, blank or not kept, may be missing within a block.
	const longestGap = 10
	block := 0
	inReport := false
	for i := range r {
		ordinary := r[i].IsOrdinary()
		switch {
		case i > 0 && r[i].Line.Number-r[i-1].Line.Number > longestGap:
			block++
			inReport = !ordinary
		case !inReport && r[i].startsReport(ordinary):
			block++
			inReport = true
		case inReport && ordinary && r.resumesWork(i):
			block++
			inReport = false
		case !inReport && r[i].Line.AfterGap:
			block++
		}
		r[i].Block = block
	}
}

// startsReport reports whether a line among ordinary ones starts a report of trouble.
func (c *Candidate) startsReport(isOrdinary bool) bool {
	return !isOrdinary && c.Cues.Any(alarming|trailing) || c.Alarms()
}

// resumesWork reports whether an ordinary line shows that the step is back at work, and is not part of a long message.
func (r Ranking) resumesWork(i int) bool {
	return r[i].Cues.Any(Pass|AllWell|Progress|Echo) || i+1 == len(r) || r[i+1].IsOrdinary()
}

// readContext fills in the context of every line.
func (r Ranking) readContext() {
	r.readWhatFollows()
	r.readWhatPrecedes()
	r.readNeighbours()
	r.readCleanUp()
	r.readOutlived()
	r.readNames()
	r.readProcesses()

	counts := map[logline.Shape]int{}
	for i := range r {
		counts[r[i].shape]++
	}
	for i := range r {
		r[i].context.repeats = counts[r[i].shape] - 1
	}
}

// readWhatFollows goes back from the end of the step.
func (r Ranking) readWhatFollows() {
	ordinary := map[logline.Shape]bool{}
	after := context{endsBlock: true, lastSaid: true}
	blockIsGrave := false
	for i := len(r) - 1; i >= 0; i-- {
		c := &r[i]
		if i+1 < len(r) && c.Block != r[i+1].Block {
			after.endsBlock = false
			if blockIsGrave {
				after.graveBlocksAfter++
			}
			blockIsGrave = false
		}

		after.ordinaryAfter = len(ordinary)
		c.context = after
		c.context.final = after.endsBlock && after.graveBlocksAfter == 0
		hasSubstance := c.Words > 1 && !c.Cues.Any(trailing|CleanUp|Echo) && !c.InLastPass
		c.context.lastSaid = after.lastSaid && hasSubstance

		blockIsGrave = blockIsGrave || c.IsGrave()
		switch {
		case c.SaysStepFailed():
			after.toLastWords = 0
			after.endsBlock = true
			after.lastSaid = true
			after.wellAfter = false
		case c.Cues.Any(AllWell):
			after.wellAfter = true
			after.lastSaid = false
		case hasSubstance:
			after.lastSaid = false
		}
		if c.IsOrdinary() {
			ordinary[c.shape] = true
			after.toLastWords++
		}
	}
}

// readWhatPrecedes goes on from the start of each block.
func (r Ranking) readWhatPrecedes() {
	// reach is how many lines a heading speaks for.
	const reach = 3
	graveShapes := map[logline.Shape]bool{}
	sinceHeading := reach
	chained := false
	epilogue := false
	for i := range r {
		c := &r[i]
		if i > 0 && c.Block != r[i-1].Block {
			graveShapes = map[logline.Shape]bool{}
			chained = false
			epilogue = false
		}

		c.context.graveBefore = min(len(graveShapes), maxGraveBefore)
		c.context.underHeading = sinceHeading < reach
		c.context.underVerdict = r.VerdictAbove(i) >= 0
		c.context.second = chained && c.Cues.Any(Exception)
		chained = chained && !c.context.second || c.Cues.Any(Chain)
		c.context.epilogue = epilogue
		epilogue = (epilogue || c.Cues.Any(LastWords) && len(graveShapes) > 0) && !c.Cues.Any(Heading)

		if c.IsGrave() {
			graveShapes[c.shape] = true
		}
		if c.Words > 0 {
			sinceHeading++
		}
		if c.Cues.Any(Heading) {
			sinceHeading = 0
		}
	}
}

// readNeighbours looks at the few lines on either side of each line.
func (r Ranking) readNeighbours() {
	// near is how far a line's neighbours reach, and stackReach how far a stack may be from its message.
	const (
		near       = 5
		stackReach = 2
	)
	for i := range r {
		for j := max(i-near, 0); j < min(i+near+1, len(r)); j++ {
			if j != i && (r[j].IsGrave() || r[j].Cues.Any(LastWords|Tally|Heading)) {
				r[i].context.alarmsNear++
			}
			if j != i && max(j-i, i-j) <= stackReach && r[j].Cues.Any(Frame|Source) {
				r[i].context.withStack = r[i].Alarms()
			}
		}
	}
}
