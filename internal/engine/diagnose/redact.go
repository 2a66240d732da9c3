package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/diagnose/rank"
	"strings"
	"unicode"
)

// maxWidth bounds a line that is shown.
const maxWidth = 400

// These take the place of what is left out.
const (
	environment = "[environment omitted]"
	hidden      = "***"
)

// variablesInEnvironment is how many variables make one line an environment.
const variablesInEnvironment = 3

var (
	// variable matches NAME=value, "NAME": or 'NAME':, as shells, JSON and Python print an environment.
	variable = pattern.Lazy(`\b[A-Z][A-Z0-9_-]{2,}(?:=|\\?["']: ?\\?["'])`)
	// keyLine matches a line of base 64.
	keyLine = pattern.Lazy(`^\s*[A-Za-z0-9+/]+={0,2}$`)
)

// lineStart is the indentation of a line, with the plus signs of a shell's trace.
const lineStart = `^\s*(?:\++ )?`

// variableLines match a line that holds one variable of an environment.
var variableLines = pattern.Table{
	{
		Pattern: pattern.Lazy(lineStart + `(?:declare -x |export )[A-Za-z_]\w*=`),
		Reason:  "A shell lists or traces what it exports.",
		Example: `declare -x home="/root"`,
	},
	{
		Pattern: pattern.Lazy(lineStart + `(?:[A-Z_][A-Z0-9_]+|[a-z]+_proxy|npm_\w+)=`),
		Reason:  "env prints names in capitals, except those of proxies and of npm.",
		Example: "https_proxy=proxy.example.test",
	},
	{
		Pattern: pattern.Lazy(lineStart + `["']?[A-Z][A-Z0-9]*_[A-Z0-9_]+["']?: (?:["'/]|\S*$)`),
		Reason:  "JSON, YAML and Python put a colon before a value that is quoted, a path or one word.",
		Example: `"CUDA_HOME": "/usr/local/cuda",`,
	},
	{
		Pattern: pattern.Lazy(`^\s+[A-Z][A-Z0-9]*_[A-Z0-9_]+: `),
		Reason:  "GitHub indents a step's environment, whatever the values are.",
		Example: "  BUILD_FLAGS: -O2 -g",
	},
}

// Redact makes text from a job safe to repeat. It removes control characters, environments and what looks like a credential.
func Redact(text string) string {
	text = stripColour(text[:min(len(text), maxMessageLength)])
	text = strings.Map(printable, text)
	text = withoutEnvironment(text)
	text = hideSecrets(text)
	if len(text) > maxWidth {
		return strings.ToValidUTF8(text[:maxWidth], "") + "..."
	}
	return text
}

// printable makes a newline a space, and drops every other control character but the tab.
func printable(r rune) rune {
	switch {
	case r == '\n':
		return ' '
	case unicode.IsControl(r) && r != '\t':
		return -1
	}
	return r
}

// withoutEnvironment cuts a text at its first variable, if it has enough of them to be an environment.
func withoutEnvironment(text string) string {
	found := variable().FindAllStringIndex(text, variablesInEnvironment)
	if len(found) < variablesInEnvironment {
		return text
	}
	return strings.TrimRight(text[:found[0][0]], `\"' `) + " " + environment
}

// redactLines redacts each line. It also replaces the lines that each hold one variable or part of a key,
// whatever a logger has put before them.
func redactLines(lines []string) []string {
	out := []string{}
	for _, line := range lines {
		previous := ""
		if len(out) > 0 {
			previous = out[len(out)-1]
		}
		line = Redact(line)
		body := rank.Read(line).Body
		followsKey := strings.HasSuffix(previous, hidden) && rank.Read(previous).Body == hidden
		switch {
		case followsKey && (body == hidden || keyLine().MatchString(body)):
			continue // A key's last line is too short to be known by itself.
		case Redact(body) == hidden:
			line = hidden
		case isVariable(line), isVariable(body):
			line = environment
		}
		if strings.TrimSpace(line) != environment || previous != environment {
			out = append(out, line)
		}
	}
	return out
}

// aboutVariable matches the start of a sentence about a variable. Redact hides the value in such a sentence by itself.
var aboutVariable = pattern.Lazy(`^\s*\w+=\S+ (?:is|was|does|did|has|must|should|cannot|requires|needs) `)

// isVariable reports whether a line is one variable of an environment.
func isVariable(line string) bool {
	return variableLines.Matches(line) && !aboutVariable().MatchString(line)
}

// isWithheld reports whether a line is known for a secret only as a whole line: a variable, or part of a key.
// Such a line is never quoted within a sentence, where Redact would not know it.
func isWithheld(c *rank.Candidate) bool {
	return isPartOfKey(c.Body) || isVariable(c.Line.Text) || isVariable(c.Body)
}

// isPartOfKey tells a line of base 64 from a long word.
func isPartOfKey(line string) bool {
	const (
		shortestKey = 16
		longestWord = 48
	)
	isRandom := len(line) > longestWord || len(line) >= shortestKey && strings.ContainsAny(line, "0123456789+=")
	return isRandom && keyLine().MatchString(line)
}

// colour matches the sequences with which a terminal sets colours, moves its cursor, and shows links and titles.
var colour = pattern.Lazy(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\))`)

func stripColour(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return colour().ReplaceAllString(text, "")
}
