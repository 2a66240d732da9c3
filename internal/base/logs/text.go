package logs

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf8"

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
		if isUnsafe(r) {
			return -1
		}
		return r
	}, text)
}

// OneLine makes a name safe to show, as Plain does, and turns each stretch of white space into one space.
func OneLine(text string) string { return strings.Join(strings.Fields(Plain(text)), " ") }

// Readable spells out a line's marker. It reports false for a line that is nothing but a marker.
func Readable(line string) (string, bool) {
	if !strings.HasPrefix(line, "##[") {
		return line, true
	}
	for _, marker := range [...]struct{ stored, shown string }{
		{StepMarker, "▶ "},
		{GroupMarker, "▸ "},
		{DebugMarker, "debug: "},
		{NoticeMarker, "notice: "},
		{WarningMarker, "warning: "},
		{ErrorMarker, "error: "},
	} {
		if text, ok := strings.CutPrefix(line, marker.stored); ok {
			return marker.shown + text, true
		}
	}
	return line, !strings.HasPrefix(line, EndGroupMarker)
}

// IsPlain reports whether Plain would leave text as it is. It is made for large blocks.
func IsPlain(text []byte) bool {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	// The loop looks at eight bytes at a time, and sets a high bit in suspect for each byte that needs a closer look.
	// For ASCII, byte+(128-n) has its high bit set exactly when byte >= n.
	var suspect uint64
	rest := text
	for ; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		tabOrLF := (word + (128-'\t')*ones) &^ (word + (128-'\v')*ones)
		spaceOrAbove := word + (128-' ')*ones
		isDEL := word + ones
		suspect |= word | isDEL | ^(spaceOrAbove | tabOrLF)
	}
	if suspect&highBits != 0 {
		rest = text
	}
	return utf8.Valid(rest) && !bytes.ContainsFunc(rest, isUnsafe)
}

func isUnsafe(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' }
