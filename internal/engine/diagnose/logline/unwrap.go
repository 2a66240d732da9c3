package logline

import (
	"bytes"
	"slices"
	"sync"
)

// wrapper is a prefix that one program puts before each line of another.
type wrapper struct {
	// form is matched at the start of a line. In it, 9 stands for one or more digits, A for one or more
	// letters, + for spaces, % for a name with dashes or underscores, and ~ for anything up to a space or a closing bracket.
	// The rest stands for itself.
	form    string
	reason  string
	example string
}

// wrappers are tried in this order, again and again until none fits.
var wrappers = []wrapper{
	{
		form:    "9-9-9T9:9:9~ ",
		reason:  "Many programs log the time in ISO form.",
		example: "2026-01-02T03:04:05.678+00:00 text",
	},
	{
		form:    "9-9-9 9:9:9~ - ",
		reason:  "Python's logging module puts a dash after the time.",
		example: "2026-01-02 03:04:05,678 - text",
	},
	{
		form:    "9-9-9 9:9:9~ ",
		reason:  "Many programs log the date and a fine time.",
		example: "2026-01-02 03:04:05.678901: text",
	},
	{
		form:    "9-9-9 9:9:9 ",
		reason:  "Many programs log the date and the time.",
		example: "2026-01-02 03:04:05 text",
	},
	{
		form:    "9/9/9 9:9:9 ",
		reason:  "Go's log package writes the date with slashes.",
		example: "2026/01/02 03:04:05 text",
	},
	{
		form:    "9:9:9.9 ",
		reason:  "Some programs log only a fine time of day.",
		example: "03:04:05.678 text",
	},
	{
		form:    "9:9:9 ",
		reason:  "Jenkins logs the time of day.",
		example: "03:04:05 text",
	},
	{
		form:    "(9:9:9) ",
		reason:  "Bazel's --show_timestamps puts the time in parentheses.",
		example: "(03:04:05) text",
	},
	{
		form:    "#9 9.9 ",
		reason:  "BuildKit gives the number of the step and its seconds so far.",
		example: "#12 4.103 text",
	},
	{
		form:    "9.9 ",
		reason:  "BuildKit gives only the seconds when it repeats a failed step's last lines.",
		example: "4.103 text",
	},
	{
		form:    "A-%+| ",
		reason:  "Docker Compose names the container.",
		example: "shop-web-1   | text",
	},
	{
		form:    "A_%+| ",
		reason:  "Docker Compose 1 names the container.",
		example: "web_1   | text",
	},
	{
		form:    "9: ",
		reason:  "CTest gives the number of the test.",
		example: "12: text",
	},
	{
		form:    "@%/%:%: ",
		reason:  "Turborepo names the package and its task.",
		example: "@acme/ui:test: text",
	},
	{
		form:    "%:test: ",
		reason:  "Turborepo does so for a package without a scope.",
		example: "web:test: text",
	},
	{
		form:    "%:build: ",
		reason:  "Turborepo does so for a package without a scope.",
		example: "web:build: text",
	},
	{
		form:    "%/% test: ",
		reason:  "pnpm names the package's folder and its script.",
		example: "packages/ui test: text",
	},
	{
		form:    "%/% build: ",
		reason:  "pnpm names the package's folder and its script.",
		example: "packages/ui build: text",
	},
	{
		form:    "(~ pid=9) ",
		reason:  "Ray and vLLM name the process.",
		example: "(EngineCore_0 pid=812) text",
	},
	{
		form:    "(~ pid=9, ip=~) ",
		reason:  "Ray names the process and its machine.",
		example: "(Worker pid=812, ip=192.0.2.1) text",
	},
	{
		form:    "(~ rank=9 pid=9) ",
		reason:  "vLLM names the worker and its rank.",
		example: "(VllmWorker rank=0 pid=812) text",
	},
	{
		form:    "[9,9]<A>:",
		reason:  "mpirun --tag-output names the rank and the stream.",
		example: "[1,3]<stderr>:text",
	},
	{
		form:    "A+9 9:9:9 ",
		reason:  "syslog and ts give the month, the day and the time.",
		example: "Nov  7 16:05:57 text",
	},
}

// formsByKey holds the wrappers' forms by the key of the lines that they can fit.
var formsByKey = sync.OnceValue(func() *[256][]string {
	var forms [256][]string
	for _, w := range wrappers {
		key := keyOf([]byte(w.example))
		forms[key] = append(forms[key], w.form)
	}
	return &forms
})

// keyOf sorts lines by how they start, so that each is tried against few forms. The key of a line
// that starts with a name is the mark after that name and any spaces. All digits count as one.
func keyOf(text []byte) byte {
	switch {
	case isDigit(text[0]):
		return '9'
	case !isLetter(text[0]):
		return text[0] | 0x80 // The high bit tells a mark at the start from the same mark after a name.
	}
	end := spanOf('%', text)
	next := end + spanOf('+', text[end:])
	switch {
	case next == len(text):
		return 0
	case isDigit(text[next]):
		return '0'
	case next > end && text[next] != '|':
		return 0
	}
	return text[next] & 0x7f
}

// Unwrap returns a line without the prefixes that other programs have put before it. The line's own indentation stays.
func Unwrap(text []byte) []byte {
	whole := len(text)
	for len(text) > 0 {
		length := prefixLength(text)
		// Jenkins puts two spaces after its time.
		if len(text) < whole && HasPrefix(text, " [") && tagLength(text[1:]) > 0 {
			length = 1
		}
		if length == 0 {
			break
		}
		text = text[length:]
	}
	return text
}

func prefixLength(text []byte) int {
	for _, form := range formsByKey()[keyOf(text)] {
		if length := formLength(form, text); length > 0 {
			return length
		}
	}
	return tagLength(text)
}

// spanOf returns how many bytes at the start of a text one symbol of a form stands for.
func spanOf(symbol byte, text []byte) int {
	switch symbol {
	case '9':
		return spanWhile(text, isDigit)
	case 'A':
		return spanWhile(text, isLetter)
	case '%':
		return spanWhile(text, func(c byte) bool { return isLetter(c) || isDigit(c) || c == '-' || c == '_' })
	case '+':
		return spanWhile(text, func(c byte) bool { return c == ' ' })
	case '~':
		return spanWhile(text, func(c byte) bool { return c > ' ' && c != ')' && c != ']' })
	}
	if len(text) > 0 && text[0] == symbol {
		return 1
	}
	return 0
}

func spanWhile(text []byte, belongs func(byte) bool) int {
	length := 0
	for length < len(text) && belongs(text[length]) {
		length++
	}
	return length
}

// formLength returns how much of the start of a text has a form, or 0.
// A line that is empty after its prefix may have lost the prefix's last space.
func formLength(form string, text []byte) int {
	at := 0
	for i := range len(form) {
		if at == len(text) && form[i:] == " " {
			break
		}
		length := spanOf(form[i], text[at:])
		if length == 0 {
			return 0
		}
		at += length
	}
	return at
}

// maxTag bounds a tag in square brackets.
const maxTag = 64

// tagLength returns the length of a tag such as "[rank3]: ", "[gw0] " or "[ 40%] ", or 0. Any program may
// put one before a line. A tag that gives the line's level or result, such as "[ERROR]", is the line's own.
func tagLength(text []byte) int {
	if text[0] != '[' {
		return 0
	}
	end := bytes.IndexByte(text[:min(len(text), maxTag)], ']')
	if end < 2 || end+1 == len(text) || isOwnTag(bytes.TrimSpace(text[1:end])) {
		return 0
	}
	switch rest := text[end+1:]; {
	case HasPrefix(rest, ": "):
		return end + len("]: ")
	case rest[0] == ' ' || rest[0] == ':':
		return end + len("] ")
	case rest[0] == '[':
		return end + len("]")
	}
	return 0
}

// isOwnTag reports whether the text between square brackets is part of what a line says, and no wrapper's.
func isOwnTag(tag []byte) bool {
	if len(tag) == 0 || levelOf(tag) != Unlabelled || HasPrefix(tag, "Errno ") || HasPrefix(tag, "WinError ") {
		return true
	}
	// A level of glog starts PyTorch's tags, and curl's error numbers have two digits.
	if len(tag) > 1 && isDigit(tag[1]) && (len(tag) == 2 && isDigit(tag[0]) || levelOfLetter(tag[0]) != Unlabelled) {
		return true
	}
	switch string(tag) {
	case "RUN", "OK", "PASS", "PASSED", "FAIL", "FAILED", "SKIPPED", "TIMEOUT":
		return true
	}
	return !slices.ContainsFunc(tag, func(c byte) bool { return isLetter(c) || isDigit(c) })
}
