package diagnose

import (
	"baton/internal/result"
	"bytes"
	"slices"
	"strconv"
	"strings"
)

const (
	// tailSize is how much of the end of a step is searched for signatures.
	tailSize = 64 << 10
	// evidenceLines bounds what a fault shows.
	evidenceLines = 12
)

// line is one of a log, numbered from 1.
type line struct {
	text   string
	number int64
}

// output is what one step has printed: its end, and the problems in all of it.
type output struct {
	problems
	tail    []byte
	numbers []int64
}

func (o *output) add(text []byte, number int64) {
	o.read(text, number)
	if len(bytes.TrimSpace(text)) == 0 {
		return
	}
	if len(o.tail) > 2*tailSize {
		cut := len(o.tail) - tailSize
		cut += bytes.IndexByte(o.tail[cut:], '\n') + 1
		o.numbers = append(o.numbers[:0], o.numbers[bytes.Count(o.tail[:cut], []byte("\n")):]...)
		o.tail = append(o.tail[:0], o.tail[cut:]...)
	}
	o.tail, o.numbers = append(append(o.tail, text...), '\n'), append(o.numbers, number)
}

func (o *output) reset() { *o = output{tail: o.tail[:0], numbers: o.numbers[:0]} }

func (o *output) lines() (lines []line) {
	for text := range strings.Lines(string(o.tail)) {
		lines = append(lines, line{text[:len(text)-1], o.numbers[len(lines)]})
	}
	return lines
}

var (
	// aside is how tools mark what they go on after.
	aside = pattern(`(?i)^\W*(?:\S+ )?\W*(?:warn(?:ing)?|w|info|debug|notice|ign)\b[:\]\s]|^[IW]\d{4} |\w+Warning: |\bretrying\b|\bwill retry\b|\btrying again\b|\bfalling back\b|\bback(?:ing)? off\b|\bignor(?:ed|ing)\b`)
	// consequence is what tools say when something that they needed has failed.
	consequence = pattern(`(?i)\b(?:fail(?:ed|ure)?|unable|could ?n[o']t|cannot|error) (?:to |while |in )?(?:fetch|download|install|build|compile|pull|clone|get|load|resolve|solve|run|execute|locate|find a version|connect|update|read from remote|acquire|send|retriev|import|open|writ|extract|copy|push|upload|prepare|initiali[sz]e)` +
		`|no matching distribution|some index files failed|exit(?:ed with)? (?:status|code)|non-zero (?:exit|code)|exitcode|\bcommand (?:failed|terminated)|subcommand failed|compilation terminated` +
		`|^(?:\S*make\S*: \*\*\*|npm (?:err|error)|fatal: |E: |FAILED: |aborted|killed$|terminated|giving up|caused by|error: subprocess-exited|error: metadata-generation)|core dumped|childfailederror|calledprocesserror|engine\w* (?:core )?(?:initialization failed|dead)|did not complete successfully|build did not`)
	// windDown is what follows a fatal error without being one: stack traces, hints and farewells.
	windDown = pattern(`(?i)^(?:\s|[-=*#<~^│╰×]|\[rank\d+\]:\s\s|traceback |during handling|the above exception|goroutine \d|runtime stack|[\w./*()]+\(.*\)$|frame #|\d+: 0x|exception raised from|terminate called|stack trace|note[: ]|hint[: ]|help[: ]|\[notice\]|see |run 'docker|please |for (?:more|debugging|further)|search for |compile with |cuda kernel errors|last error|and the repository exists` +
		`|reading (?:package|state)|building dependency|fetched .* in |(?:hit|get|err|ign):\d|\S*make\S*: (?:leaving|waiting)|info: (?:elapsed|\d+ process)|target \S+ failed|use --verbose|node\.js v|failures:|root cause|\[\d+\]:|\S+ failed$|[}\])]$|\d+:\d+:\d+ .*sending process|\S*\d{4} \S+ .*(?:closing signal|failed \(exitcode))`)
	// codeError is a line by which a program says that it is at fault itself.
	codeError = pattern(`^(?:\[rank\d+\]: |E +)?(?:[\w.]*(?:[a-z]Error|Exception)(?::|$)|panic: |thread '.*' .*panicked|Exception in thread|CMake Error|FAIL\s|npm (?:ERR!|error) Test failed)|Segmentation fault|Assertion .*failed|\bERROR: \w+Sanitizer|^=* ?\d+ failed\b.* in [\d.]+s|^ERROR: \S+/BUILD\S*:\d+`)
	success   = pattern(`(?i)^\W*(?:successfully |ok\b|pass(?:ed)?\b|done\b|finished |build succe|all tests passed|\d+ passed\b)`)
)

// ender returns the line that ended a step, with its signature if it has one. Going back from
// the end it passes only what follows from an error, so a line that the step survived is never reached.
func ender(lines []line) (int, *Signature) {
	failed := false
	for i, l := range slices.Backward(lines) {
		s, followed := recognise(l.text), consequence().MatchString(l.text)
		switch {
		case s != nil && (failed || !aside().MatchString(l.text)):
			return i, s
		case followed:
			failed = true
		case codeError().MatchString(l.text):
			return i, nil
		case !windDown().MatchString(l.text) && !aside().MatchString(l.text):
			return -1, nil
		}
	}
	return -1, nil
}

// lastAlarm returns the last line that has a signature or is an error, unless the step has said since that all is well.
func lastAlarm(lines []line) (int, *Signature) {
	for i, l := range slices.Backward(lines) {
		if s := recognise(l.text); s != nil && !aside().MatchString(l.text) || s == nil && codeError().MatchString(l.text) {
			return i, s
		} else if success().MatchString(l.text) {
			break
		}
	}
	return -1, nil
}

// explain says what a step's output shows of why it failed, and reports whether that is anything. A
// step that may not have failed at all, as in a paste, is taken at its last alarming line if it has no clear end.
func (o *output) explain(fault *result.Fault, own []Signature, knownToFail bool) bool {
	lines := o.lines()
	if o.looks > maxLooks { // the end is worth a look whatever came before
		o.looks = 0
		for _, l := range lines {
			o.read([]byte(l.text), l.number)
		}
	}
	tests, count := o.failedTests()
	fault.Tests, fault.TestCount, fault.Errors = plain(tests), count, plain(o.errors)
	at, signature := ownSignature(lines, own)
	if signature == nil {
		at, signature = ender(lines)
	}
	if signature != nil && signature.Pattern == nil && slices.ContainsFunc(tests, func(t *problem) bool { return t.shows(lines[at].text) }) {
		signature = nil // one test's error says nothing of the others
	}
	if at < 0 && !knownToFail && len(tests)+len(o.errors) == 0 {
		at, signature = lastAlarm(lines)
	}
	if signature != nil && signature.Pattern == nil && (signature.Cause == result.CauseCode || signature.Cause == result.CauseCancelled) {
		fault.Advice, signature = signature.Advice, nil // the step's own doing, and no step can cancel its job
	}
	switch {
	case signature != nil:
		signature.name(fault)
		fault.Evidence, fault.LogLine = texts(lines[at:min(at+evidenceLines/2, len(lines))]), lines[at].number
	case len(tests) > 0 && (len(o.errors) == 0 || tests[0].Message != ""):
		if s := sharedSignature(tests); s != nil {
			s.name(fault)
		}
		fault.Evidence, fault.LogLine, fault.Errors = evidenceOf(tests), tests[0].LogLine, nil
	case len(o.errors) > 0:
		if s := recognise(o.errors[0].lines[0]); s != nil && (s.Cause == result.CauseDiskFull || s.Cause == result.CauseOutOfMemory) {
			s.name(fault)
		}
		fault.Evidence, fault.LogLine = evidenceOf(o.errors), o.errors[0].LogLine
	case at >= 0:
		fault.Errors = []result.Problem{{Message: lines[at].text, LogLine: lines[at].number}}
		fault.Evidence, fault.LogLine = texts(lines[max(at+1-evidenceLines, 0):at+1]), lines[at].number
	case len(lines) > 0:
		if fault.LogLine = lines[len(lines)-1].number; fault.Evidence == nil {
			fault.Evidence = texts(lines[max(len(lines)-evidenceLines, 0):])
		}
		return false
	default:
		return false
	}
	return true
}

func (p *problem) shows(text string) bool { return text == p.verdict || slices.Contains(p.lines, text) }

// ownSignature finds a repository's anywhere in the end of a step: whoever wrote it knows what it means.
func ownSignature(lines []line, own []Signature) (int, *Signature) {
	for k := range own {
		for i, l := range slices.Backward(lines) {
			if own[k].Pattern.MatchString(l.text) {
				return i, &own[k]
			}
		}
	}
	return -1, nil
}

// sharedSignature returns what most of the failed tests died of, if that is nothing that a test would bring on itself.
func sharedSignature(tests []*problem) *Signature {
	counts := map[*Signature]int{}
	for _, t := range tests {
		s := recognise(t.Message)
		if s == nil || strings.HasPrefix(strings.ToLower(t.Message), "assert") {
			continue
		}
		outside := slices.Contains([]result.Cause{result.CauseAccelerator, result.CauseOutOfMemory, result.CauseDiskFull, result.CauseTimeout}, s.Cause) || s.Name == "dns" || s.Name == "rate-limit"
		if counts[s]++; outside && 2*counts[s] > len(tests) {
			return s
		}
	}
	return nil
}

func plain(found []*problem) (all []result.Problem) {
	for _, p := range found {
		all = append(all, p.Problem)
	}
	return all
}

func evidenceOf(found []*problem) (lines []string) {
	for _, p := range found {
		if more := slices.DeleteFunc(append([]string{p.verdict}, p.lines...), func(text string) bool { return text == "" }); len(lines)+len(more) <= evidenceLines {
			lines = append(lines, more...)
		}
	}
	return lines
}

func texts(lines []line) (all []string) {
	for _, l := range lines {
		all = append(all, l.text)
	}
	return all
}

func atoi(digits string) int {
	n, _ := strconv.Atoi(digits) // too many digits give the largest number
	return n
}
