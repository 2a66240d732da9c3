package plan

import (
	"baton/internal/workflow"
	"fmt"
	"slices"
	"strings"
)

// maxQueued is how many may wait in a group with `queue: max`.
const maxQueued = 100

// Member names a leg among all the runs of a repository.
type Member struct {
	Run int    `json:"run"`
	Key string `json:"key"`
}

// Groups is the state of a repository's concurrency groups: for each, in lower
// case, its holder and then those that wait. It is plain data.
type Groups map[string][]Member

// Acquire lines m up. It reports whether m holds the group now, and who must be
// cancelled for it, which is m itself when the queue is full. The cancelled leave through Release.
func (g Groups) Acquire(m Member, c workflow.Concurrency) (held bool, displaced []Member) {
	name := strings.ToLower(c.Group)
	line := g[name]
	switch {
	case len(line) == 0:
	case c.Queue && len(line) > maxQueued:
		return false, []Member{m}
	case c.CancelInProgress:
		displaced = slices.Clone(line)
		line = line[:1]
	case !c.Queue:
		displaced = slices.Clone(line[1:])
		line = line[:1]
	}
	g[name] = append(line, m)
	return len(line) == 0, displaced
}

// Displacement is why a member that Acquire displaced is cancelled.
func Displacement(group string, itself bool) string {
	if itself {
		return fmt.Sprintf("because the queue of concurrency group '%s' is full", group)
	}
	return fmt.Sprintf("by a newer entry in concurrency group '%s'", group)
}

// Release takes m out of a group, and returns who holds it as a result.
func (g Groups) Release(m Member, group string) (next Member, promoted bool) {
	name := strings.ToLower(group)
	i := slices.Index(g[name], m)
	if i < 0 {
		return Member{}, false
	}
	line := slices.Delete(g[name], i, i+1)
	if len(line) == 0 {
		delete(g, name)
		return Member{}, false
	}
	g[name] = line
	return line[0], i == 0
}
