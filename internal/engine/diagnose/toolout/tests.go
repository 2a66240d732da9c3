package toolout

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/result"
	"bytes"
	"cmp"
	"slices"
	"strings"
)

const (
	// MaxTests is how many failed tests are kept of one step.
	MaxTests = 50
	// maxLooks bounds the close looks at a log that is full of near misses.
	maxLooks = 200_000
)

// Test is a test that failed, with the lines that show it.
type Test struct {
	Problem result.Problem
	// Verdict is the line that says that it failed, and VerdictLine that line's number.
	Verdict     string
	VerdictLine int64
	// Lines say why it failed, if Details is Known.
	Lines   []string
	Details Details
}

// Tests collects the failed tests from a step's output, in bounded memory. A line is
// read closely only if a glance at it suggests that it may matter.
type Tests struct {
	failed []*Test
	// named holds their names, for a quick look at each test that passes.
	named map[string]bool
	// retrying says that the step has announced another try since a test failed.
	retrying bool
	// sections holds what frameworks print about a test before they say that it failed, by a short form of its name.
	sections map[string]*Test
	// about is the test that the lines being read belong to, and wanted how many more of them are its message.
	about  *Test
	wanted int
	// announced is the name of a test that has started, and has printed nothing yet.
	announced []byte
	// surplus counts the failed tests beyond MaxTests, and tallied is how many failed in all by pytest's own count.
	surplus int
	tallied int
	// looks counts the lines that were read closely.
	looks int
	// hang is go test's line about its time limit, while the names of the tests that were running follow.
	hang string
}

// Read takes the next line, without its wrappers.
func (t *Tests) Read(line []byte, number int64) {
	switch {
	case len(line) == 0 || t.Tired():
	case logline.HasPrefix(line, "panic: test timed out"):
		t.hang = string(line)
	case t.hang != "" && t.readHung(string(line), number):
	case mayBeVerdict(line) && t.readVerdict(line, number):
	case len(t.failed) > 0 && t.readRetry(line):
	default:
		t.readSection(line, number)
	}
}

// Tired reports whether Read has stopped looking. After Refresh it looks again.
func (t *Tests) Tired() bool { return t.looks > maxLooks }

// Refresh lets a tired reader read the end of a step.
func (t *Tests) Refresh() { t.looks = 0 }

// mayBeVerdict is a quick test that every line in the table of verdicts passes, and few other lines do.
func mayBeVerdict(line []byte) bool {
	last := line[len(line)-1]
	switch {
	case bytes.Contains(line, []byte("FAIL")):
		return true
	case line[0] == 'E' && logline.HasPrefix(line, "ERROR"):
		return last == ')' || bytes.Contains(line, []byte(".py"))
	case last == '!':
		return bytes.HasSuffix(line, []byte("<<< ERROR!"))
	case last == 'd' && bytes.HasSuffix(line, []byte(".Failed")):
		return true
	case line[0] == '\t':
		return bytes.Contains(line, []byte(" - "))
	}
	return logline.HasPrefix(line, "  ● ") || logline.HasPrefix(line, "not ok ") || logline.HasPrefix(line, "    not ok ")
}

// readVerdict reports whether a line says that a test has failed, and if so adds the test.
func (t *Tests) readVerdict(line []byte, number int64) bool {
	t.looks++
	_, body := logline.CutLevel(line)
	text := strings.TrimRight(string(body), " ")
	for _, v := range verdicts {
		found, ok := v.form.match(text)
		if !ok || slices.Contains(notTests, found.name) {
			continue
		}
		if found.method != "" {
			found.name = qualified(found.name, found.method)
		}
		t.add(found, v.details, text, number)
		return true
	}
	return false
}

// qualified adds a method to the name of its class. Since Python 3.11, unittest has done that itself.
func qualified(class, method string) string {
	return strings.TrimSuffix(class, "."+method) + "." + method
}

// add records a verdict. A framework may give several for one test, as it fails and in its summary.
func (t *Tests) add(found parts, details Details, line string, number int64) {
	t.announce(nil)
	known := slices.IndexFunc(t.failed, func(test *Test) bool { return isSameTest(test.Problem.Name, found.name) })
	if known < 0 && len(t.failed) == MaxTests {
		t.surplus++
		return
	}

	test := t.section(sectionName(found.name))
	switch {
	case known >= 0:
		test = t.failed[known]
	case test.Problem.Name != "": // Another file has a test of the same name.
		test = &Test{}
	}
	if known < 0 {
		test.Problem.Name = found.name
		test.Details = details
		t.failed = append(t.failed, test)
		if t.named == nil {
			t.named = map[string]bool{}
		}
		t.named[test.Problem.Name] = true
	}

	// pytest cuts its summary to the terminal's width, so the section's message is the better one.
	test.Problem.Message = cmp.Or(test.Problem.Message, found.message)
	test.Problem.LogLine = cmp.Or(test.Problem.LogLine, number)
	if known < 0 || details == Known && found.name == test.Problem.Name {
		test.Verdict = line
		test.VerdictLine = number
	}
	if strings.HasPrefix(strings.TrimSpace(line), "--- FAIL") {
		t.about = test
	}
}

// isSameTest reports whether two names are of one test. A wrapper that runs pytest in a subfolder puts that before the name.
func isSameTest(first, second string) bool {
	if first == second {
		return true
	}
	return strings.Contains(first, ".py::") && (strings.HasSuffix(second, "/"+first) || strings.HasSuffix(first, "/"+second))
}

// sectionName returns the name above the section of a test: for pytest, "Class.test[parameters]".
func sectionName(name string) string {
	_, rest, isPytest := strings.Cut(name, ".py::")
	if !isPytest {
		return name
	}
	class, parameters, hasParameters := strings.Cut(rest, "[")
	class = strings.ReplaceAll(class, "::", ".")
	if hasParameters {
		return class + "[" + parameters
	}
	return class
}

// readRetry forgets a test that has passed on another try. Without word of a retry, a
// test that passes later has run in another setting, as under tox, and has still failed.
func (t *Tests) readRetry(line []byte) bool {
	for _, start := range []string{"Retrying", "Rerunning", "Re-running", "warning: Attempt "} {
		t.retrying = t.retrying || logline.HasPrefix(line, start)
	}
	passedOnRetry := t.retrying && bytes.Contains(line, []byte("PASSED"))
	if !passedOnRetry && !bytes.Contains(line, []byte("FLAKY")) {
		return false
	}

	name, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("PASSED ")), []byte(" "))
	if t.named[string(name)] {
		delete(t.named, string(name))
		t.failed = slices.DeleteFunc(t.failed, func(test *Test) bool { return test.Problem.Name == string(name) })
	}
	return true
}

// Failed returns the first failed tests, and how many there are. It leaves out a Go test whose subtests say more.
func (t *Tests) Failed() (tests []*Test, count int) {
	tests = slices.DeleteFunc(slices.Clone(t.failed), func(test *Test) bool {
		prefix := test.Problem.Name + "/"
		return slices.ContainsFunc(t.failed, func(sub *Test) bool { return strings.HasPrefix(sub.Problem.Name, prefix) })
	})
	// A program's own tests say more than the target or the CTest entry that ran them.
	if inner := slices.DeleteFunc(slices.Clone(tests), isProgram); len(inner) > 0 {
		programs := slices.DeleteFunc(tests, func(test *Test) bool { return !isProgram(test) })
		tests = slices.Concat(inner, programs)
		return tests, max(len(inner), len(programs)) + t.surplusOver(len(inner))
	}
	return tests, len(tests) + t.surplus
}

func isProgram(test *Test) bool { return test.Details == Elsewhere }

// surplusOver returns how many tests were not kept. pytest may have named each twice, so its own tally is the better figure.
func (t *Tests) surplusOver(kept int) int {
	if t.surplus > 0 && t.tallied > kept {
		return t.tallied - kept
	}
	return t.surplus
}
