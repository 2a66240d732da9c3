package toolout

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/result"
	"bytes"
	"cmp"
	"strconv"
	"strings"
)

// maxSections bounds the sections that are remembered, and maxSectionLines the lines of each.
const (
	maxSections     = 10 * MaxTests
	maxSectionLines = 4
)

// maxTally bounds the count of failed tests that one line can add.
const maxTally = 1 << 30

var (
	// pytestHeading matches the line above a test's report, such as "___ test_a ___". Its group is the test's name.
	pytestHeading = pattern.Lazy(`^_+ (?:ERROR (?:at \w+ of|collecting) )?(\S.*?) _+$`)
	// pytestPlace matches the last line of a test's report, such as "a.py:3: KeyError".
	pytestPlace = pattern.Lazy(`^(\S+\.py:\d+): \w*$`)
	// pytestTally matches a line such as "=== 2 failed, 5 passed in 1.0s ===".
	pytestTally = pattern.Lazy(`^=* ?(\d+) failed\b.* in [\d.]+s`)
	// goRunning matches a test that go test lists at its time limit, such as "  TestSum (10m0s)".
	goRunning = pattern.Lazy(`^\s+(\S+) \([\dhms.]+\)$`)
	// goLog matches what a Go test logs, such as "    a_test.go:7: no sum".
	goLog = pattern.Lazy(`^\s+(\S+\.go:\d+): ?(.*)`)
	// rustPanic matches the first line of a panic. Its groups are the test, the message if it is on that line, and the place.
	rustPanic = pattern.Lazy(`^\s*thread '(.+?)'(?: \(\d+\))? panicked at (?:'(.+?)(?:', |$))?(\S+?:\d+)?`)
)

// PytestPlace returns the place on the last line of pytest's report of a test, or "".
func PytestPlace(line string) string {
	if m := pytestPlace().FindStringSubmatch(line); m != nil {
		return strings.Clone(m[1])
	}
	return ""
}

// section returns what has been printed about a test, and makes room for that if nothing has.
func (t *Tests) section(name string) *Test {
	if t.sections == nil || len(t.sections) > maxSections { // go test -v names every test.
		t.sections = map[string]*Test{}
	}
	if t.sections[name] == nil {
		t.sections[name] = &Test{}
	}
	return t.sections[name]
}

// begin says that the next lines are about a test.
func (t *Tests) begin(name string) {
	t.announce(nil)
	t.about = t.section(name)
}

// announce notes which test has started. Most print nothing, so its section is made only when it does.
func (t *Tests) announce(name []byte) {
	t.announced = append(t.announced[:0], bytes.TrimSpace(name)...)
	t.about = nil
	t.wanted = 0
}

// readSection reads what pytest, go test, cargo and GoogleTest print about a test.
func (t *Tests) readSection(line []byte, number int64) {
	switch {
	case line[0] == '_' && line[len(line)-1] == '_':
		t.readPytestHeading(line, number)
	case logline.HasPrefix(line, "=== RUN "), logline.HasPrefix(line, "=== CONT "), logline.HasPrefix(line, "=== NAME "):
		t.announce(line[len("=== CONT"):])
	case logline.HasPrefix(line, "[ RUN      ] "):
		t.announce(line[len("[ RUN      ] "):])
	case logline.HasPrefix(line, "--- PASS"), logline.HasPrefix(line, "[       OK ]"):
		t.announce(nil)
	case logline.HasPrefix(line, "thread '"), logline.HasPrefix(line, "    thread '"):
		t.readRustPanic(line, number)
	case t.mayBePytestTally(line):
		t.readPytestTally(line)
	case len(t.announced) > 0:
		t.begin(string(t.announced))
		t.readDetail(line, number)
	case t.about != nil:
		t.readDetail(line, number)
	}
}

// mayBePytestTally is a quick test for pytest's last line. Under -q, that line starts with the count.
func (t *Tests) mayBePytestTally(line []byte) bool {
	startsWithCount := len(t.failed) > 0 && line[0] > '0' && line[0] <= '9'
	return (line[0] == '=' || startsWithCount) && bytes.Contains(line, []byte(" failed"))
}

func (t *Tests) readPytestHeading(line []byte, number int64) {
	t.looks++
	m := pytestHeading().FindSubmatch(line)
	if m == nil || len(bytes.Trim(m[1], "_ ")) == 0 {
		return
	}
	if len(t.sections) >= maxSections {
		t.about = nil
		return
	}
	t.begin(string(m[1]))
	t.about.Problem.LogLine = number
}

func (t *Tests) readPytestTally(line []byte) {
	t.looks++
	if m := pytestTally().FindSubmatch(line); m != nil {
		count, _ := strconv.Atoi(string(m[1])) // Too many digits give the largest number.
		t.tallied += min(count, maxTally)
	}
	t.about = nil
}

func (t *Tests) readRustPanic(line []byte, number int64) {
	t.looks++
	if m := rustPanic().FindSubmatch(line); m != nil {
		t.begin(string(m[1]))
		t.beginMessage(string(m[3]), line, number)
		t.about.Problem.Message = string(m[2]) // Before Rust 1.73, the message came first.
	}
}

// beginMessage takes a line that gives the place of a failure, and whose message follows.
func (t *Tests) beginMessage(place string, line []byte, number int64) {
	t.about.Problem.Location = place
	t.about.Lines = []string{string(line)}
	t.about.Problem.LogLine = number
	t.wanted = maxSectionLines - 1
}

// readDetail reads a line within the section of a test.
func (t *Tests) readDetail(line []byte, number int64) {
	about := t.about
	switch {
	case t.wanted > 0:
		t.continueMessage(string(line))
	case logline.HasPrefix(line, "E  "), logline.HasPrefix(line, "panic: "):
		t.readException(string(line))
	case about.Problem.Message == "" && logline.HasPrefix(bytes.TrimSpace(line), "Error:  "): // This is testify's.
		about.Problem.Message = string(bytes.TrimSpace(bytes.TrimSpace(line)[len("Error:"):]))
		about.Lines = append(about.Lines, string(line))
	case line[0] == ' ' && bytes.Contains(line, []byte("_test.go:")):
		t.readGoLog(line, number)
	case about.Problem.Message == "" && bytes.HasSuffix(line, []byte(": Failure")): // This is GoogleTest's.
		t.beginMessage(string(bytes.TrimSuffix(line, []byte(": Failure"))), line, number)
	case about.Problem.Location == "" && about.Problem.Message != "" && bytes.Contains(line, []byte(".py:")):
		t.looks++
		about.Problem.Location = PytestPlace(string(line))
	}
}

func (t *Tests) readException(line string) {
	about := t.about
	message := strings.TrimSpace(strings.TrimPrefix(line, "E  "))
	// A test that catches an exception and finds it wrong has failed by its assertion.
	if strings.HasPrefix(message, "AssertionError") && !strings.HasPrefix(strings.ToLower(about.Problem.Message), "assert") {
		about.Problem.Message = ""
		about.Problem.Location = ""
		about.Lines = nil
	}
	about.Problem.Message = cmp.Or(about.Problem.Message, message)
	if len(about.Lines) < maxSectionLines && message != "" {
		about.Lines = append(about.Lines, line)
	}
}

// readGoLog keeps the last thing that a test logs, which is the likeliest to be why it failed.
func (t *Tests) readGoLog(line []byte, number int64) {
	t.looks++
	if m := goLog().FindSubmatch(line); m != nil {
		t.about.Problem.Location = string(m[1])
		t.about.Problem.Message = string(m[2])
		t.about.Lines = []string{string(line)}
		t.about.Problem.LogLine = number
	}
}

func (t *Tests) continueMessage(line string) {
	t.wanted--
	if t.about.Problem.Message != "" && line[0] != ' ' {
		t.wanted = 0
		return
	}
	t.about.Problem.Message = cmp.Or(t.about.Problem.Message, strings.TrimSpace(line))
	t.about.Lines = append(t.about.Lines, line)
}

// readHung reads the names of the tests that go test was running at its time limit, and reports whether more may follow.
func (t *Tests) readHung(line string, number int64) bool {
	m := goRunning().FindStringSubmatch(line)
	switch {
	case m != nil && len(t.failed) < MaxTests:
		problem := result.Problem{Name: m[1], Message: t.hang, LogLine: number}
		t.failed = append(t.failed, &Test{Problem: problem, Verdict: t.hang, VerdictLine: number, Lines: []string{line}})
	case !strings.HasSuffix(line, "running tests:"):
		t.hang = ""
	}
	return t.hang != ""
}
