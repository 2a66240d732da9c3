package web

import (
	"baton/internal/base/logs"
	"bytes"
	"fmt"
	"image/color"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
)

// maxShownLine is in bytes. The download has the rest.
const maxShownLine = 8 << 10

type logLine struct {
	number      int64
	clock, step string
	// kind is its marker's word, or "".
	kind  string
	spans []span
}

// span is text of one look.
type span struct{ class, text string }

var (
	marker = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^##\[(step|group|endgroup|debug|notice|warning|error)\]`)
	})
	rendition = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[([\d;]*)m`) })
)

func parseLine(number int64, stored []byte) logLine {
	text := strings.TrimRight(string(logs.Text(stored)), "\r\n")
	text = text[strings.LastIndexByte(text, '\r')+1:]
	if len(text) > maxShownLine {
		text = strings.ToValidUTF8(text[:maxShownLine], "") + " … (the download has the rest)"
	}
	line := logLine{
		number: number,
		clock:  string(stored[min(len("2006-01-02T"), len(stored)):min(len("2006-01-02T15:04:05"), len(stored))]),
	}
	if _, rest, ok := bytes.Cut(stored, []byte(" ")); ok {
		step, _, _ := bytes.Cut(rest, []byte(" "))
		line.step = string(step)
	}
	if m := marker().FindStringSubmatch(text); m != nil {
		line.kind = m[1]
		text = text[len(m[0]):]
	}
	var now look
	start := 0
	for _, m := range append(rendition().FindAllStringSubmatchIndex(text, -1), []int{len(text), len(text), 0, 0}) {
		if m[0] > start {
			line.spans = append(line.spans, span{now.class(), logs.Plain(text[start:m[0]])})
		}
		now.apply(strings.Split(text[m[2]:m[3]], ";"))
		start = m[1]
	}
	return line
}

// look is what escape sequences have set. It ends with the line, as on GitHub.
type look struct{ colour, weight, underline string }

func (l look) class() string {
	return strings.Join(strings.Fields(l.colour+" "+l.weight+" "+l.underline), " ")
}

// apply takes every colour for one of the 16, which the theme keeps readable. For that reason too, it ignores backgrounds.
func (l *look) apply(codes []string) {
	next := func() uint8 {
		var n uint64
		if len(codes) > 0 {
			n, _ = strconv.ParseUint(codes[0], 10, 8) // an empty one is 0
			codes = codes[1:]
		}
		return uint8(n)
	}
	for len(codes) > 0 {
		switch code := next(); {
		case code == 0:
			*l = look{}
		case code == 1 || code == 2 || code == 22:
			l.weight = map[uint8]string{1: "bold", 2: "faint"}[code]
		case code == 4 || code == 24:
			l.underline = map[uint8]string{4: "underline"}[code]
		case code == 39:
			l.colour = ""
		case code >= 30 && code <= 37 || code >= 90 && code <= 97:
			l.colour = fmt.Sprint("c", code%10)
		case code == 38 || code == 48:
			var wanted color.Color
			if next() == 5 {
				wanted = ansi.IndexedColor(next())
			} else {
				wanted = color.RGBA{next(), next(), next(), 255}
			}
			if code == 38 {
				l.colour = fmt.Sprint("c", uint8(ansi.Convert16(wanted))%8)
			}
		}
	}
}
