package trigger

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// pattern is one entry of a branch, tag or path filter.
type pattern struct {
	negated bool
	matcher *regexp.Regexp
}

func compilePattern(text string) (pattern, error) {
	translated, err := translatePattern(text)
	if err != nil {
		return pattern{}, err
	}
	matcher, err := regexp.Compile(translated)
	if err != nil {
		return pattern{}, err
	}
	return pattern{negated: strings.HasPrefix(text, "!"), matcher: matcher}, nil
}

// translatePattern makes a valid regular expression of a pattern in GitHub's filter syntax.
// In that syntax, ? and + quantify the character before them.
func translatePattern(text string) (string, error) {
	rest := strings.TrimPrefix(text, "!")
	var out strings.Builder
	quantifiable := false
	segmentStart := true
	for rest != "" {
		var piece string
		size := 1
		single := false // The piece matches exactly one character.
		switch c := rest[0]; {
		case strings.HasPrefix(rest, "**/") && segmentStart:
			piece = "(?:.*/)?" // This also matches no folder at all.
			size = len("**/")
		case strings.HasPrefix(rest, "**"):
			piece = ".*"
			size = len("**")
		case c == '*':
			piece = "[^/]*"
		case c == '?' || c == '+':
			if !quantifiable {
				return "", errors.New("'" + rest[:1] + "' must follow a character or a class")
			}
			piece = rest[:1]
		case c == '[':
			size = strings.IndexByte(rest, ']') + 1
			if size < len("[a]") {
				return "", errors.New("'[' must start a class such as [0-9]")
			}
			piece = "[" + regexp.QuoteMeta(rest[1:size-1]) + "]"
			single = true
		case c == '\\' && len(rest) > 1:
			piece = regexp.QuoteMeta(rest[1:2])
			size = 2
			single = true
		default:
			_, size = utf8.DecodeRuneInString(rest)
			piece = regexp.QuoteMeta(rest[:size])
			single = true
		}
		out.WriteString(piece)
		quantifiable = single
		segmentStart = rest[size-1] == '/'
		rest = rest[size:]
	}

	translated := "(?s)^" + out.String() + "$"
	if _, err := syntax.Parse(translated, syntax.Perl); err != nil {
		return "", errors.New("a range in it is not valid")
	}
	return translated, nil
}

// filter is a list of patterns, of which the last to match decides.
type filter []pattern

// compileFilter leaves out invalid patterns; Validate reports them.
func compileFilter(texts []string) filter {
	var f filter
	for _, text := range texts {
		if p, err := compilePattern(text); err == nil {
			f = append(f, p)
		}
	}
	return f
}

func (f filter) matches(name string) bool {
	matched := false
	for _, p := range f {
		if p.matcher.MatchString(name) {
			matched = !p.negated
		}
	}
	return matched
}
