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
	// Pattern and Retry are set only for a repository's own signatures.
	Pattern *regexp.Regexp `json:"pattern"`
	Retry   bool           `json:"retry,omitempty"`

	// platform marks what a CI system says itself, about the whole job.
	platform bool
	phrases  []phrase
}

// phrase is one pattern of the table.
type phrase struct {
	// parts are the texts that a line must have, in this order and in lower case.
	parts []string
	// start and end say that the line must start with the first part, and end with the last.
	start, end bool
	example    string
	pairs      pairSet
}

// builtIn returns the signatures of signatures.txt, which describes its own format.
var builtIn = sync.OnceValue(func() []*Signature {
	const fieldsOfHeading = 4
	var all []*Signature
	for line := range strings.Lines(table) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		line = strings.TrimRight(line, "\r\n")
		if pattern, example, isPhrase := strings.Cut(line, " => "); isPhrase {
			current := all[len(all)-1]
			current.phrases = append(current.phrases, parsePhrase(pattern, example))
		} else if fields := strings.Split(line, " | "); len(fields) == fieldsOfHeading {
			all = append(all, &Signature{
				Name:     fields[0][len("! "):],
				Cause:    result.Cause(fields[1]),
				Summary:  fields[2],
				Advice:   fields[3],
				platform: line[0] == '!',
			})
		}
	}
	return all
})

func parsePhrase(pattern, example string) phrase {
	p := phrase{example: example}
	pattern, p.start = strings.CutPrefix(pattern, "^")
	pattern, p.end = strings.CutSuffix(pattern, "$")
	p.parts = strings.Split(pattern, "*")
	p.pairs = pairsIn(p.parts...)
	return p
}

// pairSet is a small hash set of the pairs of bytes that stand next to each other in a text.
// A line that lacks one of a phrase's pairs cannot match it, and that is much faster to see.
type pairSet [4]uint64

func pairsIn(texts ...string) pairSet {
	var set pairSet
	for _, text := range texts {
		for i := 1; i < len(text); i++ {
			bit := text[i-1]*31 + text[i]
			set[bit/64] |= 1 << (bit % 64)
		}
	}
	return set
}

// hold reports whether s has every pair that other has.
func (s *pairSet) hold(other pairSet) bool {
	missing := other[0]&^s[0] | other[1]&^s[1] | other[2]&^s[2] | other[3]&^s[3]
	return missing == 0
}

func (p *phrase) matches(text string) bool {
	if p.start && !strings.HasPrefix(strings.TrimPrefix(text, "error: "), p.parts[0]) {
		return false
	}
	if p.end && !strings.HasSuffix(text, p.parts[len(p.parts)-1]) {
		return false
	}
	for _, part := range p.parts {
		_, rest, found := strings.Cut(text, part)
		if !found {
			return false
		}
		text = rest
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
