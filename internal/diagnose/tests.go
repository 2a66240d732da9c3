package diagnose

import (
	"baton/internal/result"
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// How many tests and errors are kept of one step.
const (
	maxTests  = 50
	maxErrors = 5
)

// problem is a test or an error, with the lines that show it.
type problem struct {
	result.Problem
	// verdict is the line that says a test failed, and lines are its details.
	verdict string
	lines   []string
}

// problems collects what test runners and compilers say has failed. A line
// is read closely only if a glance at its first bytes suggests that it may matter.
type problems struct {
	tests, errors []*problem
	// details holds what pytest, go test and cargo print about a test before they say that it failed, by a short form of its name.
	details map[string]*problem
	// about is what the lines being read belong to, and more how many of them are still wanted as they are.
	about *problem
	more  int
	// surplus counts the tests beyond maxTests, and looks the close looks at what was no compiler's error.
	surplus, looks int
	// counted is what pytest says the number of failed tests is.
	counted int
	// hang is go test's line about its time limit, while the names of the tests that were running follow.
	hang string
}

var (
	pytestResult  = pattern(`^(?:\[gw\d+\] \[ *\d+%\] )?(?:FAILED|ERROR) (\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - (.*))?\s*$|^(\S+\.py::.+?) (?:FAILED|ERROR)\b`)
	pytestSection = pattern(`^_+ (?:ERROR (?:at \w+ of|collecting) )?(\S.*?) _+$`)
	pytestPlace   = pattern(`^(\S+\.py:\d+): \w*$`)
	pytestTally   = pattern(`^=* ?(\d+) failed\b.* in [\d.]+s`)
	otherResult   = pattern(`^\s*--- FAIL: (\S+)|^test (.+?) \.\.\. FAILED|^(?:FAIL: )?(@*[\w.-]*//\S*:\S+) +(?:\(cached\) )?(?:FAILED in|\(see |\(Exit|\(shard)|^\[  FAILED  \] ([\w/]+\.[\w/.]+)|^(?:FAIL|ERROR): \w+ \(([\w.]+)\)|^\s+FAIL \[ *[\d.]+s\] (.+)`)
	goRunning     = pattern(`^\s+(\S+) \([\dhms.]+\)$`)
	goDetail      = pattern(`^\s+(\S+\.go:\d+): ?(.*)`)
	rustPanic     = pattern(`^thread '(.+?)'(?: \(\d+\))? panicked at (\S+?:\d+)`)
	compilerError = pattern(`^(?:#\d+ [\d.]+ )?(\S[^:(]*(?::\d+)+|[A-Za-z]:[^:(]+(?::\d+)+|\S.*?\(\d+(?:,\d+)?\)) ?: (?:fatal )?error(?: \w+)?: (.+)|^(?:vet: )?(\S+\.go:\d+:\d+): (.+)|^()error(\[E\d+\]: .+)|^(?:\S*ld\S*: )?(\S+?):?(?:\(\S+\):)? (undefined reference to .+)`)
)

// maxLooks bounds the work on a log that is full of near misses.
const maxLooks = 200_000

func startsWith(line []byte, prefix string) bool {
	return len(line) >= len(prefix) && string(line[:len(prefix)]) == prefix
}

func (p *problems) read(line []byte, number int64) {
	switch {
	case len(line) == 0 || p.looks > maxLooks:
	case startsWith(line, "panic: test timed out"):
		p.hang = string(line)
	case p.hang != "" && p.readHung(string(line), number):
	case bytes.Contains(line, []byte("FAIL")) || startsWith(line, "ERROR") && bytes.Contains(line, []byte(".py")) || startsWith(line, "ERROR: test"):
		p.readResult(string(line), number)
	case p.readDetail(line, number):
	case len(p.errors) < maxErrors && (bytes.Contains(line, []byte("error")) || bytes.Contains(line, []byte(".go:")) || bytes.Contains(line, []byte("undefined ref"))) && p.readError(string(line), number):
	case p.more > 0:
		p.more--
		p.continueWith(string(line))
	}
}

func (p *problems) readHung(line string, number int64) bool {
	if m := goRunning().FindStringSubmatch(line); m != nil && len(p.tests) < maxTests {
		p.tests = append(p.tests, &problem{Problem: result.Problem{Name: m[1], Message: p.hang, LogLine: number}, verdict: p.hang, lines: []string{line}})
	} else if !strings.HasSuffix(line, "running tests:") {
		p.hang = ""
	}
	return p.hang != ""
}

func (p *problems) detail(name string) *problem {
	if p.details == nil || len(p.details) > 10*maxTests { // as under go test -v, which names every test
		p.details = map[string]*problem{}
	}
	if p.details[name] == nil {
		p.details[name] = &problem{}
	}
	return p.details[name]
}

func (p *problems) readDetail(line []byte, number int64) bool {
	switch about := p.about; {
	case line[0] == '_' && line[len(line)-1] == '_':
		if p.looks++; len(p.details) < 10*maxTests {
			if m := pytestSection().FindSubmatch(line); m != nil && len(bytes.Trim(m[1], "_ ")) > 0 {
				p.about, p.more = p.detail(string(m[1])), 0
				p.about.LogLine = number
			}
		}
	case startsWith(line, "=== RUN ") || startsWith(line, "=== CONT ") || startsWith(line, "=== NAME "):
		p.about, p.more = p.detail(string(bytes.TrimSpace(line[len("=== RUN  "):]))), 0
	case startsWith(line, "thread '"):
		p.looks++
		if m := rustPanic().FindSubmatch(line); m != nil {
			p.about, p.more = p.detail(string(m[1])), 3
			p.about.Location, p.about.lines, p.about.LogLine = string(m[2]), []string{string(line)}, number
		}
	case line[0] == '=' && bytes.Contains(line, []byte(" failed")) || line[0] <= '9' && line[0] > '0' && len(p.tests) > 0 && bytes.Contains(line, []byte(" failed")):
		if m := pytestTally().FindSubmatch(line); m != nil {
			p.counted += atoi(string(m[1]))
		}
		p.looks++
		p.about, p.more = nil, 0
	case about == nil:
		return false
	case startsWith(line, "E  "), startsWith(line, "panic: "):
		if about.Message = cmp.Or(about.Message, string(bytes.TrimSpace(bytes.TrimPrefix(line, []byte("E  "))))); len(about.lines) < 3 {
			about.lines = append(about.lines, string(line))
		}
	case about.Message == "" && startsWith(bytes.TrimSpace(line), "Error:  "): // testify's
		about.Message, about.lines = string(bytes.TrimSpace(bytes.TrimSpace(line)[len("Error:"):])), append(about.lines, string(line))
	case line[0] == ' ' && bytes.Contains(line, []byte("_test.go:")):
		// Of what a test logs, the last is the likeliest to be why it failed.
		if m := goDetail().FindSubmatch(line); m != nil {
			about.Location, about.Message, about.lines, about.LogLine, p.more = string(m[1]), string(m[2]), []string{string(line)}, number, 0
		}
		p.looks++
	case about.Location == "" && about.Message != "" && bytes.Contains(line, []byte(".py:")):
		if m := pytestPlace().FindSubmatch(line); m != nil {
			about.Location = string(m[1])
		}
		p.looks++
	default:
		return false
	}
	return true
}

// continueWith takes a line after an error or a panic.
func (p *problems) continueWith(line string) {
	switch place, isPlace := strings.CutPrefix(strings.TrimSpace(line), "--> "); {
	case isPlace:
		p.about.Location = cmp.Or(p.about.Location, place)
	case p.about.Message == "":
		p.about.Message = line
	case line[0] != ' ' && !strings.Contains(line, " | "):
		p.more = 0
		return
	}
	p.about.lines = append(p.about.lines, line)
}

func (p *problems) readResult(line string, number int64) {
	p.looks++
	var name, message, short string
	if m := pytestResult().FindStringSubmatch(line); m != nil {
		name, message = m[1]+m[3], m[2]
		file, rest, _ := strings.Cut(name, "::")
		class, parameters, _ := strings.Cut(rest, "[")
		short = cmp.Or(strings.TrimSuffix(strings.ReplaceAll(class, "::", ".")+"["+parameters, "["), file)
	} else if m := otherResult().FindStringSubmatch(line); m != nil {
		name = strings.Join(m[1:], "")
		short = name
	} else {
		if !p.readDetail([]byte(line), number) && len(p.errors) < maxErrors {
			p.readError(line, number)
		}
		return
	}
	i := slices.IndexFunc(p.tests, func(t *problem) bool { return t.Name == name })
	if i < 0 && len(p.tests) == maxTests {
		p.surplus, p.about, p.more = p.surplus+1, nil, 0
		return
	}
	t := p.detail(short)
	if i >= 0 {
		t = p.tests[i]
	} else if t.Name != "" { // another file has a test of the same name
		t = &problem{}
	}
	if i < 0 {
		t.Name, p.tests = name, append(p.tests, t)
	}
	// pytest cuts its summary to the terminal's width, so the details' message is the better.
	t.Message, t.LogLine = cmp.Or(t.Message, message), cmp.Or(t.LogLine, number)
	t.verdict, p.about, p.more = line, t, 0
}

func (p *problems) readError(line string, number int64) bool {
	p.looks++
	m := compilerError().FindStringSubmatch(line)
	if m == nil {
		return false
	}
	e := &problem{Problem: result.Problem{Location: m[1] + m[3] + m[7], Message: m[2] + m[4] + m[6] + m[8], LogLine: number}, lines: []string{line}}
	if !slices.ContainsFunc(p.errors, func(other *problem) bool { return other.lines[0] == line }) {
		p.errors = append(p.errors, e)
	}
	p.about, p.more = e, 4
	return true
}

// failedTests leaves out a Go test whose subtests say more.
func (p *problems) failedTests() (tests []*problem, count int) {
	tests = slices.DeleteFunc(slices.Clone(p.tests), func(t *problem) bool {
		return slices.ContainsFunc(p.tests, func(sub *problem) bool { return strings.HasPrefix(sub.Name, t.Name+"/") })
	})
	if p.surplus > 0 && p.counted > 0 { // pytest may have named each twice
		return tests, p.counted
	}
	return tests, len(tests) + p.surplus
}
