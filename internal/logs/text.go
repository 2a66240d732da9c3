package logs

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Plain makes text safe to show: escape sequences go, and so do control characters other than tab and LF.
func Plain(text string) string {
	if strings.IndexByte(text, ansi.ESC) >= 0 {
		// Line by line, so that a sequence left open cannot swallow the lines after it.
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = ansi.Strip(line)
		}
		text = strings.Join(lines, "\n")
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' && r != '\n' {
			return -1
		}
		return r
	}, text)
}

// OneLine is Plain for a name, in which any white space becomes one space.
func OneLine(text string) string { return strings.Join(strings.Fields(Plain(text)), " ") }

// Readable spells out a line's marker. It reports false for a line that is nothing but a marker.
func Readable(line string) (string, bool) {
	if !strings.HasPrefix(line, "##[") {
		return line, true
	}
	for _, marker := range [...][2]string{
		{StepMarker, "▶ "},
		{GroupMarker, "▸ "},
		{DebugMarker, "debug: "},
		{NoticeMarker, "notice: "},
		{WarningMarker, "warning: "},
		{ErrorMarker, "error: "},
	} {
		if text, ok := strings.CutPrefix(line, marker[0]); ok {
			return marker[1] + text, true
		}
	}
	return line, !strings.HasPrefix(line, EndGroupMarker)
}
