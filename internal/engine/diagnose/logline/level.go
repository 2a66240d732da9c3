package logline

import "bytes"

// Level is how grave a program says that its line is.
type Level uint8

// These are the levels. Info stands for all that is less than a warning.
const (
	Unlabelled Level = iota
	Info
	Warning
	Error
	Fatal
)

// headers are the preambles of loggers. The first word or letter of each gives the level.
var headers = []wrapper{
	{
		form:    "A 9-9 9:9:9 [~] ",
		reason:  "vLLM gives the level, the time and the place.",
		example: "ERROR 04-15 07:27:42 [core.py:871] text",
	},
	{
		form:    "A 9-9 9:9:9 ~] ",
		reason:  "Older versions of vLLM leave out the first bracket.",
		example: "ERROR 04-15 07:27:42 core.py:871] text",
	},
	{
		form:    "A9 9:9:9.9+9 ~] ",
		reason:  "glog and Abseil give a letter, the time, the thread and the place.",
		example: "E0102 03:04:05.678901   81 main.cc:12] text",
	},
	{
		form:    "[A9 9:9:9.9 ~] ",
		reason:  "PyTorch's C++ logger uses brackets.",
		example: "[E102 03:04:05.678901 socket.cpp:12] text",
	},
	{
		form:    "A ~] ",
		reason:  "TensorFlow gives a letter and the place after its time.",
		example: "E tensorflow/core/op.cc:12] text",
	},
	{
		form:    "A+libmamba ",
		reason:  "mamba pads the level, and gives its library's name.",
		example: "error    libmamba text",
	},
	{
		form:    "A +",
		reason:  "pytest marks the lines of an exception with a letter.",
		example: "E   text",
	},
	{
		form:    "[A] ",
		reason:  "Maven and sbt put the level in brackets.",
		example: "[ERROR] text",
	},
}

// CutLevel returns the level with which an unwrapped line starts. Body is the line without its logger's
// preamble. A label that reads as part of the message, as in "error: no such file", stays in the body.
func CutLevel(text []byte) (level Level, body []byte) {
	if len(text) < 2 {
		return Unlabelled, text
	}
	if rest, isNpm := bytes.CutPrefix(text, []byte("npm ")); isNpm {
		label, message, _ := bytes.Cut(rest, []byte(" "))
		level = levelOf(bytes.TrimSuffix(label, []byte("!")))
		if level != Unlabelled {
			return level, message
		}
	}

	start := 0
	if text[0] == '[' {
		start = 1
	}
	end := start
	for end < min(len(text), len("[CRITICAL]")) && isLetter(text[end]) {
		end++
	}
	word := text[start:end]
	rest := text[end:]
	level = levelOf(word)
	if len(word) == 1 {
		level = levelOfLetter(word[0])
	}
	if level == Unlabelled {
		return Unlabelled, text
	}

	for _, h := range headers {
		if length := formLength(h.form, text); length > 0 {
			return level, text[length:]
		}
	}
	return labelled(level, word, rest), text
}

// labelled returns the level only if what follows its word shows that the word is a label, and not the start of a sentence.
func labelled(level Level, word, rest []byte) Level {
	switch {
	case HasPrefix(rest, ":"), HasPrefix(rest, "]"), HasPrefix(rest, "[") && len(word) > 1:
		return level
	case len(word) > 1 && HasPrefix(rest, " ") && (word[1] < 'a' || word[0] >= 'a'): // "ERROR" or "error", but not "Error"
		return level
	}
	return Unlabelled
}

func levelOf(word []byte) Level {
	switch string(word) {
	case "INFO", "Info", "info", "DEBUG", "debug", "TRACE", "trace", "NOTICE", "notice", "verbose":
		return Info
	case "WARNING", "Warning", "warning", "WARN", "warn":
		return Warning
	case "ERROR", "Error", "error", "ERR", "SEVERE":
		return Error
	case "FATAL", "Fatal", "fatal", "CRITICAL", "critical":
		return Fatal
	}
	return Unlabelled
}

func levelOfLetter(letter byte) Level {
	switch letter {
	case 'I':
		return Info
	case 'W':
		return Warning
	case 'E':
		return Error
	case 'F':
		return Fatal
	}
	return Unlabelled
}
