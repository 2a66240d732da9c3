package diagnose

import (
	"baton/internal/engine/result"
	"slices"
	"strings"
)

// missingToken is the kind of signature for a program that says that it has no GitHub token.
const missingToken = "missing-token"

// refusedTokens match how a program fails that has gone ahead with an empty token. They count only for a step that was given one.
var refusedTokens = []sign{
	{pattern(`\bBad credentials\b`), "GitHub's API answers so to a header without a token.", "HttpError: Bad credentials"},
	{pattern(`\bRequires authentication\b`), "GitHub's API answers so to a request without the header.", `"message": "Requires authentication",`},
	{
		pattern(`(?i)\b(?:gh|github)[ _-]token\b.{0,30}\b(?:required|missing|empty|unset|not (?:set|provided|found))`),
		"It names the token first.",
		"GITHUB_TOKEN is required",
	},
	{
		pattern(`(?i)\b(?:missing|no|without|provide|requires?|set|add)\b.{0,20}\b(?:gh|github)[ _-]token\b`),
		"It names the token last.",
		"Please add the GITHUB_TOKEN",
	},
}

var missingInput = pattern(`Input required and not supplied: ([\w-]+)`)

// TokenUse is what the workflow shows of a failed step in a job that has no GITHUB_TOKEN.
type TokenUse struct {
	// Given says that the step would have got the token. Inputs names those of its action that would have held it.
	Given  bool
	Inputs []string
	// Remedy says how to give the run one.
	Remedy string
}

// BlameMissingToken makes a fault one of config, if the step's output shows that it failed for lack of the token.
func BlameMissingToken(fault *result.Fault, use TokenUse) {
	switch {
	case use.Given && lacksToken(fault, use.Inputs):
		fault.Cause = result.CauseConfig
		fault.Signature = missingToken
		fault.Message = "It needs a GITHUB_TOKEN, and this job has none"
		fault.Advice = use.Remedy
		// Baton has seen for itself that the token was empty.
		fault.Likely = false
	case fault.Signature == missingToken:
		fault.Advice += "; this job has no GITHUB_TOKEN to pass, so also " + use.Remedy
	}
}

func lacksToken(fault *result.Fault, inputs []string) bool {
	// An input that is missing says exactly whether the token was meant, or another secret.
	if match := missingInput().FindStringSubmatch(strings.Join(quotedLines(fault), "\n")); match != nil {
		return slices.ContainsFunc(inputs, func(input string) bool { return strings.EqualFold(input, match[1]) })
	}
	if fault.Signature == missingToken {
		return true
	}
	unexplained := fault.Cause == result.CauseCode || fault.Cause == result.CauseConfig
	return unexplained && !fault.Retry && len(fault.Tests) == 0 && endsWith(fault, refusedTokens)
}
