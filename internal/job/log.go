package job

import "strings"

// noStep is the step number of the log lines that belong to the job as a whole.
const noStep = 0

// jobLog passes the job's log to its observer, and to the comparison with its last pass.
type jobLog struct {
	observer Observer
	secrets  *redactor
	// comparison is nil if the machine keeps no passes.
	comparison *comparison
}

// say masks and logs a message of Baton's own.
func (l *jobLog) say(step int, marker, text string) {
	l.emit(step, l.secrets.hide(asLines(marker, text)))
}

// emit logs lines that are masked already.
func (l *jobLog) emit(step int, lines []byte) {
	l.observer.Log(step, lines)
	l.comparison.read(step, lines)
}

// asLines turns a message into lines that each end in LF, with a marker before the first.
func asLines(marker, text string) []byte {
	text = strings.TrimRight(text, "\r\n")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	return []byte(marker + text + "\n")
}
