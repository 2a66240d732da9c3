// Package problemmatcher turns lines of output into annotations with problem matchers.
package problemmatcher

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// A pattern that backtracks without end is dropped, as on GitHub.
const (
	matchTimeout = time.Second
	maxTimeouts  = 3
)

// Definition is one entry of a matcher file. It is plain data.
type Definition struct {
	Owner    string    `json:"owner"`
	Severity string    `json:"severity,omitempty"`
	FromPath string    `json:"fromPath,omitempty"`
	Pattern  []Pattern `json:"pattern"`
}

// Pattern matches one line. Each of its numbers is that of the group which captures the property.
type Pattern struct {
	Regexp   string `json:"regexp"`
	File     *int   `json:"file,omitempty"`
	FromPath *int   `json:"fromPath,omitempty"`
	Line     *int   `json:"line,omitempty"`
	Column   *int   `json:"column,omitempty"`
	Severity *int   `json:"severity,omitempty"`
	Code     *int   `json:"code,omitempty"`
	Message  *int   `json:"message,omitempty"`
	// Loop lets the last pattern match several lines in a row, each of which gives a Match.
	Loop bool `json:"loop,omitempty"`
}

// Matcher is a compiled Definition. Scanners may share it.
type Matcher struct {
	definition Definition
	// compiled holds the regular expression of each of the definition's patterns.
	compiled []*regexp2.Regexp
	timeouts atomic.Int32
}

// Match is what a matcher found.
type Match struct{ File, FromPath, Line, Column, Severity, Code, Message string }

// Parse reads a matcher file.
func Parse(text string) ([]*Matcher, error) {
	var file struct{ ProblemMatcher []Definition }
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return nil, err
	}
	var matchers []*Matcher
	for _, definition := range file.ProblemMatcher {
		matcher, err := Compile(definition)
		if err != nil {
			return nil, err
		}
		matchers = append(matchers, matcher)
	}
	return matchers, nil
}

// Compile checks a definition, and compiles its patterns.
func Compile(definition Definition) (*Matcher, error) {
	if definition.Owner == "" {
		return nil, errors.New("a matcher has no owner")
	}
	compiled, err := compilePatterns(definition.Pattern)
	if err != nil {
		return nil, fmt.Errorf("matcher '%s': %w", definition.Owner, err)
	}
	return &Matcher{definition: definition, compiled: compiled}, nil
}

func compilePatterns(patterns []Pattern) ([]*regexp2.Regexp, error) {
	if !slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Message != nil }) {
		return nil, errors.New("no pattern sets 'message'")
	}
	var all []*regexp2.Regexp
	for i, p := range patterns {
		if p.Loop && (i == 0 || i < len(patterns)-1) {
			return nil, errors.New("only the last of several patterns may loop")
		}
		// The library's ECMAScript option is not .NET's, and would refuse patterns that GitHub takes.
		compiled, err := regexp2.Compile(p.Regexp)
		if err != nil {
			return nil, err
		}
		compiled.MatchTimeout = matchTimeout
		groups := len(compiled.GetGroupNumbers())
		for _, group := range []*int{p.File, p.FromPath, p.Line, p.Column, p.Severity, p.Code, p.Message} {
			if group != nil && (*group < 0 || *group >= groups) {
				return nil, fmt.Errorf("pattern %d has no group %d", i+1, *group)
			}
		}
		all = append(all, compiled)
	}
	return all, nil
}

// Definition returns what the matcher was compiled from.
func (m *Matcher) Definition() Definition { return m.definition }

// apply adds what the matcher's pattern i captures in line to the match so far. It returns nil if the line does not match.
func (m *Matcher) apply(i int, line string, sofar Match) (*Match, error) {
	found, err := m.compiled[i].FindStringMatch(line)
	if err != nil || found == nil {
		return nil, err
	}
	capture := func(earlier string, group *int) string {
		if group == nil {
			return earlier
		}
		return cmp.Or(earlier, found.GroupByNumber(*group).String())
	}
	p := &m.definition.Pattern[i]
	return &Match{
		File:     capture(sofar.File, p.File),
		FromPath: capture(sofar.FromPath, p.FromPath),
		Line:     capture(sofar.Line, p.Line),
		Column:   capture(sofar.Column, p.Column),
		Severity: capture(sofar.Severity, p.Severity),
		Code:     capture(sofar.Code, p.Code),
		Message:  capture(sofar.Message, p.Message),
	}, nil
}

// With returns the active matchers after adding some: the new come first, and replace their owners' old ones.
func With(active, added []*Matcher) []*Matcher {
	for _, m := range added {
		active = Without(active, m.definition.Owner)
	}
	return slices.Concat(added, active)
}

// Without returns the active matchers, less those of one owner.
func Without(active []*Matcher, owner string) []*Matcher {
	return slices.DeleteFunc(slices.Clone(active), func(m *Matcher) bool { return strings.EqualFold(m.definition.Owner, owner) })
}

// Scanner follows the lines of one stream. The zero value is ready.
type Scanner struct {
	// progress holds, for each matcher, the match so far after each of its patterns but the last.
	progress map[*Matcher][]*Match
}

// Scan returns what the first matcher to complete on this line found. Its error says that a matcher was dropped,
// and can come together with another matcher's match.
func (s *Scanner) Scan(active []*Matcher, line string) (*Match, error) {
	var dropped error
	for _, m := range active {
		if m.timeouts.Load() >= maxTimeouts {
			continue
		}
		match, err := s.advance(m, line)
		if err != nil && m.timeouts.Add(1) == maxTimeouts {
			dropped = fmt.Errorf("the problem matcher '%s' was removed: it timed out %d times", m.definition.Owner, maxTimeouts)
		}
		if match != nil {
			// A match ends whatever the other matchers had begun.
			s.progress = map[*Matcher][]*Match{m: s.progress[m]}
			match.Severity = cmp.Or(match.Severity, m.definition.Severity)
			match.FromPath = cmp.Or(match.FromPath, m.definition.FromPath)
			return match, dropped
		}
	}
	return nil, dropped
}

// advance gives one line to a matcher, and returns a match if the line completes one.
func (s *Scanner) advance(m *Matcher, line string) (*Match, error) {
	last := len(m.compiled) - 1
	if last == 0 {
		return m.apply(0, line, Match{})
	}
	if s.progress == nil {
		s.progress = map[*Matcher][]*Match{}
	}
	before := s.progress[m]
	after := make([]*Match, last)
	s.progress[m] = after
	for i := last; i >= 0; i-- {
		sofar := &Match{}
		if i > 0 {
			if before == nil || before[i-1] == nil {
				continue
			}
			sofar = before[i-1]
		}
		match, err := m.apply(i, line, *sofar)
		if err != nil {
			return nil, err
		}
		switch {
		case i < last:
			after[i] = match
		case match != nil:
			if m.definition.Pattern[i].Loop {
				after[i-1] = sofar
			}
			return match, nil
		}
	}
	return nil, nil
}
