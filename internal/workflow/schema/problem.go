package schema

import (
	"fmt"
	"slices"
	"strings"
)

// GitHub's limits on what it reports about one file.
const (
	maxProblems      = 10
	maxMessageLength = 500
)

// Problem is a mistake in a file. Messages follow GitHub's, so that a search for one finds help.
type Problem struct {
	Pos     Pos
	Message string
	// Hint is a way out, when one is known.
	Hint string
	// Echo marks a problem that only follows from the one before it.
	Echo bool
}

func (p Problem) Error() string { return p.Pos.String() + ": " + p.Text() }

// Text is the message with its hint.
func (p Problem) Text() string {
	if p.Hint == "" {
		return p.Message
	}
	return strings.TrimSuffix(p.Message, ".") + "; " + p.Hint
}

// Problems collects the first few mistakes of a file.
type Problems []Problem

// Addf records a problem.
func (ps *Problems) Addf(pos Pos, format string, args ...any) {
	ps.Add(Problem{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

// Add records a problem, unless it is a repeat, as aliases produce.
func (ps *Problems) Add(p Problem) {
	if ps.Full() {
		return
	}
	if len(p.Message) > maxMessageLength {
		p.Message = strings.ToValidUTF8(p.Message[:maxMessageLength], "") + "[...]"
	}
	if !slices.Contains(*ps, p) {
		*ps = append(*ps, p)
	}
}

// Err returns ps as an error, or nil when there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

// Causes returns the problems that are not echoes.
func (ps Problems) Causes() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Echo })
}

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps.Causes() {
		lines = append(lines, p.Error())
	}
	return strings.Join(lines, "\n")
}

// Full reports whether further problems would be dropped.
func (ps Problems) Full() bool { return len(ps) >= maxProblems }
