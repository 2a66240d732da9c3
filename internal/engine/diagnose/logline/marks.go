package logline

import (
	"bytes"
	"slices"
)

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
