package workflow

import (
	"baton/internal/base/pattern"
	"slices"
	"strings"
)

// This file finds the commands of a shell script. It is no parser: what it does not understand looks like an unknown command.

// quoted stands for a quoted text in a command.
const quoted = "QUOTED"

// notCommands is the syntax whose separators and brackets start no command. Of each match, only the first group is kept.
var notCommands = pattern.Table{
	{
		Pattern: pattern.Lazy(`\$\(\([^()]*\)\)|\(\([^()]*\)\)`),
		Reason:  "Arithmetic runs nothing.",
		Example: "((bad++))",
	},
	{
		Pattern: pattern.Lazy(`\$\{[^{}]*\}`),
		Reason:  "The braces of a variable start no block.",
		Example: "${result:-none}",
	},
	{
		Pattern: pattern.Lazy(`(\[\[)\s(?s:.*?)\s\]\]`),
		Reason:  "The operators within a test join no commands.",
		Example: "[[ a == b || c == d ]]",
	},
	{
		Pattern: pattern.Lazy(`(=)\([^()]*\)`),
		Reason:  "The members of an array are data.",
		Example: "jobs=(lint test)",
	},
	{
		Pattern: pattern.Lazy(`(;;|\bin\s)\s*\(?[\w*|\- ]+\)`),
		Reason:  "The patterns of a case are data.",
		Example: "in success|skipped)",
	},
	{
		Pattern: pattern.Lazy(`([})])[ \t]*>>?[ \t]*[\w$/]+`),
		Reason:  "The redirection of a block is no command.",
		Example: "} >> $GITHUB_OUTPUT",
	},
	{
		Pattern: pattern.Lazy(`\d?>&\d|&>`),
		Reason:  "A redirection starts no background job.",
		Example: ">&2",
	},
}

var (
	// hereDocument matches the start of a here-document, such as <<-'EOF'. Its group is the delimiter.
	hereDocument = pattern.Lazy(`(?:^|[^<])<<-?\s*['"\\]?(\w+)`)
	caseHead     = pattern.Lazy(`\bcase\s+\S+\s+in\s`)
	assignment   = pattern.Lazy(`^\w+(?:\[\S*\])?\+?=`)
)

// commandsOf returns the words of each simple command, from the name of its program on.
func commandsOf(script string) [][]string {
	scanner := shellScanner{rest: withoutHereDocuments(script)}
	outer := scanner.until(0)
	text := strings.Join(append(scanner.substitutions, outer), "\n")
	for _, syntax := range notCommands {
		text = syntax.Pattern().ReplaceAllString(text, "${1}")
	}
	text = caseHead().ReplaceAllString(text, "")

	var commands [][]string
	for _, command := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("\n;|&(){}", r) }) {
		words := strings.Fields(command)
		for len(words) > 0 && precedesProgram(words[0]) {
			words = words[1:]
		}
		if len(words) > 0 {
			commands = append(commands, words)
		}
	}
	return commands
}

func precedesProgram(word string) bool {
	keywords := []string{"if", "then", "elif", "else", "while", "until", "do", "!"}
	return slices.Contains(keywords, word) || assignment().MatchString(word)
}

func withoutHereDocuments(script string) string {
	var kept strings.Builder
	delimiter := ""
	for line := range strings.Lines(script) {
		if delimiter != "" {
			if strings.TrimSpace(line) == delimiter {
				delimiter = ""
			}
			continue
		}
		kept.WriteString(line)
		if match := hereDocument().FindStringSubmatch(line); match != nil {
			delimiter = match[1]
		}
	}
	return kept.String()
}

// shellScanner drops the comments and the quoted texts of a script, and sets its command substitutions apart.
type shellScanner struct {
	rest          string
	substitutions []string
}

// until consumes the script up to a closing character or, with 0, to its end. It returns what it did not drop.
func (s *shellScanner) until(closing byte) string {
	var kept []byte
	inQuotes := closing == '"'
	for s.rest != "" {
		c := s.rest[0]
		s.rest = s.rest[1:]
		switch {
		case c == closing:
			return string(kept)
		case c == '\\':
			s.rest = s.rest[min(1, len(s.rest)):]
		case c == '`':
			s.substitute('`')
		case c == '$' && strings.HasPrefix(s.rest, "(") && !strings.HasPrefix(s.rest, "(("):
			s.rest = s.rest[1:]
			s.substitute(')')
			kept = append(kept, quoted...)
		case inQuotes:
		case c == '"':
			s.until('"')
			kept = append(kept, quoted...)
		case c == '\'':
			_, s.rest, _ = strings.Cut(s.rest, "'")
			kept = append(kept, quoted...)
		case c == '#' && (len(kept) == 0 || strings.IndexByte(" \t\n;", kept[len(kept)-1]) >= 0):
			_, s.rest, _ = strings.Cut(s.rest, "\n")
			kept = append(kept, '\n')
		default:
			kept = append(kept, c)
		}
	}
	return string(kept)
}

func (s *shellScanner) substitute(closing byte) {
	inner := s.until(closing)
	s.substitutions = append(s.substitutions, inner)
}
