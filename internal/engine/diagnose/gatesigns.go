package diagnose

import "baton/internal/base/pattern"

// These are parts of the patterns below.
const (
	// badResult is a result of a job that stops a gate.
	badResult = `(?:failure|cancelled|skipped)`
	anyResult = `(?:success|failure|cancelled|skipped)`
	// didFail says in words that a job did not pass.
	didFail = `failed|did not (?:succeed|pass)`
	// neededJobs is a phrase such as "required jobs" or "upstream build job(s)".
	neededJobs = `(?:required|needed|dependent|dependency|upstream|previous|prerequisite) (?:\w+ )?jobs?(?:\(s\))?`
	// someJobs is a phrase such as "one or more of the CI jobs".
	someJobs = `one or more (?:(?:of|the|ci|required|needed|dependent|upstream|build|test|matrix) ){0,3}jobs`
	// goodNews is how the name of a gate may end.
	goodNews = `(?:green|good|ok|pass(?:ed)?|success(?:ful)?|succeeded|status|results?)`
)

// resultScripts match the name that GitHub gives a step in a log.
// That is the first line of its script, with the values of expressions filled in.
var resultScripts = pattern.Table{
	{
		Pattern: pattern.Lazy(`^Run (?:re-actors/alls-green@|python -m normalize_needed_jobs_status)`),
		Reason:  "The action only checks needs.",
		Example: "Run re-actors/alls-green@release/v1",
	},
	{
		Pattern: pattern.Lazy(`^Run (?:if )?(?:\[\[?|test) .*\b` + badResult + `\W* (?:!=|==?) \W*` + anyResult + `\b`),
		Reason:  "The script compares one result with another.",
		Example: `Run if [[ "failure" != "success" ]]; then`,
	},
	{
		Pattern: pattern.Lazy(`^Run .*\bjq\b.*\.result\b.*\b(?:success|failure)\b`),
		Reason:  "The script looks into toJSON(needs).",
		Example: `Run jq --exit-status 'all(.result == "success")' <<< '{`,
	},
}

// verdictsOnJobs match a line that can only be about other jobs of the run.
var verdictsOnJobs = pattern.Table{
	{
		Pattern: pattern.Lazy(`Some of the required to succeed jobs failed|\[required to succeed`),
		Reason:  "These are the words of re-actors/alls-green.",
		Example: "❌ test → 🔴 failure [required to succeed]",
	},
	{
		Pattern: pattern.Lazy(`(?i)\b` + neededJobs + ` (?:\w+ )?(?:` + didFail + `|(?:was|were) cancell?ed)`),
		Reason:  "It blames the jobs that it needs.",
		Example: "Some required jobs have failed",
	},
	{
		Pattern: pattern.Lazy(`(?i)\b` + someJobs + ` (?:\w+ )?(?:` + didFail + `)`),
		Reason:  "It blames other jobs.",
		Example: "One or more CI jobs failed or were cancelled",
	},
	{
		Pattern: pattern.Lazy(`(?i)\bdid not succeed \(result: ` + badResult + `\)`),
		Reason:  "It quotes the result of a need.",
		Example: "pre-commit did not succeed (result: failure)",
	},
}

// resultLines match a line that gives a result. They count only where something else shows that the step is a gate.
var resultLines = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?:[:=→]|\b(?:is|was|with|result|status))\s*\W?` + badResult + `\b\W*$`),
		Reason:  "It ends with a result.",
		Example: `"result": "failure",`,
	},
	{
		Pattern: pattern.Lazy(`(?i)\bjobs?\b[^:]{0,60}\b(?:` + didFail + `)`),
		Reason:  "It says that a job has failed.",
		Example: "docs-build job failed",
	},
	{
		Pattern: pattern.Lazy(`(?i)\b(?:failed|failing) jobs?\b`),
		Reason:  "It lists the jobs that have failed.",
		Example: "Failed jobs: lint, test",
	},
}

// gateNames match the names that people give to a gate.
var gateNames = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?i)\b(?:gate|gatekeeper|conclusion|required[ _-]checks?)\b`),
		Reason:  "It is named for what it does.",
		Example: "ci-gate",
	},
	{
		Pattern: pattern.Lazy(`(?i)\b(?:alls?|ci|checks|jobs)[ _-](?:\w+[ _-])?` + goodNews + `\b`),
		Reason:  "It is named for what it says.",
		Example: "All checks passed",
	},
}

// aboutJobs matches the other lines that a gate prints around its verdict.
var aboutJobs = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?i)\b(?:jobs?|checks?|needs|results?|status(?:es)?|outputs|success|skipped|gate)\b`),
		Reason:  "It speaks of jobs or their results.",
		Example: "Checking the results",
	},
	{
		Pattern: pattern.Lazy(`^\W*$|\{$`),
		Reason:  "It has no words, or opens an object of toJSON(needs).",
		Example: `"lint": {`,
	},
}

// missingArtifact matches what the download actions say of an artifact that was never uploaded.
var missingArtifact = pattern.Table{
	{
		Pattern: pattern.Lazy(`Artifact not found for name`),
		Reason:  "This is download-artifact from v4 on.",
		Example: "Unable to download artifact(s): Artifact not found for name: wheel",
	},
	{
		Pattern: pattern.Lazy(`Unable to find (?:an artifact with the name|any artifacts for the associated workflow)`),
		Reason:  "This is download-artifact v3.",
		Example: "Unable to find an artifact with the name: wheel",
	},
	{
		Pattern: pattern.Lazy(`No artifacts found matching pattern`),
		Reason:  "This is upload-artifact/merge.",
		Example: "No artifacts found matching pattern 'wheel-*'",
	},
}

// brokenScript matches what shows that a gate has a mistake of its own.
var brokenScript = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?i)\bsyntax ?error\b|unbound variable|command not found|unexpected EOF`),
		Reason:  "The shell cannot run it.",
		Example: "line 3: RESULT: unbound variable",
	},
	{
		Pattern: pattern.Lazy(`^jq: (?:parse error|\d+ compile error)|^parse error: `),
		Reason:  "jq cannot read it.",
		Example: "jq: 1 compile error",
	},
	{
		Pattern: pattern.Lazy(`\b(?:Key|Name|Type|Attribute|Import|ModuleNotFound|JSONDecode|Reference|Indentation)Error\b`),
		Reason:  "The program has crashed.",
		Example: "KeyError: 'result'",
	},
}

// complaints match a line by which a program reports trouble.
var complaints = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?i)\b(?:error|fatal|denied|cannot|can't|could not|unable to|not found|no such|invalid)\b`),
		Reason:  "It has one of the usual words for trouble.",
		Example: "rm: cannot remove 'x'",
	},
	{
		Pattern: pattern.Lazy(`(?i)\bHTTP [45]\d\d\b`),
		Reason:  "A server has refused a request.",
		Example: "HTTP 502",
	},
	{
		Pattern: pattern.Lazy(`(?i)[a-z]Error\b|Exception\b`),
		Reason:  "It names an exception.",
		Example: "TimeoutError",
	},
	{
		Pattern: pattern.Lazy(`^\w+: \(\d+\) `),
		Reason:  "curl gives the number of its error.",
		Example: "curl: (52) Empty reply from server",
	},
}
