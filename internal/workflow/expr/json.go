package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

const (
	// maxJSONDepth bounds the JSON that users write.
	maxJSONDepth = 100
	// maxStoredDepth bounds the JSON that Baton has written. That holds users' values inside payloads, matrices and
	// contexts, so whatever was accepted must be far within it.
	maxStoredDepth = 1000
)

// ParseJSON decodes one JSON value and keeps the order of object keys.
func ParseJSON(text string) (Value, error) {
	return newDecoder(text, maxJSONDepth, math.MaxInt).document()
}

func parseStored(data []byte) (Value, error) {
	return newDecoder(string(data), maxStoredDepth, math.MaxInt).document()
}

// decoder reads a Value from JSON.
type decoder struct {
	tokens              *json.Decoder
	maxDepth, maxValues int
	// values counts those that it has read.
	values int
}

func newDecoder(text string, maxDepth, maxValues int) *decoder {
	tokens := json.NewDecoder(strings.NewReader(text))
	tokens.UseNumber()
	return &decoder{tokens: tokens, maxDepth: maxDepth, maxValues: maxValues}
}

// document reads the one value that the text must be.
func (d *decoder) document() (Value, error) {
	v, err := d.value(0)
	if errors.Is(err, io.EOF) {
		return Value{}, errors.New("unexpected end of JSON input")
	}
	if err != nil {
		return Value{}, err
	}
	if _, err := d.tokens.Token(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("unexpected text after the JSON value")
	}
	return v, nil
}

func (d *decoder) value(depth int) (Value, error) {
	if depth > d.maxDepth {
		return Value{}, fmt.Errorf("JSON is nested deeper than %d levels", d.maxDepth)
	}
	d.values++
	if d.values > d.maxValues {
		return Value{}, fmt.Errorf("JSON has more than %d values", d.maxValues)
	}
	token, err := d.tokens.Token()
	if err != nil {
		return Value{}, err
	}
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case json.Number:
		return Number(parseNumber(token.String())), nil
	case string:
		return String(token), nil
	case json.Delim:
		return d.collection(token == '{', depth)
	}
	return Value{}, nil
}

func (d *decoder) collection(isObject bool, depth int) (Value, error) {
	// The decoder yields an object's keys and values in turn, so items holds both.
	var items []Value
	for d.tokens.More() {
		item, err := d.value(depth + 1)
		if err != nil {
			return Value{}, err
		}
		items = append(items, item)
	}
	if _, err := d.tokens.Token(); err != nil {
		return Value{}, err
	}
	if !isObject {
		return Array(items...), nil
	}
	object := NewObject()
	for i := 0; i+1 < len(items); i += 2 {
		object.Set(items[i].text, items[i+1])
	}
	return object.Value(), nil
}

// JSON formats v as toJSON does.
func (v Value) JSON() (string, error) {
	e := encoder{number: formatNumber, indent: "  ", limit: math.MaxInt}
	if err := e.value(v, 0); err != nil {
		return "", err
	}
	return e.out.String(), nil
}

// MarshalJSON keeps key order and every digit.
func (v Value) MarshalJSON() ([]byte, error) {
	e := encoder{number: exactNumber, limit: math.MaxInt, unknownAsNull: true}
	if err := e.value(v, 0); err != nil {
		return nil, err
	}
	return e.out.Bytes(), nil
}

// FitsJSON reports whether MarshalJSON would give at most limit bytes. It stops as soon as it knows.
func (v Value) FitsJSON(limit int) bool {
	e := encoder{number: exactNumber, limit: limit, unknownAsNull: true}
	return e.value(v, 0) == nil && e.out.Len() <= limit
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (v *Value) UnmarshalJSON(data []byte) error {
	parsed, err := parseStored(data)
	if err != nil {
		return err
	}
	*v = parsed
	return nil
}

// MarshalJSON keeps key order.
func (o *Object) MarshalJSON() ([]byte, error) { return o.Value().MarshalJSON() }

// UnmarshalJSON is the inverse of MarshalJSON. What a user has written must also pass ParseJSON, which allows less depth.
func (o *Object) UnmarshalJSON(data []byte) error {
	parsed, err := asObject(parseStored(data))
	if err != nil {
		return err
	}
	*o = *parsed
	return nil
}

// ParseObject is ParseJSON for a text that must be an object.
func ParseObject(text string) (*Object, error) { return asObject(ParseJSON(text)) }

func asObject(v Value, err error) (*Object, error) {
	if err != nil {
		return nil, err
	}
	if v.object == nil {
		return nil, fmt.Errorf("expected a JSON object, found %s", strings.ToLower(v.kind.String()))
	}
	return v.object, nil
}

// exactNumber writes a number with all its digits. It spells NaN and the infinities, which JSON lacks,
// in a way that reads back as the same number.
func exactNumber(n float64) string {
	switch {
	case math.IsNaN(n):
		return `"NaN"`
	case math.IsInf(n, 1):
		return "1e999"
	case math.IsInf(n, -1):
		return "-1e999"
	case n == 0:
		return "0"
	case math.Abs(n) < 1e21 && math.Abs(n) >= 1e-6:
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return strconv.FormatFloat(n, 'g', -1, 64)
}

// encoder writes a Value as JSON.
type encoder struct {
	out    bytes.Buffer
	number func(float64) string
	// indent is empty for output on one line.
	indent string
	// limit is the size of output, in bytes, past which the encoder gives up.
	limit         int
	unknownAsNull bool
}

func (e *encoder) value(v Value, depth int) error {
	if e.out.Len() > e.limit {
		return errMemory
	}
	switch v.kind {
	case KindUnknown:
		if !e.unknownAsNull {
			return ErrUnknown
		}
		e.out.WriteString("null")
	case KindNull:
		e.out.WriteString("null")
	case KindBool:
		e.out.WriteString(v.String())
	case KindNumber:
		e.out.WriteString(e.number(v.number))
	case KindString:
		return e.quote(v.text)
	case KindArray:
		return e.collection("[]", nil, v.array.items, depth)
	case KindObject:
		return e.collection("{}", v.object.keys, v.object.values, depth)
	}
	return nil
}

func (e *encoder) collection(brackets string, keys []string, values []Value, depth int) error {
	e.out.WriteByte(brackets[0])
	for i, item := range values {
		if i > 0 {
			e.out.WriteByte(',')
		}
		e.newline(depth + 1)
		if keys != nil {
			if err := e.quote(keys[i]); err != nil {
				return err
			}
			e.out.WriteByte(':')
			if e.indent != "" {
				e.out.WriteByte(' ')
			}
		}
		if err := e.value(item, depth+1); err != nil {
			return err
		}
	}
	if len(values) > 0 {
		e.newline(depth)
	}
	e.out.WriteByte(brackets[1])
	return nil
}

func (e *encoder) newline(depth int) {
	if e.indent != "" {
		e.out.WriteByte('\n')
		e.out.WriteString(strings.Repeat(e.indent, depth))
	}
}

func (e *encoder) quote(s string) error {
	quoter := json.NewEncoder(&e.out)
	quoter.SetEscapeHTML(false)
	if err := quoter.Encode(s); err != nil {
		return err
	}
	e.out.Truncate(e.out.Len() - 1) // Encode ends with a newline
	return nil
}
