package logline

import (
	"bytes"
	"slices"
)

// These start the lines that every reader of a job's log looks for.
const (
	// PostJobCleanup starts each post step in a log from GitHub.
	PostJobCleanup = "Post job cleanup."
	// FinalCleanup is the last thing that GitHub's runner says in a job.
	FinalCleanup = "Cleaning up orphan processes"
	// AddMask is the command with which a job asks for a value to be masked.
	AddMask = "::add-mask::"
)

// maxMasks bounds the values that one log may ask to have masked.
const maxMasks = 1000

// Masks are the values that a job has asked to have masked. A log that no runner has read still holds them.
type Masks []string

// Add takes the value of a line that starts with AddMask. It keeps each value once.
func (m *Masks) Add(line []byte) {
	secret := string(bytes.TrimSpace(line[len(AddMask):]))
	if secret != "" && len(*m) < maxMasks && !slices.Contains(*m, secret) {
		*m = append(*m, secret)
	}
}

// Numbering finds out whether a log is one that Baton has stored, in which each line has its step's number.
// The first line decides, since in any other log a line may start with a number of its own.
type Numbering struct{ found bool }

// CutStep splits off the step's number from a line whose time has been cut off. Without one, step is -1.
func (n *Numbering) CutStep(stamp, text []byte, lineNumber int64) (step int, rest []byte) {
	const batonsStamp = "2006-01-02T15:04:05.000000Z" // GitHub's has one digit more.
	if len(stamp) != len(batonsStamp) || !n.found && lineNumber != 1 {
		return -1, text
	}
	step, rest = CutStep(text)
	if step >= 0 {
		n.found = true
	}
	return step, rest
}

// IsNumbered reports whether the log's lines have their steps' numbers.
func (n *Numbering) IsNumbered() bool { return n.found }

// CutMarker splits off a marker such as "##[error]", and returns the word in it. Without one, marker is nil.
func CutMarker(text []byte) (marker, rest []byte) {
	if !HasPrefix(text, "##[") {
		return nil, text
	}
	marker, rest, _ = bytes.Cut(text[len("##["):], []byte("]"))
	return marker, rest
}

// SpellOut returns a line's text with the label that its marker stands for, such as "warning: ".
// Only what is less than an error gets a label. IsLabelled reports whether this line did.
func SpellOut(marker, text []byte) (spelt []byte, isLabelled bool) {
	switch string(marker) {
	case "warning", "notice", "debug":
		return slices.Concat(marker, []byte(": "), text), true
	}
	return text, false
}

// Names are what `gh run view --log` puts before a line.
type Names struct {
	Job   []byte
	Step  []byte
	Stamp []byte
}

// CutNames splits a line that has the job, a tab, the step, a tab, the time and the text. Any other line is returned whole.
func CutNames(line []byte) (names Names, text []byte, found bool) {
	job, text, found := bytes.Cut(line, []byte("\t"))
	if !found {
		return Names{}, line, false
	}
	step, text, _ := bytes.Cut(text, []byte("\t"))
	stamp, text := CutTime(bytes.TrimPrefix(text, []byte("\ufeff")))
	if stamp == nil {
		return Names{}, line, false
	}
	return Names{Job: job, Step: step, Stamp: stamp}, text, true
}
