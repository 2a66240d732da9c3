// Package schema checks the YAML of workflows, actions and policies against a schema. It reads a document into nodes,
// compares them with a Type, parses each ${{ }}, and later evaluates it. Every value keeps its position.
package schema

import (
	"baton/internal/workflow/expr"
	"fmt"
	"iter"
	"strings"
)

// Pos is a place in a file. Line and Col count from 1.
type Pos struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Col  int    `json:"col"`
}

func (p Pos) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Col) }

// startOf returns the position of a file's first character.
func startOf(file string) Pos { return Pos{File: file, Line: 1, Col: 1} }

// Kind is the form of a Node.
type Kind uint8

// The forms of a Node.
const (
	Scalar Kind = iota
	Sequence
	Mapping
	Expression
	// Insert is the key `${{ insert }}`, whose value is spliced into its mapping.
	Insert
)

// Node is an immutable piece of a document. A nil Node is an absent one, and
// every method accepts it.
type Node struct {
	Pos     Pos
	Kind    Kind
	Literal expr.Value
	Items   []*Node
	Pairs   []Pair
	Expr    *expr.Expr
	// Interpolated marks an Expression that was written as text mixed with ${{ }}.
	Interpolated bool

	// expected is what the result of an expression or an insertion must conform to.
	expected *Type
}

// Pair is one entry of a mapping.
type Pair struct{ Key, Value *Node }

// Is reports whether n is present and of the kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Get returns the value of a mapping's key, or nil.
func (n *Node) Get(key string) *Node {
	for k, value := range n.Entries() {
		if k.Kind == Scalar && k.Text() == key {
			return value
		}
	}
	return nil
}

// Entries yields a mapping's keys and values in order.
func (n *Node) Entries() iter.Seq2[*Node, *Node] {
	return func(yield func(*Node, *Node) bool) {
		if n == nil {
			return
		}
		for _, pair := range n.Pairs {
			if !yield(pair.Key, pair.Value) {
				return
			}
		}
	}
}

// Text returns a scalar as a string, and "" for anything else.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	return n.Literal.String()
}

// True reports whether n is a truthy scalar.
func (n *Node) True() bool { return n != nil && n.Literal.Truthy() }

// List returns the items of a sequence, or a lone scalar as a list of one.
func (n *Node) List() []*Node {
	switch {
	case n.Is(Sequence):
		return n.Items
	case n.Is(Scalar) && n.Literal.Kind() != expr.KindNull:
		return []*Node{n}
	}
	return nil
}

// Texts returns List as strings.
func (n *Node) Texts() []string {
	var texts []string
	for _, item := range n.List() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Value converts a node that holds no expression.
func (n *Node) Value() expr.Value {
	switch {
	case n == nil:
		return expr.Value{}
	case n.Kind == Sequence:
		items := make([]expr.Value, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Value()
		}
		return expr.Array(items...)
	case n.Kind == Mapping:
		object := expr.NewObject()
		for key, value := range n.Entries() {
			object.Set(key.Text(), value.Value())
		}
		return object.Value()
	}
	return n.Literal
}

// Expressions yields every expression in n, keys included.
func (n *Node) Expressions() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { n.walk(yield) }
}

func (n *Node) walk(yield func(*Node) bool) bool {
	if n == nil {
		return true
	}
	if n.Kind == Expression {
		return yield(n)
	}
	for _, item := range n.Items {
		if !item.walk(yield) {
			return false
		}
	}
	for _, pair := range n.Pairs {
		if !pair.Key.walk(yield) || !pair.Value.walk(yield) {
			return false
		}
	}
	return true
}

// Constant reports whether n holds no expression.
func (n *Node) Constant() bool { return n.walk(func(*Node) bool { return false }) }

// Reads reports whether an expression in n uses the context.
func (n *Node) Reads(context string) bool {
	for e := range n.Expressions() {
		for _, path := range e.Expr.References() {
			if strings.EqualFold(path[0], context) {
				return true
			}
		}
	}
	return false
}

// FromValue converts a value to a node. That node, and every node in it, has the position pos.
func FromValue(v expr.Value, pos Pos) *Node {
	n := &Node{Pos: pos}
	switch v.Kind() {
	case expr.KindArray:
		n.Kind = Sequence
		for _, item := range v.Items() {
			n.Items = append(n.Items, FromValue(item, pos))
		}
	case expr.KindObject:
		n.Kind = Mapping
		for key, member := range v.Object().All() {
			n.Pairs = append(n.Pairs, Pair{FromValue(expr.String(key), pos), FromValue(member, pos)})
		}
	default:
		n.Literal = v
	}
	return n
}

// Size estimates the bytes of memory that n takes.
func (n *Node) Size() int {
	const nodeBytes = 192
	// The tree of an expression takes several times its text.
	const expressionFactor = 8
	size := nodeBytes + len(n.Text())
	if n.Kind == Expression {
		size += expressionFactor * len(n.Expr.String())
	}
	for _, item := range n.Items {
		size += item.Size()
	}
	for _, pair := range n.Pairs {
		size += pair.Key.Size() + pair.Value.Size()
	}
	return size
}
