package diagnose

import (
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/diagnose/toolout"
	"baton/internal/engine/result"
	"slices"
	"strings"
)

// maxTests is how many failed tests a fault or a finding keeps.
const maxTests = toolout.MaxTests

// detailReach is how many lines below its verdict the details of a test may be.
const detailReach = 80

// completeTests finds why each test failed, where package toolout could not say.
func (r *reading) completeTests() {
	for _, test := range r.tests {
		if test.Problem.Message == "" && test.Details == toolout.Below {
			r.completeFromBelow(test)
		}
		finishMessage(test)
	}
	if len(r.tests) == 0 || r.tests[0].Problem.Message != "" {
		return
	}

	// With one failure, the best line of the whole step is about it.
	// A test framework that knows of no reason has mostly seen a crash.
	best := r.bestOf(0, len(r.lines), func(c *rank.Candidate) bool {
		fits := r.tests[0].Details == toolout.Elsewhere || c.Cues.Any(rank.Crash)
		return fits && c.IsGrave() && !c.Known.OfTest && !c.Cues.Any(rank.Verdict)
	})
	if best >= 0 && (r.testCount == 1 || r.tests[0].Details == toolout.Elsewhere) {
		r.completeFrom(r.testNamedAbove(best), best)
	}
}

// finishMessage joins a message that ends with a colon to its next line, as NumPy's assertions need.
// It leaves out what may be a secret.
func finishMessage(test *toolout.Test) {
	if message := rank.Read(test.Problem.Message); isWithheld(&message) {
		test.Problem.Message = ""
	}
	if test.Details != toolout.Known || !strings.HasSuffix(test.Problem.Message, ":") || len(test.Lines) < 2 {
		return
	}
	if next := rank.Read(test.Lines[1]); !isWithheld(&next) && next.Body != test.Problem.Message {
		test.Problem.Message += " " + next.Body
	}
}

// testNamedAbove returns the failed test whose name comes last before a line, or else the first test. It puts that test first.
func (r *reading) testNamedAbove(at int) *toolout.Test {
	for i := at; i >= 0; i-- {
		named := slices.IndexFunc(r.tests, func(test *toolout.Test) bool {
			return test.Problem.Message == "" && strings.Contains(r.lines[i].Line.Text, test.Problem.Name)
		})
		if named >= 0 {
			r.tests[0], r.tests[named] = r.tests[named], r.tests[0]
			break
		}
	}
	return r.tests[0]
}

// completeFromBelow takes the first alarming line below a test's verdict for its message, or else the first with words.
func (r *reading) completeFromBelow(test *toolout.Test) {
	verdict := r.find(test.VerdictLine, test.Verdict)
	if verdict < 0 {
		return
	}
	// Vitest lists the tests that failed alike above one message.
	start := verdict + 1
	for start < len(r.lines) && r.lines[start].Known.OfTest {
		start++
	}

	first := -1
	for i := start; i < min(start+detailReach, len(r.lines)); i++ {
		c := &r.lines[i]
		if c.Known.OfTest || c.Cues.Any(rank.Pass) && c.Indent == 0 {
			break
		}
		if isWithheld(c) {
			continue
		}
		if c.Alarms() {
			r.completeFrom(test, i)
			return
		}
		if first < 0 && c.Words > 0 && !c.Trails() {
			first = i
		}
	}
	if first >= 0 {
		r.completeFrom(test, first)
	}
}

// completeFrom takes a line for a test's message.
func (r *reading) completeFrom(test *toolout.Test, at int) {
	problem := r.problemAt(at)
	test.Problem.Message = strings.TrimPrefix(problem.Message, "error: |- ") // TAP starts a text of several lines so.
	test.Problem.Location = problem.Location
	test.Lines = r.passage(at, testLines)
	if test.Details == toolout.Elsewhere {
		test.Problem.LogLine = problem.LogLine
	}
}

// adopt takes the failed tests from JUnit reports. It keeps those of the log if the log has named and explained
// as many, because the log also shows where they are.
func (r *reading) adopt(reported []result.Problem) {
	lacksMessage := func(test *toolout.Test) bool { return test.Problem.Message == "" }
	if len(reported) == 0 || r.testCount >= len(reported) && !slices.ContainsFunc(r.tests, lacksMessage) {
		return
	}
	r.tests = nil
	r.testCount = len(reported)
	for _, test := range reported[:min(len(reported), maxTests)] {
		if len(r.lines) > 0 {
			test.LogLine = r.lines[len(r.lines)-1].Line.Number
		}
		r.tests = append(r.tests, &toolout.Test{Problem: test})
	}
}

// overtaker returns the index of an error that takes the place of the failed tests, or -1. That happens if the step
// said after its failed tests that all was well, and then met an error that is no wrapper's report of them.
func (r *reading) overtaker() int {
	if len(r.tests) == 0 {
		return -1
	}
	var last int64
	for _, test := range r.tests {
		last = max(last, test.VerdictLine, test.Problem.LogLine)
	}
	start := r.indexOf(last)
	well := slices.IndexFunc(r.lines[start:], func(c rank.Candidate) bool { return c.Cues.Any(rank.AllWell) })
	if well < 0 {
		return -1
	}
	return r.bestOf(start+well, len(r.lines), func(c *rank.Candidate) bool {
		isOwnException := c.Cues.Any(rank.Exception) && !c.Cues.Any(rank.Failure|rank.Consequence)
		return c.IsGrave() && (c.Known.Diagnostic || isOwnException)
	})
}

// explainByTests fills in the fault of a step in which tests failed.
func (r *reading) explainByTests(fault *result.Fault) {
	fault.Likely = !slices.ContainsFunc(r.tests, func(test *toolout.Test) bool { return faultOfTest(test) == nil })
	fault.LogLine = r.tests[0].Problem.LogLine
	fault.Evidence = nil

	shown := r.tests
	if s := sharedSignature(r.tests); s != nil {
		s.name(fault)
		// The summary quotes the first line of the evidence.
		first := slices.IndexFunc(r.tests, func(test *toolout.Test) bool { return faultOfTest(test) == s })
		shown = r.tests[first:]
		fault.Evidence = []string{shown[0].Problem.Message}
	} else if r.marked >= 0 && !r.repeatsTest(&r.lines[r.marked]) {
		fault.Errors = []result.Problem{r.problemAt(r.marked)}
		fault.Evidence = []string{r.lines[r.marked].Line.Text}
		fault.LogLine = r.lines[r.marked].Line.Number
	}

	for _, test := range shown {
		lines := slices.DeleteFunc(append([]string{test.Verdict}, test.Lines...), func(text string) bool { return text == "" })
		if len(fault.Evidence)+len(lines) <= evidenceLines {
			fault.Evidence = append(fault.Evidence, lines...)
		}
	}
	if r.tests[0].Problem.Message == "" {
		r.addRunnersUp(fault)
	}
}

// repeatsTest reports whether an annotation only says again what a failed test has said.
func (r *reading) repeatsTest(c *rank.Candidate) bool {
	return c.Known.OfTest || slices.ContainsFunc(r.tests, func(test *toolout.Test) bool { return test.Problem.Message == c.Body })
}

// faultOfTest returns the fault of the infrastructure that a test's message names, or nil.
func faultOfTest(test *toolout.Test) *Signature {
	c := rank.Read(test.Problem.Message)
	return faultIn(&c)
}

// sharedSignature returns what most of the failed tests died of, if that is nothing that a test would bring on itself.
func sharedSignature(tests []*toolout.Test) *Signature {
	counts := map[*Signature]int{}
	explained := 0
	for _, test := range tests {
		if test.Problem.Message != "" {
			explained++
			counts[faultOfTest(test)]++
		}
	}
	for s, count := range counts {
		if s != nil && 2*count > explained && isBeyondTests(s) {
			return s
		}
	}
	return nil
}

// isBeyondTests reports whether a fault must come from outside the tests.
// A refused connection, say, is more often to a server of the test's own.
func isBeyondTests(s *Signature) bool {
	switch s.Cause {
	case result.CauseAccelerator, result.CauseOutOfMemory, result.CauseDiskFull, result.CauseTimeout:
		return true
	default:
		return s.Name == "dns" || s.Name == "rate-limit" || s.Name == "server-error"
	}
}
