package schema

import (
	"baton/internal/base/suggest"
	"baton/internal/workflow/expr"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Conform checks a document from ReadYAML against its type and parses its expressions.
// The result is usable only when there are no problems.
func Conform(n *Node, t *Type) (*Node, Problems) {
	var c checker
	out := c.value(n, t, expr.Vocabulary{})
	return out, c.problems
}

type checker struct {
	problems Problems
	// evaluated marks data that an expression produced, in which ${{ is plain text.
	evaluated bool
}

func (c *checker) value(n *Node, t *Type, vocabulary expr.Vocabulary) *Node {
	vocabulary = union(vocabulary, t.Vocabulary)
	switch {
	case n.Kind == Scalar:
		return c.scalar(n, t, vocabulary)
	case n.Kind == Sequence && (t.Any || t.Items != nil):
		out := &Node{Pos: n.Pos, Kind: Sequence, Items: make([]*Node, len(n.Items)), expected: t}
		for i, item := range n.Items {
			out.Items[i] = c.value(item, cmp.Or(t.Items, t), vocabulary)
		}
		return out
	case n.Kind == Mapping && (t.Any || t.Shapes != nil):
		return c.mapping(n, t, vocabulary)
	case n.Kind == Sequence:
		c.problems.Add(Problem{Pos: n.Pos, Message: "A sequence was not expected", Hint: t.describe()})
	default:
		c.problems.Add(Problem{Pos: n.Pos, Message: "A mapping was not expected", Hint: t.describe()})
	}
	return n
}

// union returns the contexts and functions of both vocabularies.
func union(outer, inner expr.Vocabulary) expr.Vocabulary {
	if inner.Contexts == nil {
		return outer
	}
	for _, name := range outer.Contexts {
		if !slices.Contains(inner.Contexts, name) {
			inner.Contexts = append(slices.Clip(inner.Contexts), name)
		}
	}
	inner.Functions = slices.Concat(inner.Functions, outer.Functions)
	return inner
}

func (c *checker) scalar(raw *Node, t *Type, vocabulary expr.Vocabulary) *Node {
	n, parsed := c.expressions(raw, vocabulary)
	switch {
	case n.Kind == Insert:
		c.problems.Add(Problem{
			Pos:     n.Pos,
			Message: "The directive 'insert' is not allowed in this context",
			Hint:    "use it as the key of a mapping",
		})
		return raw
	case t.Condition && parsed:
		return c.condition(n, t, vocabulary)
	case n.Kind == Expression:
		n.expected = t
		return n
	case !parsed && vocabulary.Contexts == nil:
		return n
	}

	kind := n.Literal.Kind()
	if t.admitsUnconverted(kind) {
		return n
	}

	text := n.Text()
	emptyRefused := t.NonEmpty && (!c.evaluated || !t.MayEvaluateEmpty)
	if !t.String || text == "" && emptyRefused || t.OneOf != nil && !slices.Contains(t.OneOf, text) {
		hint := cmp.Or(suggest.Hint(text, t.OneOf), t.describe())
		if strings.Contains(text, gluedKey) {
			hint = gluedKeyHint
		} else if c.evaluated && text == "" && t.OneOf == nil {
			hint += ", and the expression gave nothing: is what it reads set?"
		}
		c.problems.Add(Problem{Pos: n.Pos, Message: unexpected(text), Hint: hint, Echo: !parsed})
	}
	if kind == expr.KindString {
		return n
	}
	return &Node{Pos: n.Pos, Literal: expr.String(text)}
}

// admitsUnconverted reports whether t takes a scalar of this kind as it is, without reading it as a string.
func (t *Type) admitsUnconverted(kind expr.Kind) bool {
	switch kind {
	case expr.KindNull:
		return t.Any || t.Null
	case expr.KindBool:
		return t.Any || t.Bool
	case expr.KindNumber:
		return t.Any || t.Number
	default:
		return t.Any
	}
}

func unexpected(text string) string { return fmt.Sprintf("Unexpected value '%s'", text) }

func (c *checker) mapping(n *Node, t *Type, vocabulary expr.Vocabulary) *Node {
	all := t.Shapes
	if t.Any {
		all = []Shape{{Rest: t}}
	}
	shapes := all
	out := &Node{Pos: n.Pos, Kind: Mapping, Pairs: make([]Pair, 0, len(n.Pairs)), expected: t}
	seen := make(map[string]bool, len(n.Pairs))
	var computedKey, refusedKey bool
	for rawKey, value := range n.Entries() {
		if rawKey.Kind != Scalar {
			c.problems.Add(Problem{
				Pos:     rawKey.Pos,
				Message: "A key must be text",
				Hint:    "an expression is written ${{ ... }}",
			})
			refusedKey = true
			continue
		}

		key, parsed := c.expressions(rawKey, vocabulary)
		if key.Kind != Scalar || !parsed {
			key.expected = String()
			computedKey = true
			out.Pairs = append(out.Pairs, Pair{key, c.value(value, Any(), vocabulary)})
			continue
		}

		name := key.Text()
		if seen[strings.ToLower(name)] {
			c.problems.Addf(key.Pos, "'%s' is already defined", name)
			continue
		}
		seen[strings.ToLower(name)] = true

		var valueType *Type
		valueType, shapes = narrow(shapes, name)
		if valueType == nil {
			c.problems.Add(Problem{Pos: key.Pos, Message: unexpected(name), Hint: keyHint(name, shapes, all)})
			refusedKey = true
			continue
		}
		if key.Literal.Kind() != expr.KindString {
			key = &Node{Pos: key.Pos, Literal: expr.String(name)}
		}
		out.Pairs = append(out.Pairs, Pair{key, c.value(value, valueType, vocabulary)})
	}

	// A computed key may turn out to be the one that is missing.
	if !computedKey {
		c.complete(out, shapes, refusedKey)
	}
	return out
}

// narrow returns the type of a key and the shapes that remain possible with it.
func narrow(shapes []Shape, key string) (*Type, []Shape) {
	lacks := func(s Shape) bool { return s.Fields[key] == nil }
	switch {
	case !slices.ContainsFunc(shapes, lacks): // Every shape has the key.
	case slices.ContainsFunc(shapes, func(s Shape) bool { return !lacks(s) }):
		shapes = slices.DeleteFunc(slices.Clone(shapes), lacks)
	case key == "":
		return nil, shapes
	default: // No shape has the key.
		return shapes[0].Rest, shapes
	}
	return shapes[0].Fields[key], shapes
}

// keyHint advises on a key that none of the remaining shapes allows.
func keyHint(key string, remaining, all []Shape) string {
	if key == "<<" {
		return "GitHub has no YAML merge keys; alias the whole value"
	}
	var keys []string
	for _, shape := range remaining {
		keys = slices.AppendSeq(keys, maps.Keys(shape.Fields))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	switch t, _ := narrow(all, key); {
	case t != nil && len(remaining[0].Required) > 0:
		return fmt.Sprintf("it cannot be combined with '%s'", remaining[0].Required[0])
	case len(keys) == 0:
		return ""
	}
	return cmp.Or(suggest.Hint(key, keys), "expected one of "+strings.Join(keys, ", "))
}

// complete reports what a mapping still lacks. The caller sets echo after a refused key, which is the likelier mistake.
func (c *checker) complete(n *Node, shapes []Shape, echo bool) {
	if len(shapes) == 1 {
		for _, key := range shapes[0].Required {
			if n.Get(key) == nil {
				c.problems.Add(Problem{Pos: n.Pos, Message: "Required property is missing: " + key, Echo: echo})
			}
		}
		return
	}
	// Several shapes remain, so list the keys that would tell them apart.
	var telling []string
	for _, shape := range shapes {
		for key := range shape.Fields {
			if _, with := narrow(shapes, key); len(with) == 1 && !shape.Unlisted {
				telling = append(telling, key)
			}
		}
	}
	slices.Sort(telling)
	const ambiguous = "There's not enough info to determine what you meant. Add one of these properties: "
	c.problems.Add(Problem{
		Pos:     n.Pos,
		Message: ambiguous + strings.Join(telling, ", "),
		Echo:    echo,
	})
}
