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
	key := memoKey{location, text, limits}
	m.mu.Lock()
	if m.parsed == nil {
		m.parsed = map[memoKey]func() (*Workflow, error){}
	}
	if m.parsed[key] == nil {
		m.parsed[key] = sync.OnceValues(func() (*Workflow, error) { return parse(location, text, limits) })
	}
	once := m.parsed[key]
	m.mu.Unlock()
	w, err := once()
	if err != nil {
		return nil, err
	}
	return w.withOwnCalls(), nil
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
