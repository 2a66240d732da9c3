package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"regexp"
	"slices"
	"strings"
)

// sign is a row of a table of texts that show why a job has failed. The tests check that each matches its example.
type sign struct {
	pattern func() *regexp.Regexp
	reason  string
	example string
}

// resultScripts match the name that GitHub gives a step in a log: the first line of its script, with the values of expressions filled in.
var resultScripts = []sign{
	{
		pattern(`^Run (?:re-actors/alls-green@|python -m normalize_needed_jobs_status)`),
		"The action only checks needs.",
		"Run re-actors/alls-green@release/v1",
	},
	{
		pattern(`^Run (?:if )?(?:\[\[?|test) .*\b(?:failure|cancelled|skipped)\W* (?:!=|==?) \W*(?:success|failure|cancelled|skipped)\b`),
		"The script compares one result with another.", `Run if [[ "failure" != "success" ]]; then`,
	},
	{
		pattern(`^Run .*\bjq\b.*\.result\b.*\b(?:success|failure)\b`),
		"The script looks into toJSON(needs).",
		`Run jq --exit-status 'all(.result == "success")' <<< '{`,
	},
}

// verdictsOnJobs match a line that can only be about other jobs of the run.
var verdictsOnJobs = []sign{
	{
		pattern(`Some of the required to succeed jobs failed|\[required to succeed`),
		"These are the words of re-actors/alls-green.",
		"❌ test → 🔴 failure [required to succeed]",
	},
	{
		pattern(`(?i)\b(?:required|needed|dependent|dependency|upstream|previous|prerequisite) (?:\w+ )?jobs?(?:\(s\))? (?:\w+ )?(?:failed|did not (?:succeed|pass)|(?:was|were) cancell?ed)`),
		"It blames the jobs that it needs.", "Some required jobs have failed",
	},
	{
		pattern(`(?i)\bone or more (?:(?:of|the|ci|required|needed|dependent|upstream|build|test|matrix) ){0,3}jobs (?:\w+ )?(?:failed|did not (?:succeed|pass))`),
		"It blames other jobs.",
		"One or more CI jobs failed or were cancelled",
	},
	{
		pattern(`(?i)\bdid not succeed \(result: (?:failure|cancelled|skipped)\)`),
		"It quotes the result of a need.",
		"pre-commit did not succeed (result: failure)",
	},
}

// resultLines match a line that gives a result. They count only where something else shows that the step is a gate.
var resultLines = []sign{
	{pattern(`(?:[:=→]|\b(?:is|was|with|result|status))\s*\W?(?:failure|cancelled|skipped)\b\W*$`), "It ends with a result.", `"result": "failure",`},
	{
		pattern(`(?i)\bjobs?\b[^:]{0,60}\b(?:failed|did not (?:succeed|pass))|\b(?:failed|failing) jobs?\b`),
		"It says that a job has failed.",
		"docs-build job failed",
	},
}

// gateNames match the names that people give to a job which only sums up the others.
var gateNames = []sign{
	{pattern(`(?i)\b(?:gate|gatekeeper|conclusion|required[ _-]checks?)\b`), "It is named for what it does.", "ci-gate"},
	{
		pattern(`(?i)\b(?:alls?|ci|checks|jobs)[ _-](?:\w+[ _-])?(?:green|good|ok|pass(?:ed)?|success(?:ful)?|succeeded|status|results?)\b`),
		"It is named for what it says.",
		"All checks passed",
	},
}

// missingArtifact matches what the download actions say of an artifact that was never uploaded.
var missingArtifact = []sign{
	{
		pattern(`Artifact not found for name`),
		"This is download-artifact from v4 on.",
		"Unable to download artifact(s): Artifact not found for name: wheel",
	},
	{
		pattern(`Unable to find (?:an artifact with the name|any artifacts for the associated workflow)`),
		"This is download-artifact v3.",
		"Unable to find an artifact with the name: wheel",
	},
	{pattern(`No artifacts found matching pattern`), "This is upload-artifact/merge.", "No artifacts found matching pattern 'wheel-*'"},
}

// brokenScript matches what shows that a gate has a mistake of its own.
var brokenScript = []sign{
	{
		pattern(`(?i)\bsyntax ?error\b|unbound variable|command not found|unexpected EOF`),
		"The shell cannot run it.",
		"line 3: RESULT: unbound variable",
	},
	{pattern(`^jq: (?:parse error|\d+ compile error)|^parse error: `), "jq cannot read it.", "jq: 1 compile error"},
	{
		pattern(`\b(?:Key|Name|Type|Attribute|Import|ModuleNotFound|JSONDecode|Reference|Indentation)Error\b`),
		"The program has crashed.",
		"KeyError: 'result'",
	},
}

func showsSign(signs []sign, text string) bool {
	return slices.ContainsFunc(signs, func(s sign) bool { return s.pattern().MatchString(text) })
}

// endsWith reports whether a line that a fault quotes has one of the signs.
func endsWith(fault *result.Fault, signs []sign) bool {
	return slices.ContainsFunc(quotedLines(fault), func(text string) bool { return showsSign(signs, text) })
}

func quotedLines(fault *result.Fault) []string {
	lines := slices.Clone(fault.Evidence)
	for _, problem := range fault.Errors {
		lines = append(lines, problem.Message)
	}
	return lines
}

// complaint matches a line by which a program reports trouble.
var complaint = pattern(`(?i)\b(?:error|fatal|denied|cannot|can't|could not|unable to|not found|no such|invalid|HTTP [45]\d\d)\b|[a-z]Error\b|Exception\b|^\w+: \(\d+\) `)

// endsCalmly reports whether a step has failed with the usual exit code, and has complained of nothing but other jobs.
func endsCalmly(fault *result.Fault) bool {
	if fault.ExitCode != nil && *fault.ExitCode != 1 {
		return false
	}
	return !slices.ContainsFunc(quotedLines(fault), func(text string) bool {
		return complaint().MatchString(text) && !givesResult(text)
	})
}

// aboutJobs matches the other lines that a gate prints around its verdict, and the brackets of toJSON(needs).
var aboutJobs = pattern(`(?i)\b(?:jobs?|checks?|needs|results?|status(?:es)?|outputs|success|skipped|gate)\b|^\W*$|\{$`)

// endsWithResults reports whether a step has given its verdict on other jobs, and has spoken of nothing else.
func endsWithResults(fault *result.Fault) bool {
	lines := quotedLines(fault)
	isOffTopic := func(text string) bool { return !givesResult(text) && !aboutJobs().MatchString(text) }
	return endsCalmly(fault) && slices.ContainsFunc(lines, givesResult) && !slices.ContainsFunc(lines, isOffTopic)
}

func givesResult(text string) bool {
	return showsSign(verdictsOnJobs, text) || showsSign(resultLines, text)
}

// causesByText is causesOf for a job whose workflow is not known. Those that a gate names are its causes or, if it names none, all the others.
func causesByText(jobs []report.Job, job report.Job) []int {
	if !looksLikeGate(job) {
		return nil
	}
	said := strings.Join(quotedLines(job.Fault), "\n")
	var named, others []int
	for i, other := range jobs {
		if !isBroken(other) || looksLikeGate(other) {
			continue
		}
		others = append(others, i)
		if blames(said, other) {
			named = append(named, i)
		}
	}
	if len(named) > 0 {
		return named
	}
	return others
}

func looksLikeGate(job report.Job) bool {
	fault := job.Fault
	switch {
	case hasOwnReason(fault), endsWith(fault, brokenScript):
		return false
	case showsSign(resultScripts, fault.Step):
		return true
	case endsWith(fault, verdictsOnJobs):
		return endsWithResults(fault)
	case showsSign(gateNames, job.Name):
		return fault.Step == "Run exit 1" || endsWithResults(fault)
	}
	return false
}

// blames reports whether a text has the name of a job, or of its caller, as a word.
func blames(text string, job report.Job) bool {
	name, _, _ := strings.Cut(stemOf(job.Name), " / ")
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\"':,()=", r) })
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, name) })
}
