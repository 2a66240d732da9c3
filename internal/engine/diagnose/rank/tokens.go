package rank

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxTokens bounds how much of a line is searched for cues.
const maxTokens = 80

// These are the classes of tokens, as the table of cues spells them.
const (
	classWord      = "<word>"
	classDoing     = "<doing>"
	classNumber    = "<n>"
	classPath      = "<path>"
	className      = "<name>"
	classFlag      = "<flag>"
	classURL       = "<url>"
	classException = "<exception>"
)

// token is a word, a number, a name or a mark. A name or a path is one token, so that the "error" in error_test.py alarms nobody.
type token struct {
	text  string
	lower string
	// class is empty for a mark and for a lone 0.
	class string
}

func (t token) is(spelling string) bool {
	return spelling == t.lower || spelling == t.class || spelling == t.text || spelling == classWord && t.class == classDoing
}

// spellings returns every spelling that the method is would accept. Some may be empty.
func (t token) spellings() [4]string {
	spellings := [4]string{t.lower, t.class}
	if t.text != t.lower {
		spellings[2] = t.text
	}
	if t.class == classDoing {
		spellings[3] = classWord
	}
	return spellings
}

// appendTokens appends the tokens of a text to a list.
func appendTokens(tokens []token, text string) []token {
	for len(tokens) < maxTokens {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		if text == "" {
			break
		}
		length, class := nextToken(text)
		spelling := text[:length]
		if class == classException {
			spelling = lastPart(spelling)
		}
		tokens = append(tokens, token{text: spelling, lower: strings.ToLower(spelling), class: class})
		text = text[length:]
	}
	return tokens
}

// nextToken returns the length and the class of the token that starts a text.
func nextToken(text string) (length int, class string) {
	first, size := utf8.DecodeRuneInString(text)
	if !isInName(first) || first == '\'' {
		return size, ""
	}
	length = spanOf(text, isInName)
	if strings.HasPrefix(text[length:], "://") {
		return spanOf(text, func(r rune) bool { return !unicode.IsSpace(r) }), classURL
	}
	name := strings.TrimRight(text[:length], ".-'")
	if name == "" {
		return length, ""
	}
	if dots := strings.Index(name, "..."); dots > 0 {
		name = name[:dots]
	} else if dots == 0 {
		return spanOf(text, func(r rune) bool { return r == '.' }), ""
	}
	return len(name), classOf(name)
}

func spanOf(text string, belongs func(rune) bool) int {
	for i, r := range text {
		if !belongs(r) {
			return i
		}
	}
	return len(text)
}

func isInName(r rune) bool {
	switch r {
	case '_', '.', '/', '\\', '-', '\'', '@':
		return true
	}
	return unicode.IsLetter(r) || unicode.IsDigit(r)
}

func classOf(name string) string {
	switch {
	case name == "0":
		return ""
	case strings.Trim(name, "0123456789.") == "":
		return classNumber
	case name[0] == '-':
		return classFlag
	case !strings.Contains(name, "/") && isException(lastPart(name)):
		return classException
	case strings.ContainsAny(name, `/\`):
		return classPath
	case isDoing(name):
		return classDoing
	case spanOf(name, func(r rune) bool { return unicode.IsLetter(r) || r == '\'' }) == len(name):
		return classWord
	case hasExtension(name):
		return classPath
	}
	return className
}

// lastPart returns a name without its packages or namespaces.
func lastPart(name string) string { return name[strings.LastIndexAny(name, `.\`)+1:] }

// isDoing reports whether a word is one such as "Compiling", with which tools start a report of their progress.
func isDoing(word string) bool {
	switch word {
	case "Warning", "Missing", "Failing", "Nothing", "Something", "String", "Trailing", "Leading",
		"Conflicting", "Expecting", "During", "Aborting", "Exiting", "Dangling":
		return false
	}
	return strings.HasSuffix(word, "ing") && unicode.IsUpper(rune(word[0])) && spanOf(word[1:], unicode.IsLower) == len(word)-1
}

// isException reports whether a name is made as the types of exceptions are in most languages.
func isException(name string) bool {
	name = strings.TrimPrefix(name, "_")
	if name == "" || name[0] < 'A' || name[0] > 'Z' || strings.HasPrefix(name, "Test") && name != "TestError" {
		return false
	}
	for _, suffix := range []string{"Error", "Exception", "Failure", "NotFound", "Expired", "Interrupt"} {
		if strings.HasSuffix(name, suffix) && (name != suffix || suffix == "Exception") {
			return true
		}
	}
	return false
}

func hasExtension(name string) bool {
	const longest = len("swift")
	dot := strings.LastIndexByte(name, '.')
	extension := name[dot+1:]
	return dot > 0 && len(extension) <= longest && spanOf(extension, unicode.IsLower) == len(extension)
}
