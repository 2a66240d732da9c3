package expr

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxArguments is the most that a variadic function takes.
const MaxArguments = 255

// generalFunctions are the functions that every expression may call.
var generalFunctions = [...]Signature{
	{Name: "case", Min: 3, Max: MaxArguments},
	{Name: "contains", Min: 2, Max: 2},
	{Name: "endsWith", Min: 2, Max: 2},
	{Name: "format", Min: 1, Max: MaxArguments},
	{Name: "fromJSON", Min: 1, Max: 1},
	{Name: "join", Min: 1, Max: 2},
	{Name: "startsWith", Min: 2, Max: 2},
	{Name: "toJSON", Min: 1, Max: 1},
}

func (ev *evaluator) call(n *node) (Value, error) {
	// These two evaluate only the arguments that they use.
	switch n.name {
	case "case":
		return ev.choose(n.args)
	case "format":
		return ev.format(n.args)
	}

	args, err := ev.evalAll(n.args)
	if err != nil {
		return Value{}, err
	}
	switch n.name {
	case "contains":
		if args[0].kind == KindArray {
			return ev.hasItem(args[0].Items(), args[1])
		}
		return ev.matchText(strings.Contains, args)
	case "startswith":
		return ev.matchText(strings.HasPrefix, args)
	case "endswith":
		return ev.matchText(strings.HasSuffix, args)
	case "join":
		return ev.join(args)
	case "tojson":
		e := encoder{number: formatNumber, indent: "  ", limit: ev.memory}
		if err := e.value(args[0], 0); err != nil {
			return Value{}, err
		}
		return String(e.out.String()), ev.spend(e.out.Len())
	case "fromjson":
		return ev.fromJSON(args[0].String())
	}
	return ev.scope.Call(n.name, args)
}

// spend charges produced text to the evaluation's memory, at two bytes for each character.
func (ev *evaluator) spend(characters int) error {
	ev.memory -= 2 * characters
	if ev.memory < 0 {
		return errMemory
	}
	return ev.meter.Spend(ValueWork + characters*writingWork)
}

func (ev *evaluator) hasItem(items []Value, wanted Value) (Value, error) {
	for _, item := range items {
		if err := ev.meter.spendOnEqual(item, wanted); err != nil {
			return Value{}, err
		}
		if Equal(item, wanted) {
			return Bool(true), nil
		}
	}
	return Bool(false), nil
}

func (ev *evaluator) matchText(match func(s, part string) bool, args []Value) (Value, error) {
	if err := ev.meter.spendOnReading(args...); err != nil {
		return Value{}, err
	}
	return Bool(args[0].IsScalar() && args[1].IsScalar() && match(fold(args[0].String()), fold(args[1].String()))), nil
}

func (ev *evaluator) fromJSON(text string) (Value, error) {
	if strings.TrimSpace(text) == "" {
		return Value{}, errors.New("Error parsing fromJson: the input is empty")
	}
	v, err := ev.meter.parseJSON(text, ev.maxValues)
	if errors.Is(err, ErrWork) {
		return Value{}, err
	}
	if err != nil {
		return Value{}, fmt.Errorf("Error parsing fromJson: %w", err)
	}
	return v, nil
}

// choose implements case(): it returns the value after the first true predicate, or else the last argument.
func (ev *evaluator) choose(args []*node) (Value, error) {
	for ; len(args) > 1; args = args[2:] {
		predicate, err := ev.eval(args[0])
		switch {
		case err != nil:
			return Value{}, err
		case predicate.kind != KindBool:
			return Value{}, errors.New("case predicate must evaluate to a boolean value")
		case predicate.Truthy():
			return ev.eval(args[1])
		}
	}
	return ev.eval(args[0])
}

func (ev *evaluator) join(args []Value) (Value, error) {
	if args[0].IsScalar() {
		return String(args[0].String()), nil
	}
	separator := ","
	if len(args) > 1 && args[1].IsScalar() {
		separator = args[1].String()
	}
	parts := make([]string, len(args[0].Items()))
	for i, item := range args[0].Items() {
		parts[i] = item.String()
		if err := ev.spend(len(parts[i]) + len(separator)); err != nil {
			return Value{}, err
		}
	}
	return String(strings.Join(parts, separator)), nil
}

func (ev *evaluator) format(args []*node) (Value, error) {
	first, err := ev.eval(args[0])
	if err != nil {
		return Value{}, err
	}
	layout := first.String()
	evaluated := map[int]string{} // An argument is evaluated once, however often the layout names it.
	var out strings.Builder
	for rest := layout; rest != ""; {
		var piece string
		var argument int
		piece, argument, rest, err = nextPiece(rest)
		if err != nil {
			return Value{}, fmt.Errorf("The following format string is invalid: %s", layout)
		}
		if argument >= len(args)-1 {
			return Value{}, fmt.Errorf("The following format string references more arguments than were supplied: %s", layout)
		}
		if text, ok := evaluated[argument]; ok {
			piece = text
		} else if argument >= 0 {
			v, err := ev.eval(args[argument+1])
			if err != nil {
				return Value{}, err
			}
			piece = v.String()
			evaluated[argument] = v.String()
		}
		if err := ev.spend(len(piece)); err != nil {
			return Value{}, err
		}
		out.WriteString(piece)
	}
	return String(out.String()), nil
}

// nextPiece splits off literal text (argument is -1) or one {N}.
func nextPiece(layout string) (text string, argument int, rest string, err error) {
	switch brace := strings.IndexAny(layout, "{}"); {
	case brace < 0:
		return layout, -1, "", nil
	case brace > 0:
		return layout[:brace], -1, layout[brace:], nil
	case len(layout) > 1 && layout[1] == layout[0]:
		return layout[:1], -1, layout[2:], nil
	}
	digits, rest, closed := strings.Cut(layout[1:], "}")
	if layout[0] != '{' || !closed {
		return "", 0, "", strconv.ErrSyntax
	}
	n, err := strconv.ParseUint(digits, 10, 8)
	return "", int(n), rest, err
}
