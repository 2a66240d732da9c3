package rank

import (
	"slices"
	"strings"
	"unicode"
)

// tidyingNames are parts of the names that scripts give to what they run on exit.
var tidyingNames = []string{"cleanup", "clean_up", "teardown", "epilogue", "on_exit", "exit_handler"}

// readCleanUp marks the lines from where a script starts to tidy up straight after an error.
// The marks end if the script goes on to succeed at something.
func (r Ranking) readCleanUp() {
	// reach is how many ordinary lines may lie between the error and the tidying.
	const reach = 5
	sinceError := reach + 1
	tidying := false
	for i := range r {
		c := &r[i]
		switch {
		case c.Cues.Any(AllWell | Pass):
			tidying = false
			sinceError = reach + 1
		case sinceError <= reach && c.startsTidying():
			tidying = true
		case c.IsGrave() || c.SaysStepFailed():
			sinceError = 0
		case c.IsOrdinary():
			sinceError++
		}
		c.context.inCleanUp = tidying
	}
}

func (c *Candidate) startsTidying() bool {
	if c.Cues.Any(Echo) {
		return slices.ContainsFunc(tidyingNames, func(name string) bool { return strings.Contains(c.Body, name) })
	}
	return c.Cues.Any(Tidying)
}

// readOutlived finds the alarms that cannot have ended the step, because its code went on to fail by itself.
func (r Ranking) readOutlived() {
	bugFollows := false
	diagnosticBlock := -1
	for i := len(r) - 1; i >= 0; i-- {
		c := &r[i]
		beforeDiagnostic := c.Block == diagnosticBlock && !c.Known.Diagnostic && !c.Known.Signature
		c.context.outlived = (bugFollows || beforeDiagnostic) && !c.Cues.Any(Exception|Verdict)
		endsStep := c.context.final && c.context.lastSaid && c.Indent == 0 && !c.context.inCleanUp
		if endsStep && c.Cues.Any(Exception) && c.Cues.Any(Bug) && !c.Cues.Any(Failure) {
			bugFollows = true
		}
		if c.Known.Diagnostic {
			diagnosticBlock = c.Block
		}
	}
}

// readNames finds the lines that the step's own summary of its failures refers to.
func (r Ranking) readNames() {
	// rare is the most lines that a name may be on.
	const rare = 8
	counts := map[string]int{}
	for i := range r {
		for _, name := range r[i].names {
			counts[name]++
		}
	}

	blamed := map[string]bool{}
	for i := len(r) - 1; i >= 0; i-- {
		c := &r[i]
		blames := (c.Cues.Any(Verdict) || c.context.underHeading) && !c.Cues.Any(Aside|Frame)
		for _, name := range c.names {
			c.context.namedAgain = c.context.namedAgain || blamed[name] && c.Alarms()
		}
		for _, name := range c.names {
			if blames && counts[name] <= rare {
				blamed[name] = true
			}
		}
	}
}

// readProcesses finds the exceptions that follow that of another process. When one rank dies, the others fail to reach it.
func (r Ranking) readProcesses() {
	// reach is how many lines a dead process is blamed for.
	const reach = 300
	first := -1
	for i := range r {
		c := &r[i]
		if c.Cues.Any(AllWell|Pass) || first >= 0 && i-first > reach {
			first = -1
		}
		process := processOf(c.Line.Prefix)
		if process == "" || !c.Cues.Any(Exception) || !c.IsGrave() {
			continue
		}
		if first < 0 {
			first = i
		}
		c.context.laterProcess = process != processOf(r[first].Line.Prefix)
	}
}

// processOf returns the rank or the process id that a line's prefix gives, or "".
func processOf(prefix string) string {
	for _, mark := range []string{"[rank", "[default", "pid="} {
		if _, rest, found := strings.Cut(prefix, mark); found {
			return rest[:spanOf(rest, unicode.IsDigit)]
		}
	}
	return ""
}
