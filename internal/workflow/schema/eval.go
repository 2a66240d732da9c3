package schema

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
)

// nodeWork is what a meter is charged for making one node and checking it.
const nodeWork = 4 * expr.ValueWork

const workHint = "pass large data as artifacts, or pick out what each leg needs in an earlier job"

// Eval returns n with its expressions replaced by their results, which are
// checked against the schema. Its error is a Problems or expr.ErrUnknown.
func (n *Node) Eval(scope expr.Scope) (*Node, error) {
	if n.Constant() {
		return n, nil
	}
	out, err := (&substitution{scope: scope}).node(n)
	if err != nil {
		return nil, err
	}
	c := checker{evaluated: true}
	out = c.value(out, n.expected, expr.Vocabulary{})
	return out, c.problems.Err()
}

// EvalKey evaluates one key of a value that has a short form, as `container: image`
// stands for `container: {image: image}`. The other keys may need contexts that scope lacks.
func (n *Node) EvalKey(scope expr.Scope, key string) (*Node, error) {
	if value := n.Get(key); value != nil {
		return value.Eval(scope)
	}
	out, err := n.Eval(scope)
	if err != nil {
		return nil, err
	}
	if out.Is(Mapping) {
		return out.Get(key), nil
	}
	return out, nil
}

// Test evaluates a condition.
func (n *Node) Test(scope expr.Scope) (bool, error) {
	truth, err := n.Expr.Test(scope, maxBytes)
	return truth, n.locate(err)
}

// locate gives an evaluation's error the position of n. It returns nil and expr.ErrUnknown unchanged.
func (n *Node) locate(err error) error {
	if err == nil || errors.Is(err, expr.ErrUnknown) {
		return err
	}
	p := Problem{Pos: n.Pos, Message: err.Error()}
	if errors.Is(err, expr.ErrWork) {
		p.Hint = workHint
	} else if !n.Interpolated {
		p.Message += fmt.Sprintf(" (in ${{ %s }})", n.Expr)
	}
	return Problems{p}
}

// maxResult bounds the memory that the results of the expressions in one value take together.
// It lies above the 10 MiB that GitHub allows, since Baton's values are larger.
const maxResult = 24 << 20

// substitution replaces the expressions in one value.
type substitution struct {
	scope expr.Scope
	// size is that of the results so far.
	size int
}

func (s *substitution) node(n *Node) (*Node, error) {
	if err := expr.MeterOf(s.scope).Spend(nodeWork); err != nil {
		return nil, Problems{{Pos: n.Pos, Message: err.Error(), Hint: workHint}}
	}
	out := &Node{Pos: n.Pos, Kind: n.Kind}
	switch n.Kind {
	case Expression:
		return s.expression(n)
	case Sequence:
		for _, item := range n.Items {
			value, err := s.node(item)
			switch {
			case err != nil:
				return nil, err
			case item.Kind == Expression && value.Kind == Sequence: // GitHub splices a computed list into its parent
				out.Items = append(out.Items, value.Items...)
			default:
				out.Items = append(out.Items, value)
			}
		}
	case Mapping:
		for _, pair := range n.Pairs {
			pairs, err := s.pair(pair)
			if err != nil {
				return nil, err
			}
			out.Pairs = append(out.Pairs, pairs...)
		}
	default:
		return n, nil
	}
	return out, nil
}

func (s *substitution) expression(n *Node) (*Node, error) {
	v, err := n.Expr.Eval(s.scope, maxBytes)
	if err != nil {
		return nil, n.locate(err)
	}
	if holdsUnknown(v) {
		return nil, expr.ErrUnknown
	}
	s.size += v.Size()
	if s.size > maxResult {
		return nil, n.locate(fmt.Errorf("The values of the expressions here are over %d MiB together", maxResult>>20))
	}
	if err := expr.MeterOf(s.scope).Spend(v.Count() * nodeWork); err != nil {
		return nil, n.locate(err)
	}
	return FromValue(v, n.Pos), nil
}

func (s *substitution) pair(p Pair) ([]Pair, error) {
	key, err := s.node(p.Key)
	if err != nil {
		return nil, err
	}
	value, err := s.node(p.Value)
	switch {
	case err != nil:
		return nil, err
	case key.Kind != Insert:
		return []Pair{{key, value}}, nil
	case value.Kind != Mapping:
		return nil, Problems{{Pos: value.Pos, Message: "Expected a mapping to insert"}}
	}
	return value.Pairs, nil
}

func holdsUnknown(v expr.Value) bool {
	for _, member := range v.Object().All() {
		if holdsUnknown(member) {
			return true
		}
	}
	for _, item := range v.Items() {
		if holdsUnknown(item) {
			return true
		}
	}
	return v.Kind() == expr.KindUnknown
}
