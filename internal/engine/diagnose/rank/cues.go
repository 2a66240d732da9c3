package rank

import (
	_ "embed" // for the table
	"slices"
	"strings"
	"sync"
)

//go:embed cues.txt
var cueTable string

// Cues is a set of things that a line's own words show. cues.txt says what each means.
type Cues uint64

// These are the cues, in the order of cueNames.
const (
	Exception Cues = 1 << iota
	ErrorLabel
	Crash
	Verdict
	Assertion
	Complaint
	Failure
	Position
	Difference
	RootCause
	Consequence
	LastWords
	Tally
	Heading
	Chain
	Frame
	Source
	Advice
	Aside
	Echo
	Pass
	AllWell
	Progress
	CleanUp
	Bug
	Assert
	Continued
	FileName
	Usage
	Tidying
	ExitCode
)

var cueNames = []string{
	"exception", "error-label", "crash", "verdict", "assertion", "complaint", "failure", "position", "difference", "root-cause",
	"consequence", "last-words", "tally", "heading", "chain", "frame", "source", "advice", "aside", "echo", "pass", "all-well",
	"progress", "clean-up", "bug", "assert", "continued", "file-name", "usage", "tidying", "exit-code",
}

// Any reports whether the sets have a cue in common.
func (c Cues) Any(others Cues) bool { return c&others != 0 }

// phrase is one row of the table.
type phrase struct {
	cue Cues
	// parts holds the spellings that each token may have. An empty part is a gap of any length.
	parts   [][]string
	atStart bool
	atEnd   bool
	example string
}

// phrasebook is the table, ready for matching.
type phrasebook struct {
	all []*phrase
	// byFirst finds phrases by a spelling of their first token.
	byFirst map[string][]*phrase
}

var phrases = sync.OnceValue(func() phrasebook {
	book := phrasebook{byFirst: map[string][]*phrase{}}
	var cue Cues
	for row := range strings.Lines(cueTable) {
		row = strings.TrimRight(row, "\r\n")
		if heading, isHeading := strings.CutPrefix(row, "= "); isHeading && !strings.Contains(row, " => ") {
			name, _, _ := strings.Cut(heading, " | ")
			cue = 1 << slices.Index(cueNames, name)
			continue
		}

		pattern, example, isPhrase := strings.Cut(row, " => ")
		if !isPhrase || strings.HasPrefix(row, "# ") {
			continue
		}
		p := parsePhrase(pattern)
		p.cue = cue
		p.example = example
		book.all = append(book.all, p)
		for _, spelling := range p.parts[0] {
			book.byFirst[spelling] = append(book.byFirst[spelling], p)
		}
	}
	return book
})

func parsePhrase(pattern string) *phrase {
	p := &phrase{}
	for _, field := range strings.Fields(pattern) {
		switch {
		case field == "^":
			p.atStart = true
		case field == "$":
			p.atEnd = true
		case field == "*":
			p.parts = append(p.parts, nil)
		case field[0] == '\\':
			p.parts = append(p.parts, []string{field[1:]})
		default:
			p.parts = append(p.parts, strings.Split(field, "|"))
		}
	}
	return p
}

// matches reports whether the tokens start with the parts, and end with them if atEnd is set.
func matches(parts [][]string, tokens []token, atEnd bool) bool {
	for i, part := range parts {
		if part == nil {
			for skipped := range len(tokens) + 1 {
				if matches(parts[i+1:], tokens[skipped:], atEnd) {
					return true
				}
			}
			return false
		}
		if len(tokens) == 0 || !slices.ContainsFunc(part, tokens[0].is) {
			return false
		}
		tokens = tokens[1:]
	}
	return !atEnd || len(tokens) == 0
}

// reading is what the phrases found in a line.
type reading struct {
	cues Cues
	// afterComplaint holds the cues that come only after the line has said what is wrong.
	afterComplaint Cues
	// afterException holds the cues that come only after the type of an exception.
	afterException Cues
}

func readCues(tokens []token) reading {
	var found reading
	book := phrases()
	for i, t := range tokens {
		var here Cues
		for _, spelling := range t.spellings() {
			for _, p := range book.byFirst[spelling] {
				isNew := !(found.cues | here).Any(p.cue)
				if isNew && (i == 0 || !p.atStart) && matches(p.parts, tokens[i:], p.atEnd) {
					here |= p.cue
				}
			}
		}

		if found.cues.Any(grave | Complaint | Position) {
			found.afterComplaint |= here
		}
		if found.cues.Any(Exception) {
			found.afterException |= here
		}
		found.cues |= here
	}
	return found
}

// settled returns the cues that the others on the same line do not explain away.
func (r reading) settled() Cues {
	// A message may go on to give advice, to count something or to quote code, and is still the message.
	cues := r.cues &^ (r.afterComplaint & (Advice | Source | Echo | Heading | Progress))
	cues &^= r.afterException & (Tally | Aside | Pass | AllWell | CleanUp)
	if cues.Any(Tally | Verdict) {
		cues &^= AllWell | Pass
	}
	if cues.Any(Failure | Exception | Verdict | Difference) {
		cues &^= Progress
	}
	if cues.Any(Frame | Chain | Pass | Echo) {
		cues &^= alarming | Bug
	}
	return cues
}
