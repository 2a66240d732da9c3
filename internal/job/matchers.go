package job

import (
	"baton/internal/job/problemmatcher"
	"fmt"
	"sync"
	"sync/atomic"
)

// matcherSet holds the job's active problem matchers. It is safe for concurrent use.
type matcherSet struct {
	// mu orders changes, and guards definitions, which is Progress.Matchers.
	mu          sync.Mutex
	definitions *[]problemmatcher.Definition
	// compiled holds a matcher for each definition. It is read for all output, and so without the lock.
	compiled atomic.Pointer[[]*problemmatcher.Matcher]
}

// newMatcherSet compiles the matchers that are active so far.
func newMatcherSet(definitions *[]problemmatcher.Definition) (*matcherSet, error) {
	var compiled []*problemmatcher.Matcher
	for _, definition := range *definitions {
		matcher, err := problemmatcher.Compile(definition)
		if err != nil {
			return nil, fmt.Errorf("restore the job's problem matchers: %w", err)
		}
		compiled = append(compiled, matcher)
	}
	set := &matcherSet{definitions: definitions}
	set.compiled.Store(&compiled)
	return set, nil
}

// active returns the matchers, newest first.
func (m *matcherSet) active() []*problemmatcher.Matcher { return *m.compiled.Load() }

func (m *matcherSet) add(added []*problemmatcher.Matcher) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := problemmatcher.With(m.active(), added)
	if len(all) > maxProblemMatchers {
		return fmt.Errorf("a job may have %d problem matchers; remove some with ::remove-matcher", maxProblemMatchers)
	}
	m.store(all)
	return nil
}

func (m *matcherSet) remove(owner string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.store(problemmatcher.Without(m.active(), owner))
}

// store must be called with the lock held.
func (m *matcherSet) store(matchers []*problemmatcher.Matcher) {
	definitions := make([]problemmatcher.Definition, len(matchers))
	for i, matcher := range matchers {
		definitions[i] = matcher.Definition()
	}
	*m.definitions = definitions
	m.compiled.Store(&matchers)
}
