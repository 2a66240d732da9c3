package workflow

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"unicode/utf8"
)

const maxGroupLength = 400

// Concurrency is an evaluated `concurrency` key.
type Concurrency struct {
	Group            string `json:"group"`
	CancelInProgress bool   `json:"cancel_in_progress,omitempty"`
	// Queue lets many runs or jobs wait for the group, in order. Without it, a newcomer replaces the one that waits.
	Queue bool `json:"queue,omitempty"`
}

// EvalConcurrency evaluates a `concurrency` key. It returns nil if the key names no group.
func EvalConcurrency(n *schema.Node, scope expr.Scope) (*Concurrency, error) {
	n, err := n.Eval(scope)
	if err != nil {
		return nil, err
	}
	var problems schema.Problems
	c := checkConcurrency(n, &problems)
	if c.Group == "" {
		return nil, nil
	}
	return &c, problems.Err()
}

// checkConcurrency reads and checks the parts of a `concurrency` key that hold no expression.
func checkConcurrency(n *schema.Node, problems *schema.Problems) Concurrency {
	c := Concurrency{
		Group:            n.Text() + n.Get("group").Text(),
		CancelInProgress: n.Get("cancel-in-progress").True(),
		Queue:            n.Get("queue").Text() == "max",
	}
	if c.Queue && c.CancelInProgress {
		problems.Addf(n.Pos, "'queue: max' cannot be combined with 'cancel-in-progress: true'")
	}
	if utf8.RuneCountInString(c.Group) > maxGroupLength {
		problems.Addf(n.Pos, "A concurrency group's name may have at most %d characters", maxGroupLength)
	}
	return c
}
