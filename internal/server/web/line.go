package web

import (
	"baton/internal/base/logs"
	"bytes"
	"fmt"
	"image/color"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
)

// maxShownLine is how many bytes of a line a page shows. The download has the rest.
const maxShownLine = 8 << 10

// logLine is a line of a log as a page shows it.
type logLine struct {
	number int64
	// clock is the line's time of day, and step is the number of its step.
	clock, step string
	// kind is the word in the line's marker, or "".
	kind  string
	spans []span
}

// span is a piece of text that has one look.
type span struct{ class, text string }

var (
	// marker matches the start of a line such as "##[error]It failed".
	marker = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^##\[(step|group|endgroup|debug|notice|warning|error)\]`)
	})
	// rendition matches an escape sequence that changes the look, such as ESC [1;31m for bold red.
	rendition = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[([\d;]*)m`) })
)

// parseLine reads a line as it is stored, which is its time, the number of its step and its text.
func parseLine(number int64, stored []byte) logLine {
	const clockStart, clockEnd = len("2006-01-02T"), len("2006-01-02T15:04:05")
	line := logLine{number: number, clock: string(stored[min(clockStart, len(stored)):min(clockEnd, len(stored))])}
	if _, rest, ok := bytes.Cut(stored, []byte(" ")); ok {
		step, _, _ := bytes.Cut(rest, []byte(" "))
		line.step = string(step)
	}

	whole := bytes.TrimRight(logs.Text(stored), "\r\n")
	whole = whole[bytes.LastIndexByte(whole, '\r')+1:]    // Of a line that redraws itself, only the last state is shown.
	text := string(whole[:min(len(whole), maxShownLine)]) // Only this much of the line stays in memory.
	if len(whole) > maxShownLine {
		text = strings.ToValidUTF8(text, "") + " … (the download has the rest)"
	}
	if match := marker().FindStringSubmatch(text); match != nil {
		line.kind = match[1]
		text = text[len(match[0]):]
	}
	line.spans = spansOf(text)
	return line
}

// spansOf cuts text at the escape sequences that change its look.
func spansOf(text string) []span {
	var spans []span
	var current look
	add := func(piece string) {
		if piece != "" {
			spans = append(spans, span{class: current.class(), text: logs.Plain(piece)})
		}
	}

	start := 0
	for _, match := range rendition().FindAllStringSubmatchIndex(text, -1) {
		add(text[start:match[0]])
		current.apply(strings.Split(text[match[2]:match[3]], ";"))
		start = match[1]
	}
	add(text[start:])
	return spans
}

// look is what escape sequences have set, as CSS classes. It ends with the line, as on GitHub.
type look struct{ colour, weight, underline string }

func (l look) class() string {
	return strings.Join(strings.Fields(l.colour+" "+l.weight+" "+l.underline), " ")
}

// These are the codes of an escape sequence that the pages know.
const (
	codeReset        = 0
	codeBold         = 1
	codeFaint        = 2
	codeUnderline    = 4
	codeNormalWeight = 22
	codeNoUnderline  = 24
	codeBlack        = 30
	codeWhite        = 37
	codeColour       = 38
	codeNoColour     = 39
	codeBackground   = 48
	codeBrightBlack  = 90
	codeBrightWhite  = 97
	// codeIndexed follows codeColour or codeBackground if one index follows, and not red, green and blue.
	codeIndexed = 5
)

// apply changes the look as the codes of one escape sequence say. It takes every colour for the nearest of
// the eight that the theme keeps readable. To keep text readable, it also ignores backgrounds.
func (l *look) apply(codes []string) {
	next := func() uint8 {
		if len(codes) == 0 {
			return 0
		}
		n, _ := strconv.ParseUint(codes[0], 10, 8) // An empty code is 0.
		codes = codes[1:]
		return uint8(n)
	}
	nextColour := func() color.Color {
		if next() == codeIndexed {
			return ansi.IndexedColor(next())
		}
		return color.RGBA{R: next(), G: next(), B: next(), A: math.MaxUint8}
	}

	for len(codes) > 0 {
		switch code := next(); code {
		case codeReset:
			*l = look{}
		case codeBold:
			l.weight = "bold"
		case codeFaint:
			l.weight = "faint"
		case codeNormalWeight:
			l.weight = ""
		case codeUnderline:
			l.underline = "underline"
		case codeNoUnderline:
			l.underline = ""
		case codeColour:
			l.colour = fmt.Sprint("c", uint8(ansi.Convert16(nextColour()))%8)
		case codeNoColour:
			l.colour = ""
		case codeBackground:
			nextColour()
		default:
			if code >= codeBlack && code <= codeWhite || code >= codeBrightBlack && code <= codeBrightWhite {
				l.colour = fmt.Sprint("c", code%10)
			}
		}
	}
}
