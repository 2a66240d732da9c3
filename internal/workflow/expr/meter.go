package expr

import "errors"

// ErrWork means that evaluations have used up their Meter.
var ErrWork = errors.New("The job's expressions handle too much data, over all of its matrix")

// What a Meter is charged. Its unit is the reading of one byte of text, which takes a few nanoseconds.
const (
	// ValueWork is for making one value, or for visiting it.
	ValueWork = 64
	// writingWork is for one byte of new text, which must also be allocated and collected.
	writingWork = 4
	// parsedValueWork is for reading one value from JSON text.
	parsedValueWork = 512
)

// Meter bounds the work of many evaluations together. The limits of one expression do not, since a matrix repeats it.
// A nil Meter allows everything. A Meter is not safe for concurrent use.
type Meter struct {
	allowed, used int
	// parsed holds the results of fromJSON, since the legs of a matrix tend to read the same large text.
	parsed map[string]Value
}

// Metered is a Scope whose evaluations are charged to a Meter.
type Metered interface {
	Meter() *Meter
}

// NewMeter returns a meter that allows an amount of work.
func NewMeter(allowed int) *Meter { return &Meter{allowed: allowed} }

// MeterOf returns the meter of a scope, or nil.
func MeterOf(scope Scope) *Meter {
	if metered, ok := scope.(Metered); ok {
		return metered.Meter()
	}
	return nil
}

// Spend charges work that is about to be done. Once it has returned ErrWork, it always does.
func (m *Meter) Spend(work int) error {
	if m == nil {
		return nil
	}
	m.used += work
	if m.UsedUp() {
		return ErrWork
	}
	return nil
}

// UsedUp reports whether more has been charged than is allowed.
func (m *Meter) UsedUp() bool { return m != nil && m.used > m.allowed }

// Used returns the work that has been charged.
func (m *Meter) Used() int { return m.used }

// spendOnReading charges the reading of some values' own text, and a visit of their items.
func (m *Meter) spendOnReading(values ...Value) error {
	work := 0
	for _, v := range values {
		work += ValueWork*(1+len(v.Items())) + len(v.text)
	}
	return m.Spend(work)
}

// spendOnEqual charges a call of Equal, which reads two texts only as far as they agree.
func (m *Meter) spendOnEqual(a, b Value) error {
	if a.kind == KindString && b.kind == KindString {
		return m.Spend(ValueWork/4 + min(len(a.text), len(b.text)))
	}
	return m.Spend(ValueWork + len(a.text) + len(b.text))
}

// parseJSON is ParseJSON for fromJSON, which may make no more than maxValues values.
func (m *Meter) parseJSON(text string, maxValues int) (Value, error) {
	if m == nil {
		return newDecoder(text, maxJSONDepth, maxValues).document()
	}
	const lookUpsForOneReading = 16 // Hashing a text is that much faster than reading it.
	if err := m.Spend(len(text) / lookUpsForOneReading); err != nil {
		return Value{}, err
	}
	if v, known := m.parsed[text]; known {
		return v, nil
	}

	d := newDecoder(text, maxJSONDepth, maxValues)
	v, mistake := d.document()
	if err := m.Spend(len(text) + d.values*parsedValueWork); err != nil {
		return Value{}, err
	}
	if mistake != nil {
		return Value{}, mistake
	}
	if m.parsed == nil {
		m.parsed = map[string]Value{}
	}
	m.parsed[text] = v
	return v, nil
}
