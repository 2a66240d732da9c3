package logs

import (
	"encoding/binary"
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

// HasControls reports whether Plain might remove something from text, eight bytes at a time.
func HasControls(text []byte) bool {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; len(text) >= 8; text = text[8:] {
		// Sets a high bit for any byte below a space or above a tilde.
		word := binary.LittleEndian.Uint64(text)
		if ((word-' '*ones)|(word+ones)|word)&highBits != 0 && hasControls(text[:8]) {
			return true
		}
	}
	return hasControls(text)
}

func hasControls(text []byte) bool {
	const latin1Lead = 0xC2 // starts the C1 controls, among others
	for _, c := range text {
		if c < ' ' && c != '\n' && c != '\t' || c == 0x7F || c == latin1Lead {
			return true
		}
	}
	return false
}
