package schema

import (
	"baton/internal/workflow/expr"
	"slices"
	"strings"
)

// Type says which forms a value may take. Each field admits one more form.
type Type struct {
	Null, Bool, Number bool
	// String also admits other scalars, which are converted.
	String bool
	// NonEmpty refuses the empty string.
	NonEmpty bool
	// OneOf, when set, lists the only strings allowed.
	OneOf []string
	// Items admits a sequence.
	Items *Type
	// Shapes admits a mapping that fits one of them.
	Shapes []Shape
	// Any admits everything.
	Any bool

	// Vocabulary allows expressions here and below, in addition to what is allowed above.
	Vocabulary expr.Vocabulary
	// Condition makes a string an expression even without ${{ }}, with GitHub's implicit success().
	Condition bool
	// Unguarded leaves the implicit success() out of a Condition.
	Unguarded bool
	// MayEvaluateEmpty lifts NonEmpty for the result of an expression.
	MayEvaluateEmpty bool
}

// Shape is one form of mapping.
type Shape struct {
	Fields   map[string]*Type
	Required []string
	// Rest is the type of keys that Fields lacks. Nil refuses them.
	Rest *Type
	// Unlisted keeps the shape's keys out of the advice on a mapping that fits several shapes.
	Unlisted bool
}

// Any returns the type of anything.
func Any() *Type { return &Type{Any: true} }

// Bool returns the type of a boolean.
func Bool() *Type { return &Type{Bool: true} }

// Number returns the type of a number.
func Number() *Type { return &Type{Number: true} }

// String returns the type of any scalar, read as a string.
func String() *Type { return &Type{String: true} }

// NonEmpty returns the type of a string with content.
func NonEmpty() *Type { return &Type{String: true, NonEmpty: true} }

// OneOf returns the type of the given strings.
func OneOf(values ...string) *Type { return &Type{String: true, OneOf: values} }

// ListOf returns the type of a sequence.
func ListOf(items *Type) *Type { return &Type{Items: items} }

// MapOf returns the type of a mapping with free keys.
func MapOf(values *Type) *Type { return &Type{Shapes: []Shape{{Rest: values}}} }

// Fields maps the keys of a mapping to their types.
type Fields = map[string]*Type

// Struct returns the type of a mapping with fixed keys.
func Struct(fields Fields, required ...string) *Type {
	return &Type{Shapes: []Shape{{Fields: fields, Required: required}}}
}

// Or returns a type that also admits the sequences and mappings of other.
func (t Type) Or(other *Type) *Type {
	if other.Items != nil {
		t.Items = other.Items
	}
	t.Shapes = slices.Concat(t.Shapes, other.Shapes)
	return &t
}

// OrList returns a type that also admits a sequence of t.
func (t Type) OrList() *Type { return t.Or(ListOf(&t)) }

// OrNull returns a type that also admits an empty value.
func (t Type) OrNull() *Type {
	t.Null = true
	return &t
}

// With returns a type that allows expressions over the vocabulary.
func (t Type) With(vocabulary expr.Vocabulary) *Type {
	t.Vocabulary = vocabulary
	return &t
}

// Contexts returns the vocabulary of a space-separated list of contexts.
func Contexts(names string, functions ...expr.Signature) expr.Vocabulary {
	return expr.Vocabulary{Contexts: strings.Fields(names), Functions: functions}
}

// describe names the forms of t for a hint.
func (t *Type) describe() string {
	var forms []string
	add := func(admitted bool, form string) {
		if admitted {
			forms = append(forms, form)
		}
	}
	add(t.Bool, "true or false")
	add(t.Number, "a number")
	add(t.OneOf != nil, "one of "+strings.Join(t.OneOf, ", "))
	add(t.String && t.OneOf == nil && t.NonEmpty, "non-empty text")
	add(t.String && t.OneOf == nil && !t.NonEmpty, "text")
	add(t.Items != nil, "a list")
	add(t.Shapes != nil, "a mapping")
	add(t.Null, "nothing")
	return "expected " + strings.Join(forms, ", or ")
}
