package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/diagnose/toolout"
	"baton/internal/engine/result"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxErrors is how many of a compiler's errors are kept.
	maxErrors = 5
	// errorGap is how many lines may lie between two errors of one build.
	errorGap = 60
	// enoughQuoted is the length at which a quote takes no further line.
	enoughQuoted = 160
	// stackReach is how far from its message a frame may be.
	stackReach = 40
)

// diagnosticIn reads a line as an error of a compiler, a linker or a linter.
func diagnosticIn(c *rank.Candidate) (toolout.Diagnostic, bool) {
	const cuesOfErrors = rank.ErrorLabel | rank.Position | rank.Complaint | rank.Crash | rank.Failure
	if c.Level == logline.Warning || c.Level == logline.Info || !c.Cues.Any(cuesOfErrors) {
		return toolout.Diagnostic{}, false
	}
	return toolout.ReadDiagnostic(c.Body, c.Level >= logline.Error)
}

// diagnosticsAround returns the indexes of the errors of the build that the best line belongs to, the first one first.
func (r *reading) diagnosticsAround(best int) []int {
	first := r.firstDiagnostic(best)
	if first < 0 {
		return nil
	}
	found := []int{first}
	for i := first + 1; i < len(r.lines) && len(found) < maxErrors; i++ {
		isRepeat := slices.ContainsFunc(found, func(known int) bool { return r.lines[known].Body == r.lines[i].Body })
		if isNewDiagnostic(&r.lines[i]) && !isRepeat {
			found = append(found, i)
		}
	}
	return found
}

// firstDiagnostic returns the first error of the build that the best line belongs to, or -1.
// It never goes back from a line that the step marked.
func (r *reading) firstDiagnostic(best int) int {
	first := -1
	if r.lines[best].Known.Diagnostic {
		first = best
	}
	isOfBuild := r.lines[best].Known.Diagnostic || r.lines[best].FollowsFromAnother()
	if best == r.marked || !isOfBuild {
		return first
	}

	reached := best
	for i := best - 1; i >= 0 && reached-i <= errorGap; i-- {
		if r.lines[i].Cues.Any(rank.AllWell) {
			break
		}
		if isNewDiagnostic(&r.lines[i]) {
			first = i
			reached = i
		}
	}
	return first
}

func isNewDiagnostic(c *rank.Candidate) bool { return c.Known.Diagnostic && !c.InLastPass }

// explainByDiagnostics fills in the fault of a step in which a compiler, a linker or a linter found errors.
func (r *reading) explainByDiagnostics(fault *result.Fault, found []int) {
	first, _ := diagnosticIn(&r.lines[found[0]])
	fault.Likely = !first.Proof && !rank.Read(r.problemAt(found[0]).Message).Cues.Any(rank.Bug)
	fault.LogLine = r.lines[found[0]].Line.Number
	fault.Evidence = nil
	for _, i := range found {
		fault.Errors = append(fault.Errors, r.problemAt(i))
		room := evidenceLines - len(fault.Evidence)
		fault.Evidence = append(fault.Evidence, r.passage(i, min(room, errorLines))...)
	}
}

// problemAt returns a line's message, with the lines in which that goes on, and the place that it or its stack names.
func (r *reading) problemAt(at int) result.Problem {
	c := &r.lines[at]
	diagnostic, isDiagnostic := diagnosticIn(c)
	problem := diagnostic.Problem
	if !isDiagnostic {
		problem.Message = c.Body
	}
	problem.LogLine = c.Line.Number

	if problem.Location == "" {
		problem.Location = r.placeOf(at)
	} else if file := r.fileAbove(at); file != "" && strings.Trim(problem.Location, "0123456789:") == "" {
		problem.Location = file + ":" + problem.Location
	}

	for i := at; len(problem.Message) < enoughQuoted && r.goesOn(at, i, problem.Message); i++ {
		problem.Message = strings.TrimSpace(problem.Message + " " + r.lines[i+1].Body)
	}
	return problem
}

// goesOn reports whether the message that starts in one line, and has been read up to another, goes on in the next.
func (r *reading) goesOn(start, last int, message string) bool {
	if last+1 == len(r.lines) {
		return false
	}
	current := &r.lines[last]
	next := &r.lines[last+1]
	isDeeper := next.Indent > r.lines[start].Indent && !next.Line.AfterGap
	startsAnother := next.Known.Diagnostic || next.Known.OfTest || next.Cues.Any(rank.Pass|rank.Echo)
	addsNothing := next.Words == 0 || next.Trails()
	isUnfinished := message == "" || current.Cues.Any(rank.Continued)
	switch {
	case startsAnother, addsNothing, isWithheld(next):
		return false
	case isUnfinished, next.Cues.Any(rank.RootCause):
		return true
	case current.Known.Diagnostic:
		// An installer that passes on a compiler's output may wrap it.
		isAligned := current.Indent > 0 && next.Indent == current.Indent
		return isAligned && unicode.IsLower(rune(next.Body[0])) && !next.Cues.Any(rank.Position)
	case last > start:
		// A message that was wrapped to a width goes on at the same depth.
		return isDeeper && !strings.HasSuffix(current.Body, ".")
	}
	isTitle := current.Words <= 2 && !current.Cues.Any(rank.Exception)
	return isDeeper && (isTitle || next.Cues.Any(rank.Complaint) && !next.Cues.Any(rank.Position))
}

// verdictMark matches the number or the sign before the name of a failed test.
var verdictMark = pattern.Lazy(`^(?:\d+\)|\pS+) `)

// quote is problemAt for a line of a tool that no reader knows. It also names the test that the line is about.
func (r *reading) quote(at int) result.Problem {
	problem := r.problemAt(at)
	if r.lines[at].Cues.Any(rank.Verdict) {
		return r.withReason(problem, at)
	}
	verdict := r.lines.VerdictAbove(at)
	if verdict < 0 || r.lines[verdict].InLastPass {
		return problem
	}

	var parts []string
	for _, c := range r.lines[verdict:at] {
		if !isWithheld(&c) {
			parts = append(parts, c.Body)
		}
	}
	name := verdictMark().ReplaceAllString(strings.Join(parts, " "), "")
	problem.Message += " (" + strings.TrimSuffix(name, ":") + ")"
	return problem
}

// withReason adds to a verdict the first alarming line below it.
func (r *reading) withReason(problem result.Problem, verdict int) result.Problem {
	for i := verdict + 1; i < len(r.lines) && r.lines.VerdictAbove(i) == verdict; i++ {
		c := &r.lines[i]
		if c.Alarms() && !c.Cues.Any(rank.Verdict) && !isWithheld(c) && !strings.Contains(problem.Message, c.Body) {
			problem.Message = strings.TrimSuffix(problem.Message, ":") + ": " + c.Body
			break
		}
	}
	return problem
}

// placeOf returns the innermost frame of the user's code in the stack of a message, or "".
func (r *reading) placeOf(at int) string {
	c := &r.lines[at]
	if place := toolout.Place(c.Body); place != "" {
		return place
	}
	if place := r.placeAbove(at); place != "" {
		return place
	}
	if place := r.placeBelow(at); place != "" {
		return place
	}
	return r.fileAbove(at)
}

// placeAbove searches the stack that Python prints above an exception, with the innermost frame last.
func (r *reading) placeAbove(at int) string {
	c := &r.lines[at]
	if !c.Cues.Any(rank.Exception) {
		return ""
	}
	for i := at - 1; i >= max(at-stackReach, 0) && r.lines[i].Indent > c.Indent; i-- {
		if place := toolout.Place(r.lines[i].Body); place != "" && strings.HasPrefix(r.lines[i].Body, "File ") {
			return place
		}
	}
	return ""
}

// placeBelow searches the stack that most other languages print below a message.
func (r *reading) placeBelow(at int) string {
	c := &r.lines[at]
	for i := at + 1; i < min(at+stackReach, len(r.lines)); i++ {
		next := &r.lines[i]
		// An assertion may show what it compared, in any words, before its stack.
		isOther := next.Block != c.Block && next.Indent == 0 && next.IsOrdinary() && !c.Cues.Any(rank.Assertion)
		hasEnded := next.IsGrave() || isOther
		// A Python stack below a message is the next exception's, unless the message is of a crash.
		isOfAnother := strings.HasPrefix(next.Body, "File ") && !c.Cues.Any(rank.Crash)
		if hasEnded || isOfAnother {
			break
		}
		if place := toolout.Place(next.Body); place != "" {
			return place
		}
	}
	return ""
}

// fileAbove returns the file above a list of findings that give only their lines, as ESLint's do, or "".
func (r *reading) fileAbove(at int) string {
	for i := at; i > 0 && r.lines[i].Indent > 0 && r.lines[i].Cues.Any(rank.Position); i-- {
		if above := &r.lines[i-1]; above.Cues.Any(rank.FileName) {
			return above.Body
		}
	}
	return ""
}
