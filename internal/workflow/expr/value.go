// Package expr parses and evaluates GitHub Actions expressions.
package expr

import (
	"iter"
	"maps"
	"slices"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds of value.
const (
	KindNull Kind = iota
	KindBool
	KindNumber
	KindString
	KindArray
	KindObject
	// KindUnknown stands for data that only a real run would produce.
	// An expression that depends on it fails with ErrUnknown.
	KindUnknown
)

func (k Kind) String() string {
	return [...]string{"Null", "Boolean", "Number", "String", "Array", "Object", "Unknown"}[k]
}

// Value is a JSON-like datum. The zero Value is null.
type Value struct {
	kind   Kind
	number float64
	text   string
	array  *array
	object *Object
}

type array struct {
	items []Value
	// filtered marks the result of `*`, on which an index applies to each item.
	filtered bool
}

// Bool returns b as a Value.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, number: 1}
	}
	return Value{kind: KindBool}
}

// Number returns n as a Value.
func Number(n float64) Value { return Value{kind: KindNumber, number: n} }

// String returns s as a Value.
func String(s string) Value { return Value{kind: KindString, text: s} }

// Array returns the items as a Value.
func Array(items ...Value) Value { return Value{kind: KindArray, array: &array{items: items}} }

// Unknown returns the value of KindUnknown.
func Unknown() Value { return Value{kind: KindUnknown} }

// Kind returns the type of v.
func (v Value) Kind() Kind { return v.kind }

// IsScalar reports whether v is null, a boolean, a number or a string.
func (v Value) IsScalar() bool { return v.kind <= KindString }

// Items returns the elements of an array, and nil for any other kind.
func (v Value) Items() []Value {
	if v.array == nil {
		return nil
	}
	return v.array.items
}

// Object returns the members of an object, and nil for any other kind.
func (v Value) Object() *Object { return v.object }

// At follows a path of member names. A missing member is null.
func (v Value) At(path ...string) Value {
	for _, name := range path {
		v = v.object.Get(name)
	}
	return v
}

// Object is an ordered set of named values. A nil Object reads as empty.
type Object struct {
	keys      []string
	values    []Value
	positions map[string]int // present once a scan would be slow
	exactCase bool
}

// maxScannedKeys is the size up to which an Object finds a key by a scan and keeps no map.
const maxScannedKeys = 16

// NewObject returns an empty object whose keys ignore case, as most contexts' do.
func NewObject() *Object { return &Object{} }

// NewCaseSensitiveObject returns an empty object for the env context.
func NewCaseSensitiveObject() *Object { return &Object{exactCase: true} }

// ObjectOf returns the strings as an object, sorted by key.
func ObjectOf(members map[string]string) *Object {
	o := NewObject()
	for _, key := range slices.Sorted(maps.Keys(members)) {
		o.SetString(key, members[key])
	}
	return o
}

// Value returns o as a Value. A nil Object gives an empty one.
func (o *Object) Value() Value {
	if o == nil {
		o = NewObject()
	}
	return Value{kind: KindObject, object: o}
}

// Len returns the number of members.
func (o *Object) Len() int {
	if o == nil {
		return 0
	}
	return len(o.keys)
}

// Keys returns the members' names in order.
func (o *Object) Keys() []string {
	if o == nil {
		return nil
	}
	return slices.Clone(o.keys)
}

// Lookup returns a member and whether it exists.
func (o *Object) Lookup(key string) (Value, bool) {
	if i := o.position(key); i >= 0 {
		return o.values[i], true
	}
	return Value{}, false
}

// Get returns a member, or null.
func (o *Object) Get(key string) Value {
	v, _ := o.Lookup(key)
	return v
}

// Set adds a member or replaces its value, and returns o.
func (o *Object) Set(key string, v Value) *Object {
	if i := o.position(key); i >= 0 {
		o.values[i] = v
		return o
	}
	o.keys = append(o.keys, key)
	o.values = append(o.values, v)
	if len(o.keys) > maxScannedKeys {
		if o.positions == nil {
			o.positions = make(map[string]int, 2*len(o.keys))
		}
		for i := len(o.positions); i < len(o.keys); i++ {
			o.positions[o.canonical(o.keys[i])] = i
		}
	}
	return o
}

// SetString is Set for a string.
func (o *Object) SetString(key, s string) *Object { return o.Set(key, String(s)) }

// Merge sets every member of other on o, and returns o.
func (o *Object) Merge(other *Object) *Object {
	for key, v := range other.All() {
		o.Set(key, v)
	}
	return o
}

// Clone returns a shallow copy.
func (o *Object) Clone() *Object {
	if o == nil {
		return NewObject()
	}
	return &Object{
		keys:      slices.Clone(o.keys),
		values:    slices.Clone(o.values),
		positions: maps.Clone(o.positions),
		exactCase: o.exactCase,
	}
}

// All yields the members in order.
func (o *Object) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range o.Len() {
			if !yield(o.keys[i], o.values[i]) {
				return
			}
		}
	}
}

func (o *Object) canonical(key string) string {
	if o.exactCase {
		return key
	}
	return fold(key)
}

func (o *Object) position(key string) int {
	switch {
	case o == nil:
		return -1
	case o.positions != nil:
		if i, ok := o.positions[o.canonical(key)]; ok {
			return i
		}
		return -1
	case o.exactCase:
		return slices.Index(o.keys, key)
	}
	return slices.IndexFunc(o.keys, func(k string) bool { return equalFold(k, key) })
}
