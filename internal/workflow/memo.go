package workflow

import (
	"baton/internal/workflow/schema"
	"slices"
	"strings"
	"sync"
)

// Memo lets Loaders share the parsing of a reusable workflow, which many others may call.
// The zero value is ready, and it is safe for concurrent use. A nil one remembers nothing.
type Memo struct {
	mu     sync.Mutex
	parsed map[memoKey]func() (*Workflow, error)
}

type memoKey struct {
	location Reference
	text     string
	limits   schema.Limits
}

func (m *Memo) parse(location Reference, text string, limits schema.Limits) (*Workflow, error) {
	if m == nil || !strings.Contains(text, "workflow_call") {
		return parse(location, text, limits)
	}
	w, err := m.parser(memoKey{location: location, text: text, limits: limits})()
	if err != nil {
		return nil, err
	}
	return w.withOwnCalls(), nil
}

// parser returns the function that parses a file once. The caller runs it without the lock, so files parse in parallel.
func (m *Memo) parser(key memoKey) func() (*Workflow, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.parsed == nil {
		m.parsed = map[memoKey]func() (*Workflow, error){}
	}
	if m.parsed[key] == nil {
		m.parsed[key] = sync.OnceValues(func() (*Workflow, error) { return parse(key.location, key.text, key.limits) })
	}
	return m.parsed[key]
}

// withOwnCalls copies the parts that resolving writes to.
func (w *Workflow) withOwnCalls() *Workflow {
	own := *w
	own.Jobs = slices.Clone(w.Jobs)
	for i, job := range own.Jobs {
		if job.Call != nil {
			own.Jobs[i] = new(*job)
			own.Jobs[i].Call = new(*job.Call)
		}
	}
	return &own
}
