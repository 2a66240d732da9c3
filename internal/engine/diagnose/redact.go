package diagnose

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"strings"
	"unicode"
)

// maxWidth bounds a line that is shown.
const maxWidth = 400

const (
	secretName  = `[\w.-]*(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|account|signing|license|secret)[_-]?key|auth|authorization|cookie|_key|_pat|_pwd|_pass)(?-i:_[A-Z0-9_]+)?`
	environment = "[environment omitted]"
	hidden      = "***"
)

var (
	// Each of these keeps its first group, and hides the rest.
	secrets = pattern(`(?i)` + strings.Join([]string{
		`(://)[^\s/@]+(?:@)`,
		`(\b(?:bearer|basic) )[\w.+/=~-]{8,}`,
		`(https?://[^\s?"']+\?)[^\s"')]+`,
		`(::add-mask::|\bcookie: ).+`,
		`(hooks\.slack\.com/|/api/webhooks/|\b(?:mysql|mariadb)\w*(?: .*)? -p|\bpassw(?:or)?d:)[^\s"']{4,}`,
		`(<` + secretName + `>)[^<]+`,
		`((?:--` + secretName + `|\s-u|\s--user|login\b.*\s-p)[ =])[^\s-]\S*`,
		`(\b` + secretName + `\\?["']?\s*=\s*|\b` + secretName + `\\?["']\s*:\s*|(?:^|[\s,{(])` + secretName + `: +)(?:(?:bearer|basic|token) )?(?:\\?"[^"]*"|'[^']*'|[^\s"',;&=]\S{3,})`,
		// Any variable may hold a secret, though hardly one as short as the 1 or INFO of a hint.
		`((?:^|\s)(?-i:[A-Z][A-Z0-9_]{2,})=)(?:"[^"]*"|'[^']*'|\S{6,})`,
		`()(?-i:\b(?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-Ag|baton_|xox[abeprs]-|sk-|[sr]k_live_|dckr_pat_|AIza|ya29\.)[\w.-]{16,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*)`,
		`()-----BEGIN [A-Z ]*PRIVATE KEY.*|()^\s*[A-Za-z0-9+/]{60,}={0,2}$`,
	}, "|"))
	// variable is NAME=value, "NAME": or 'NAME':, as shells, JSON and Python print an environment.
	variable     = pattern(`\b[A-Z][A-Z0-9_-]{2,}(?:=|\\?["']: ?\\?["'])`)
	variableLine = pattern(`^\s*(?:\++ )?(?:(?:declare -x |export )[A-Za-z_]\w*=|[A-Z_][A-Z0-9_]+=|(?:[a-z]+_proxy|npm_\w+)=|["']?[A-Z][A-Z0-9]*_[A-Z0-9_]+["']?: (?:["'/]|\S*$))|^\s+[A-Z][A-Z0-9]*_[A-Z0-9_]+: `)
	keyLine      = pattern(`^\s*[A-Za-z0-9+/]+={0,2}$`)
)

// Redact makes text from a job safe to repeat: without control characters, what looks like a credential, or an environment.
func Redact(text string) string {
	text = strings.Map(func(r rune) rune {
		if r == '\n' {
			return ' '
		} else if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}, stripColour(text[:min(len(text), 4*logline.MaxLength)]))
	if found := variable().FindAllStringIndex(text, 3); len(found) == 3 {
		text = strings.TrimRight(text[:found[0][0]], `\"' `) + " " + environment
	}
	var out strings.Builder
	last := 0
	for _, match := range secrets().FindAllStringSubmatchIndex(text, -1) {
		kept := match[0]
		for i := 3; i < len(match); i += 2 {
			kept = max(kept, match[i])
		}
		out.WriteString(text[last:kept] + hidden)
		last = match[1]
		if text[last-1] == '@' {
			last--
		}
	}
	text = out.String() + text[last:]
	if len(text) > maxWidth {
		return strings.ToValidUTF8(text[:maxWidth], "") + "..."
	}
	return text
}

// redactLines also replaces the lines that each hold one variable or part of a key, whatever a logger has put before them.
func redactLines(lines []string) []string {
	out := []string{}
	for _, line := range lines {
		previous := ""
		if len(out) > 0 {
			previous = out[len(out)-1]
		}
		line = Redact(line)
		body := rank.Read(line).Body
		switch {
		case strings.HasSuffix(previous, hidden) && rank.Read(previous).Body == hidden && (body == hidden || keyLine().MatchString(body)):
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

// aboutVariable starts a sentence about a variable, whose value Redact hides by itself.
var aboutVariable = pattern(`^\s*\w+=\S+ (?:is|was|does|did|has|must|should|cannot|requires|needs) `)

// isVariable reports whether a line is one variable of an environment.
func isVariable(line string) bool {
	return variableLine().MatchString(line) && !aboutVariable().MatchString(line)
}

// isWithheld reports whether a line is known for a secret only as a whole line: a variable, or part of a key.
// Such a line is never quoted within a sentence, where Redact would not know it.
func isWithheld(c *rank.Candidate) bool {
	return isPartOfKey(c.Body) || isVariable(c.Text) || isVariable(c.Body)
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

var colour = pattern(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\))`)

func stripColour(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return colour().ReplaceAllString(text, "")
}
