package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/result"
	"slices"
	"strings"
)

// missingToken is the kind of signature for a program that says that it has no GitHub token.
const missingToken = "missing-token"

// tokenName matches GITHUB_TOKEN, GH_TOKEN and their other spellings.
const tokenName = `\b(?:gh|github)[ _-]token\b`

// refusedTokens match how a program fails that has gone ahead with an empty token. They count only for a step that was given one.
var refusedTokens = pattern.Table{
	{
		Pattern: pattern.Lazy(`\bBad credentials\b`),
		Reason:  "This is how GitHub's API answers a header without a token.",
		Example: "HttpError: Bad credentials",
	},
	{
		Pattern: pattern.Lazy(`\bRequires authentication\b`),
		Reason:  "This is how GitHub's API answers a request without the header.",
		Example: `"message": "Requires authentication",`,
	},
	{
		Pattern: pattern.Lazy(`(?i)` + tokenName + `.{0,30}\b(?:required|missing|empty|unset|not (?:set|provided|found))`),
		Reason:  "It names the token first.",
		Example: "GITHUB_TOKEN is required",
	},
	{
		Pattern: pattern.Lazy(`(?i)\b(?:missing|no|without|provide|requires?|set|add)\b.{0,20}` + tokenName),
		Reason:  "It names the token last.",
		Example: "Please add the GITHUB_TOKEN",
	},
}

// missingInput matches the error of an action that lacks a required input. Its group is the input's name.
var missingInput = pattern.Lazy(`Input required and not supplied: ([\w-]+)`)

// TokenUse is what the workflow shows of a failed step in a job that has no GITHUB_TOKEN.
type TokenUse struct {
	// Given says that the step would have got the token.
	Given bool
	// Inputs names the inputs of the step's action that would have held the token.
	Inputs []string
	// Remedy says how to give the run a token.
	Remedy string
}

// BlameMissingToken changes a fault's cause to config, if the step's output shows that it failed for lack of the token.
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
