package diagnose

import (
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/diagnose/toolout"
	"baton/internal/engine/result"
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
)

// maxAnnotated bounds the lines of one step that are remembered as its own errors.
const maxAnnotated = 20

// briefLines is how much of a step is ranked once its job has more failures than are kept.
const briefLines = 100

// output is what one step has printed: the lines that are worth ranking, and the failed tests in all of it.
type output struct {
	kept  rank.Keeper
	tests toolout.Tests
	// annotated are the first lines that the step itself marked as errors.
	annotated []rank.Line
	// reported are the failed tests of the step's JUnit files.
	reported []result.Problem
	// brief says that only the last briefLines are worth ranking, because so many steps of the job have failed.
	brief bool
}

func newOutput(passed *baseline.Sketch) output {
	return output{kept: rank.Keeper{Passed: passed}}
}

func (o *output) add(text []byte, number int64) {
	if logline.HasPrefix(text, `{"Time":"`) || logline.HasPrefix(text, `{"ImportPath":"`) {
		text = goTestOutput(text)
	}
	own := logline.Unwrap(text)
	o.tests.Read(own, number)
	o.kept.Add(text, len(text)-len(own), number)
}

// goTestOutput returns the line within an event of go test -json, or any other line as it is.
func goTestOutput(text []byte) []byte {
	var event struct{ Action, Output string }
	if err := json.Unmarshal(text, &event); err != nil || event.Action == "" {
		return text
	}
	first, _, _ := bytes.Cut([]byte(event.Output), []byte("\n"))
	return first
}

// annotate adds a line that the step wrote with ::error::, or that a problem matcher marked.
func (o *output) annotate(text []byte, number int64) {
	o.add(text, number)
	text = bytes.TrimSpace(logline.Unwrap(text))
	if len(text) > 0 && len(o.annotated) < maxAnnotated {
		o.annotated = append(o.annotated, rank.Line{Text: string(text), Number: number, AfterGap: true})
	}
}

func (o *output) reset() {
	o.kept.Reset()
	*o = output{kept: o.kept}
}

// linesToRank returns the lines that were kept, with the annotated ones among them even if they were not.
// On the way, it gives a reader of tests that had stopped looking another look at them.
func (o *output) linesToRank() []rank.Line {
	lines := o.kept.Lines()
	if o.brief {
		lines = lines[max(len(lines)-briefLines, 0):]
	}
	if o.tests.Tired() { // The end is worth a look whatever came before.
		o.tests.Refresh()
		for _, l := range lines {
			o.tests.Read([]byte(l.Text), l.Number)
		}
	}

	for _, a := range o.annotated {
		i, kept := slices.BinarySearchFunc(lines, a.Number, func(l rank.Line, number int64) int {
			return cmp.Compare(l.Number, number)
		})
		if !kept {
			lines = slices.Insert(lines, i, a)
		}
	}
	return lines
}

// rank scores the lines that were kept, and returns them with the failed tests.
func (o *output) rank(passed *baseline.Sketch) reading {
	lines := o.linesToRank()
	var r reading
	r.tests, r.testCount = o.newlyFailed(passed)
	ofTests := map[string]bool{}
	for _, test := range r.tests {
		for _, text := range append([]string{test.Verdict}, test.Lines...) {
			ofTests[text] = true
		}
	}

	r.lines = rank.Rank(lines, passed, func(c *rank.Candidate) rank.Knowledge {
		_, isDiagnostic := diagnosticIn(c)
		return rank.Knowledge{
			Signature:  faultIn(c) != nil,
			Diagnostic: isDiagnostic,
			OfTest:     ofTests[c.Line.Text] || ofTests[c.Body],
		}
	})
	for _, a := range o.annotated {
		if i := r.find(a.Number, a.Text); i >= 0 {
			r.annotated = append(r.annotated, i)
		}
	}
	return r
}

// newlyFailed leaves out the tests that also failed when the job passed, since the step tolerates those.
func (o *output) newlyFailed(passed *baseline.Sketch) (tests []*toolout.Test, count int) {
	all, count := o.tests.Failed()
	for _, test := range all {
		if passed.Saw(logline.ShapeOf([]byte(test.Verdict))) {
			count--
		} else {
			tests = append(tests, test)
		}
	}
	if len(tests) == 0 {
		return nil, 0
	}
	return tests, max(count, 1)
}

// explain says what a step's output shows of why it failed, and reports whether that is anything
// alarming. KnownToFail is false for text that may not be of a failure at all, such as a paste.
func (o *output) explain(fault *result.Fault, own []Signature, knownToFail bool) bool {
	r := o.rank(o.kept.Passed)
	if o.kept.Passed != nil && !r.hasNews() {
		// The step has died of something that it survived when it passed.
		r = o.rank(nil)
	}
	r.completeTests()
	r.adopt(o.reported)
	return r.explain(fault, own, knownToFail)
}

func atoi(digits string) int {
	n, _ := strconv.Atoi(digits) // Too many digits give the largest number.
	return n
}
