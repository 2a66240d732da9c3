package diagnose

import (
	"baton/internal/result"
	"slices"
)

var (
	// aside is how tools mark what they go on after.
	aside = pattern(`(?i)^\W*(?:\S+ )?\W*(?:warn(?:ing)?|w|info|debug|notice|ign)\b[:\]\s]|^[IW]\d{4} |\w+Warning: |\bretrying\b|\bwill retry\b|\btrying again\b|\bfalling back\b|\bback(?:ing)? off\b|\bignor(?:ed|ing)\b`)
	// consequence is what tools say when something that they needed has failed.
	consequence = pattern(`(?i)\b(?:fail(?:ed|ure)?|unable|could ?n[o']t|cannot|error) (?:to |while |in )?(?:fetch|download|install|build|compile|pull|clone|get|load|resolve|solve|run|execute|locate|find a version|connect|update|read from remote|acquire|send|retriev|import|open|writ|extract|copy|push|upload|prepare|initiali[sz]e)` +
		`|no matching distribution|some index files failed|exit(?:ed with)? (?:status|code)|non-zero (?:exit|code)|exitcode|\bcommand (?:failed|terminated)|subcommand failed|compilation terminated|invalid status code|^(?:gzip|bzip2|xz|zstd|tar|unzip): ` +
		`|^(?:\S*make\S*: \*\*\*|npm (?:err|error)|fatal: |E: |FAILED: |aborted|killed$|terminated|giving up|caused by|error: subprocess-exited|error: metadata-generation)|core dumped|childfailederror|calledprocesserror|engine\w* (?:core )?(?:initialization failed|dead)|did not complete successfully|build did not`)
	// windDown is what follows a fatal error without being one: stack traces, hints and farewells.
	windDown = pattern(`(?i)^(?:\s|[-=*#<~^│╰×]|\[rank\d+\]:\s\s|traceback |during handling|the above exception|goroutine \d|runtime stack|[\w./*()]+\(.*\)$|frame #|\d+: (?:0x|[\da-f]{12})|\d+\.\s\s|stack dump|\S+\[0x\w+\]$|possible solution|\* (?:try|get more)|the following warnings|\[ *\d+(?:%|/\d+)\] (?:buil|link|compil)|exception raised from|terminate called|stack trace|note[: ]|hint[: ]|help[: ]|\[notice\]|see |run 'docker|please |for (?:more|debugging|further)|search for |compile with |cuda kernel errors|last error|and the repository exists` +
		`|reading (?:package|state)|building dependency|fetched .* in |(?:hit|get|err|ign):\d|\S*make\S*: (?:leaving|waiting)|info: (?:elapsed|\d+ process)|target \S+ failed|use --verbose|node\.js v|failures:|root cause|\[\d+\]:|\S+ failed$|[}\])]$|\d+:\d+:\d+ .*sending process|\S*\d{4} \S+ .*(?:closing signal|failed \(exitcode))`)
	// codeError is a line by which a program says that it is at fault itself.
	codeError = pattern(`^(?:\[rank\d+\]: |E +)?(?:[\w.]*(?:[a-z]Error|Exception)(?::|$)|panic: |thread '.*' .*panicked|Exception in thread|CMake Error|FAIL\s|--- FAIL: |npm (?:ERR!|error) Test failed)|Segmentation fault|Assertion .*failed|\bERROR: \w+Sanitizer|^=* ?\d+ failed\b.* in [\d.]+s|^ERROR: \S+/BUILD\S*:\d+`)
	// reachedIndex is pip saying that it did reach the index, whatever it retried on the way.
	reachedIndex = pattern(`\(from versions: \d`)
	// exception is an error that need have nothing to do with earlier ones, unless it is ofTools.
	exception = pattern(`^(?:\[rank\d+\]: )?[\w.]*(?:[a-z]Error|Exception)(?::|$)`)
	ofTools   = pattern(`(?i)compil|build|link|make|ninja|command|process|test|fail`)
	// fatal is how a program says that it is about to end.
	fatal   = pattern(`(?i)\bfatal\b|\bLLVM ERROR\b|^exception\b|terminate called`)
	success = pattern(`(?i)^\W*(?:successfully |ok\b|pass(?:ed)?\b|done\b|finished |build succe|all tests passed|\d+ passed\b)`)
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
		case reachedIndex().MatchString(l.text):
			return i, nil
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

// lastAlarm returns the last of count lines that has a signature or is an error, unless the step has said since that all is well.
func lastAlarm(lines []line, count int) (int, *Signature) {
	for i := len(lines) - 1; i >= max(len(lines)-count, 0); i-- {
		text := lines[i].text
		if s := recognise(text); s != nil && !aside().MatchString(text) || s == nil && codeError().MatchString(text) {
			return i, s
		} else if success().MatchString(text) {
			break
		}
	}
	return -1, nil
}

// guess is for a step with no clear end. If it is known to have failed, only a fatal want of
// memory or disk is taken for its cause; any other alarming line near the end is doubt.
func guess(lines []line, knownToFail bool) (at int, cause, doubt *Signature) {
	if !knownToFail {
		if at, cause = lastAlarm(lines, pasteLines); at < 0 && len(lines) == 1 && recognise(lines[0].text) != nil {
			return 0, recognise(lines[0].text), nil // whoever pastes one warning asks about that
		}
		return at, cause, nil
	}
	switch at, s := lastAlarm(lines, nearLines); {
	case s == nil || s.Cause == result.CauseCode || s.Cause == result.CauseCancelled:
		return -1, nil, nil
	case (s.Cause == result.CauseOutOfMemory || s.Cause == result.CauseDiskFull) && fatal().MatchString(lines[at].text):
		return at, s, nil
	default:
		return -1, nil, s
	}
}

// overtakes reports whether the exception at a step's end is its own matter: the step went on after
// any compiler's error, and said after any failed test that all was well.
func overtakes(lines []line, at int, tests []*problem) bool {
	if at < 0 || !exception().MatchString(lines[at].text) || ofTools().MatchString(lines[at].text) {
		return false
	}
	return len(tests) == 0 || slices.ContainsFunc(lines[:at], func(l line) bool {
		return l.number > tests[len(tests)-1].LogLine && success().MatchString(l.text)
	})
}
