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

// Matcher is one entry of a matcher file. Scanners may share it.
type Matcher struct {
	Owner    string
	Severity string
	FromPath string
	Pattern  []pattern

	timeouts atomic.Int32
}

// pattern holds, for each property, the number of the group that captures it.
type pattern struct {
	Regexp                                                string
	File, FromPath, Line, Column, Severity, Code, Message *int
	Loop                                                  bool

	compiled *regexp2.Regexp
}

// Match is what a matcher found.
type Match struct{ File, FromPath, Line, Column, Severity, Code, Message string }

// Parse reads a matcher file.
func Parse(text string) ([]*Matcher, error) {
	var file struct{ ProblemMatcher []*Matcher }
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return nil, err
	}
	for _, m := range file.ProblemMatcher {
		if m == nil || m.Owner == "" {
			return nil, errors.New("a matcher has no owner")
		}
		if err := m.compile(); err != nil {
			return nil, fmt.Errorf("matcher '%s': %w", m.Owner, err)
		}
	}
	return file.ProblemMatcher, nil
}

func (m *Matcher) compile() (err error) {
	if !slices.ContainsFunc(m.Pattern, func(p pattern) bool { return p.Message != nil }) {
		return errors.New("no pattern sets 'message'")
	}
	for i := range m.Pattern {
		p := &m.Pattern[i]
		if p.Loop && (i == 0 || i < len(m.Pattern)-1) {
			return errors.New("only the last of several patterns may loop")
		}
		// The library's ECMAScript option is not .NET's, and would refuse patterns that GitHub takes.
		if p.compiled, err = regexp2.Compile(p.Regexp); err != nil {
			return err
		}
		p.compiled.MatchTimeout = matchTimeout
		groups := len(p.compiled.GetGroupNumbers())
		for _, group := range []*int{p.File, p.FromPath, p.Line, p.Column, p.Severity, p.Code, p.Message} {
			if group != nil && (*group < 0 || *group >= groups) {
				return fmt.Errorf("pattern %d has no group %d", i+1, *group)
			}
		}
	}
	return nil
}

// apply adds what the pattern captures in line to the match so far.
func (p *pattern) apply(line string, sofar Match) (*Match, error) {
	found, err := p.compiled.FindStringMatch(line)
	if found == nil {
		return nil, err
	}
	capture := func(earlier string, group *int) string {
		if group == nil {
			return earlier
		}
		return cmp.Or(earlier, found.GroupByNumber(*group).String())
	}
	return &Match{
		capture(sofar.File, p.File), capture(sofar.FromPath, p.FromPath), capture(sofar.Line, p.Line), capture(sofar.Column, p.Column),
		capture(sofar.Severity, p.Severity), capture(sofar.Code, p.Code), capture(sofar.Message, p.Message),
	}, nil
}

// With returns the active matchers after adding some: the new come first, and replace their owners' old ones.
func With(active, added []*Matcher) []*Matcher {
	for _, m := range added {
		active = Without(active, m.Owner)
	}
	return slices.Concat(added, active)
}

// Without returns the active matchers less an owner's.
func Without(active []*Matcher, owner string) []*Matcher {
	return slices.DeleteFunc(slices.Clone(active), func(m *Matcher) bool { return strings.EqualFold(m.Owner, owner) })
}

// Scanner follows the lines of one stream. The zero value is ready.
type Scanner struct {
	// progress holds, for each matcher, the match so far after each of its patterns but the last.
	progress map[*Matcher][]*Match
}

// Scan returns what the first matcher to complete on this line found. Its error says that one was dropped.
func (s *Scanner) Scan(active []*Matcher, line string) (*Match, error) {
	var dropped error
	for _, m := range active {
		if m.timeouts.Load() >= maxTimeouts {
			continue
		}
		match, err := s.advance(m, line)
		if err != nil && m.timeouts.Add(1) == maxTimeouts {
			dropped = fmt.Errorf("the problem matcher '%s' was removed: it timed out %d times", m.Owner, maxTimeouts)
		}
		if match != nil {
			s.progress = map[*Matcher][]*Match{m: s.progress[m]}
			match.Severity = cmp.Or(match.Severity, m.Severity)
			match.FromPath = cmp.Or(match.FromPath, m.FromPath)
			return match, dropped
		}
	}
	return nil, dropped
}

func (s *Scanner) advance(m *Matcher, line string) (*Match, error) {
	last := len(m.Pattern) - 1
	if last == 0 {
		return m.Pattern[0].apply(line, Match{})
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
		switch match, err := m.Pattern[i].apply(line, *sofar); {
		case err != nil:
			return nil, err
		case i < last:
			after[i] = match
		case match != nil:
			if m.Pattern[i].Loop {
				after[i-1] = sofar
			}
			return match, nil
		}
	}
	return nil, nil
}
