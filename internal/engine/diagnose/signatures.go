package diagnose

import (
	"baton/internal/engine/result"
	_ "embed" // the table
	"regexp"
	"strings"
	"sync"
)

//go:embed signatures.txt
var table string

// Signature is a kind of text that names a cause. Its JSON is stable.
type Signature struct {
	Name    string       `json:"name"`
	Cause   result.Cause `json:"cause"`
	Summary string       `json:"summary"`
	Advice  string       `json:"advice,omitempty"`
	// Pattern and Retry are for a repository's own.
	Pattern *regexp.Regexp `json:"pattern"`
	Retry   bool           `json:"retry,omitempty"`

	// platform marks what a CI system says itself, about the whole job.
	platform bool
	phrases  []phrase
}

// phrase is a pattern of the table, with its test line.
type phrase struct {
	parts      []string
	start, end bool
	example    string
	pairs      pairSet
}

var builtIn = sync.OnceValue(func() (all []*Signature) {
	for line := range strings.Lines(table) {
		line = strings.TrimRight(line, "\r\n")
		if pattern, example, ok := strings.Cut(line, " => "); ok && line[0] != '#' {
			p := phrase{example: example}
			pattern, p.start = strings.CutPrefix(pattern, "^")
			pattern, p.end = strings.CutSuffix(pattern, "$")
			p.parts = strings.Split(pattern, "*")
			p.pairs = pairsIn(p.parts...)
			all[len(all)-1].phrases = append(all[len(all)-1].phrases, p)
		} else if fields := strings.Split(line, " | "); len(fields) == 4 && line[0] != '#' {
			all = append(all, &Signature{
				Name:     fields[0][2:],
				Cause:    result.Cause(fields[1]),
				Summary:  fields[2],
				Advice:   fields[3],
				platform: line[0] == '!',
			})
		}
	}
	return all
})

// pairSet is a small hash set of the pairs of bytes that stand next to each other in a text.
// A line that lacks one of a phrase's pairs cannot match it, and that is much faster to see.
type pairSet [4]uint64

func pairsIn(texts ...string) (set pairSet) {
	for _, text := range texts {
		for i := 1; i < len(text); i++ {
			bit := text[i-1]*31 + text[i]
			set[bit/64] |= 1 << (bit % 64)
		}
	}
	return set
}

func (s *pairSet) hold(other pairSet) bool {
	return other[0]&^s[0]|other[1]&^s[1]|other[2]&^s[2]|other[3]&^s[3] == 0
}

func (p *phrase) matches(text string) bool {
	if p.start && !strings.HasPrefix(strings.TrimPrefix(text, "error: "), p.parts[0]) || p.end && !strings.HasSuffix(text, p.parts[len(p.parts)-1]) {
		return false
	}
	for _, part := range p.parts {
		_, rest, found := strings.Cut(text, part)
		text = rest
		if !found {
			return false
		}
	}
	return true
}

// recognise returns the first signature of the table that a line has, or nil.
func recognise(line string) *Signature {
	text := strings.ToLower(strings.TrimSpace(line))
	pairs := pairsIn(text)
	for _, s := range builtIn() {
		for i := range s.phrases {
			if p := &s.phrases[i]; pairs.hold(p.pairs) && p.matches(text) {
				return s
			}
		}
	}
	return nil
}

// name puts the signature's cause on a fault. That is only likely, since a job can print what it likes.
func (s *Signature) name(fault *result.Fault) {
	fault.Cause = s.Cause
	fault.Message = s.Summary
	fault.Advice = s.Advice
	fault.Signature = s.Name
	fault.Likely = s.Cause != result.CauseCode
	fault.Retry = s.Retry
}

// pattern compiles on first use, so that commands that diagnose nothing do not pay for it.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}
