package expr

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// DefaultMemory is how many bytes one evaluation may produce, counting two per character as GitHub does.
const DefaultMemory = 1 << 20

// ErrUnknown means that the result depends on a value of KindUnknown.
var ErrUnknown = errors.New("the value is not known before the run")

var errMemory = errors.New("The maximum allowed memory size was exceeded")

// Scope supplies what a Vocabulary promised. Names arrive in lower case.
type Scope interface {
	Context(name string) Value
	Call(name string, args []Value) (Value, error)
}

// Contexts is a Scope with no functions of its own. Each member of its Object is one context.
type Contexts struct{ Object *Object }

// Context returns a member of the object.
func (c Contexts) Context(name string) Value { return c.Object.Get(name) }

// Call always fails.
func (Contexts) Call(name string, _ []Value) (Value, error) {
	return Value{}, fmt.Errorf("%s() is not available here", name)
}

// Eval evaluates e, producing at most memory bytes of text on the way.
func (e *Expr) Eval(scope Scope, memory int) (Value, error) {
	return newEvaluator(scope, memory).eval(e.root)
}

// Test evaluates e as a condition. Unknown operands that cannot change the answer are passed over.
func (e *Expr) Test(scope Scope, memory int) (bool, error) {
	return newEvaluator(scope, memory).test(e.root)
}

type evaluator struct {
	scope Scope
	// memory is how many bytes the evaluation may still produce.
	memory int
	// maxValues is the most that one text of JSON may hold.
	maxValues int
	meter     *Meter
}

func newEvaluator(scope Scope, memory int) *evaluator {
	const bytesPerValue = 24 // This is the least that GitHub counts for a value.
	return &evaluator{scope: scope, memory: memory, maxValues: memory / bytesPerValue, meter: MeterOf(scope)}
}

func (ev *evaluator) test(n *node) (bool, error) {
	if n.op != opAnd && n.op != opOr {
		v, err := ev.eval(n)
		return v.Truthy(), err
	}
	// One true operand decides an ||, and one false operand decides an &&.
	decisive := n.op == opOr
	var undecided error
	for _, arg := range n.args {
		truth, err := ev.test(arg)
		switch {
		case err != nil && (undecided != nil || errors.Is(err, ErrUnknown)):
			undecided = ErrUnknown // a real run might never reach this operand
		case err != nil:
			return false, err
		case truth == decisive:
			return decisive, nil
		}
	}
	return !decisive, undecided
}

func (ev *evaluator) eval(n *node) (Value, error) {
	v, err := ev.compute(n)
	if v.kind == KindUnknown {
		return Value{}, ErrUnknown
	}
	return v, err
}

func (ev *evaluator) compute(n *node) (Value, error) {
	switch n.op {
	case opLiteral:
		return n.literal, nil
	case opContext:
		return ev.scope.Context(n.name), nil
	case opCall:
		return ev.call(n)
	case opNot:
		truth, err := ev.test(n.args[0])
		return Bool(!truth), err
	case opAnd, opOr:
		return ev.firstDecisive(n)
	default:
		return ev.operate(n)
	}
}

// operate evaluates a comparison, a filter or an index.
func (ev *evaluator) operate(n *node) (Value, error) {
	args, err := ev.evalAll(n.args)
	if err != nil {
		return Value{}, err
	}
	if n.op == opCompare {
		if err := ev.meter.spendOnReading(args...); err != nil {
			return Value{}, err
		}
		return Bool(relate(n.name, args[0], args[1])), nil
	}
	if n.op == opFilter {
		all := spread(args[0], children)
		return all, ev.meter.spendOnReading(all)
	}

	lookUps := 1
	if args[0].array != nil && args[0].array.filtered {
		lookUps = len(args[0].Items())
	}
	if err := ev.meter.Spend(lookUps * (ValueWork + len(args[1].text))); err != nil {
		return Value{}, err
	}
	return index(args[0], args[1]), nil
}

// firstDecisive evaluates an && or an ||. The result is the operand that decides it, or else the last one.
func (ev *evaluator) firstDecisive(n *node) (Value, error) {
	decisive := n.op == opOr
	last := len(n.args) - 1
	for _, arg := range n.args[:last] {
		v, err := ev.eval(arg)
		if err != nil {
			return Value{}, err
		}
		if v.Truthy() == decisive {
			return v, nil
		}
	}
	return ev.eval(n.args[last])
}

func (ev *evaluator) evalAll(nodes []*node) ([]Value, error) {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		value, err := ev.eval(n)
		if err != nil {
			return nil, err
		}
		values[i] = value
	}
	return values, nil
}

// relate applies the comparison operator that symbol names.
func relate(symbol string, a, b Value) bool {
	order, ordered := compare(a, b)
	switch symbol {
	case "==":
		return Equal(a, b)
	case "!=":
		return !Equal(a, b)
	case "<":
		return ordered && order < 0
	case ">":
		return ordered && order > 0
	case "<=":
		return ordered && order < 0 || Equal(a, b)
	}
	return ordered && order > 0 || Equal(a, b)
}

// index returns v[key]. On the result of a filter, it applies the key to each item.
func index(v, key Value) Value {
	if v.array == nil || !v.array.filtered {
		member, _ := element(v, key)
		return member
	}
	return spread(v, func(item Value) []Value {
		if member, ok := element(item, key); ok {
			return []Value{member}
		}
		return nil
	})
}

func element(v, key Value) (Value, bool) {
	if v.kind == KindObject && key.IsScalar() {
		return v.object.Lookup(key.String())
	}
	if i := math.Floor(key.Number()); i >= 0 && i < float64(len(v.Items())) {
		return v.Items()[int(i)], true
	}
	return Value{}, false
}

func children(v Value) []Value {
	if v.kind == KindObject {
		return v.object.values
	}
	return v.Items()
}

// spread gathers what pick finds in v or, when v is itself a filter's result, in each of its items.
func spread(v Value, pick func(Value) []Value) Value {
	sources := []Value{v}
	if v.array != nil && v.array.filtered {
		sources = v.array.items
	}
	var items []Value
	for _, source := range sources {
		items = append(items, pick(source)...)
	}
	if slices.ContainsFunc(items, func(item Value) bool { return item.kind == KindUnknown }) {
		return Unknown()
	}
	return Value{kind: KindArray, array: &array{items: items, filtered: true}}
}
