package schema

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
)

// Eval returns n with its expressions replaced by their results, which are
// checked against the schema. Its error is a Problems or expr.ErrUnknown.
func (n *Node) Eval(scope expr.Scope) (*Node, error) {
	if n.Constant() {
		return n, nil
	}
	out, err := n.substitute(scope)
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
	if !n.Interpolated {
		p.Message += fmt.Sprintf(" (in ${{ %s }})", n.Expr)
	}
	return Problems{p}
}

func (n *Node) substitute(scope expr.Scope) (*Node, error) {
	out := &Node{Pos: n.Pos, Kind: n.Kind}
	switch n.Kind {
	case Expression:
		v, err := n.Expr.Eval(scope, maxBytes)
		if err != nil {
			return nil, n.locate(err)
		}
		if holdsUnknown(v) {
			return nil, expr.ErrUnknown
		}
		return FromValue(v, n.Pos), nil
	case Sequence:
		for _, item := range n.Items {
			value, err := item.substitute(scope)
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
			pairs, err := pair.substitute(scope)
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

func (p Pair) substitute(scope expr.Scope) ([]Pair, error) {
	key, err := p.Key.substitute(scope)
	if err != nil {
		return nil, err
	}
	value, err := p.Value.substitute(scope)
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
