package workflow

import (
	"baton/internal/base/clip"
	"baton/internal/base/suggest"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxLegs = 256
	// maxProduct bounds the work before `exclude` has thinned the combinations.
	maxProduct = 65536
	// maxMatrixWork bounds the combinations times the sizes of `include` and `exclude`, in the units of an expr.Meter.
	maxMatrixWork = 256 << 20
	// memberWork is for setting one member of a leg's values.
	memberWork = 8 * expr.ValueWork
	// maxHinted is how many of a matrix's keys are compared with one that may be misspelt.
	maxHinted = 100
	// maxNameLength is the most characters that GitHub gives the name of a leg.
	maxNameLength = 100
)

// Combination is the values of one leg of a matrix.
type Combination struct {
	// Values is the leg's matrix context.
	Values *expr.Object
	// shown holds the values that the leg's name shows.
	shown expr.Value
}

// ExpandMatrix lists the legs of an evaluated `matrix`, in GitHub's order.
// There are none when all are excluded. Its error is a schema.Problems.
// The meter is charged for the work.
func ExpandMatrix(n *schema.Node, meter *expr.Meter) ([]Combination, error) {
	var problems schema.Problems
	legs := expandMatrix(n, meter, &problems)
	return legs, problems.Err()
}

// checkMatrix reports what is wrong with a matrix whatever its expressions give.
func checkMatrix(n *schema.Node, problems *schema.Problems) {
	if n != nil && n.Constant() {
		expandMatrix(n, expr.NewMeter(maxMatrixWork), problems)
	} else {
		vectorsOf(n, problems)
	}
}

// vectorsOf returns the lists of values whose cross product the matrix is, by their keys.
func vectorsOf(n *schema.Node, problems *schema.Problems) *expr.Object {
	vectors := expr.NewObject()
	for key, values := range n.Entries() {
		if name := key.Text(); name != "include" && name != "exclude" && values.Is(schema.Sequence) {
			if len(values.Items) == 0 {
				problems.Add(schema.Problem{
					Pos:     values.Pos,
					Message: fmt.Sprintf("Matrix vector '%s' does not contain any values", name),
					Hint:    "give it a value, or skip the job with 'if'",
				})
			}
			vectors.Set(name, values.Value())
		}
	}
	return vectors
}

// inclusion is an `include` entry: its vector keys select legs, and the rest is added to them.
type inclusion struct {
	filter, extra *expr.Object
	matched       bool
}

func expandMatrix(n *schema.Node, meter *expr.Meter, problems *schema.Problems) []Combination {
	vectors := vectorsOf(n, problems)
	inclusions := inclusionsOf(n, vectors, problems)
	exclusions := exclusionsOf(n, vectors, problems)
	if vectors.Len() == 0 && len(inclusions) == 0 {
		problems.Addf(n.Pos, "Matrix must define at least one vector")
	}

	product := min(vectors.Len(), 1)
	for _, values := range vectors.All() {
		product = min(product*len(values.Items()), maxProduct+1)
	}
	if product > maxProduct {
		problems.Addf(n.Pos, "The matrix has more than %d combinations before exclusions; a job may have %d", maxProduct, maxLegs)
		return nil
	}

	var legs []Combination
	for i := 0; i < product && len(legs) <= maxLegs; i++ {
		if meter.Spend(vectors.Len()*expr.ValueWork) != nil {
			break
		}
		values := combination(vectors, product, i)
		if slices.ContainsFunc(exclusions, func(filter expr.Value) bool { return matches(filter, values.Value(), meter) }) {
			continue
		}
		leg := Combination{Values: values.Clone(), shown: values.Value()}
		members := values.Len()
		for _, include := range inclusions {
			if matches(include.filter.Value(), values.Value(), meter) {
				include.matched = true
				leg.Values.Merge(include.extra)
				members += include.extra.Len()
			}
		}
		_ = meter.Spend(members * memberWork) // The meter is checked again below.
		legs = append(legs, leg)
	}
	if meter.UsedUp() {
		problems.Add(schema.Problem{
			Pos:     n.Pos,
			Message: "The matrix has too many combinations for so much in 'include' and 'exclude'",
			Hint:    "list the legs under 'include' alone",
		})
		return nil
	}

	// An inclusion that was added to no leg is a leg of its own.
	for _, include := range inclusions {
		if !include.matched {
			values := include.filter.Merge(include.extra)
			legs = append(legs, Combination{Values: values, shown: values.Value()})
		}
	}
	if len(legs) > maxLegs {
		problems.Add(schema.Problem{
			Pos:     n.Pos,
			Message: fmt.Sprintf("The matrix has more than %d combinations", maxLegs),
			Hint:    "split the job",
		})
	}
	return legs
}

// combination returns the i-th member of the cross product, in which the first key varies slowest.
func combination(vectors *expr.Object, product, i int) *expr.Object {
	values := expr.NewObject()
	for key, vector := range vectors.All() {
		items := vector.Items()
		product /= len(items)
		values.Set(key, items[i/product%len(items)])
	}
	return values
}

func inclusionsOf(n *schema.Node, vectors *expr.Object, problems *schema.Problems) []*inclusion {
	var inclusions []*inclusion
	for _, entry := range n.Get("include").List() {
		if len(entry.Pairs) == 0 {
			problems.Addf(entry.Pos, "Matrix include mapping does not contain any values")
		}
		include := &inclusion{filter: expr.NewObject(), extra: expr.NewObject()}
		for key, value := range entry.Entries() {
			if _, isVector := vectors.Lookup(key.Text()); isVector {
				include.filter.Set(key.Text(), value.Value())
			} else {
				include.extra.Set(key.Text(), value.Value())
			}
		}
		inclusions = append(inclusions, include)
	}
	return inclusions
}

func exclusionsOf(n *schema.Node, vectors *expr.Object, problems *schema.Problems) []expr.Value {
	var exclusions []expr.Value
	for _, entry := range n.Get("exclude").List() {
		if len(entry.Pairs) == 0 {
			problems.Addf(entry.Pos, "Matrix exclude filter must not be empty")
		}
		for key := range entry.Entries() {
			if _, isVector := vectors.Lookup(key.Text()); !isVector && !problems.Full() {
				problems.Add(schema.Problem{
					Pos:     key.Pos,
					Message: fmt.Sprintf("Matrix exclude key '%s' does not match any key within the matrix", key.Text()),
					Hint:    suggest.Hint(key.Text(), vectors.Keys()[:min(vectors.Len(), maxHinted)]),
				})
			}
		}
		exclusions = append(exclusions, entry.Value())
	}
	return exclusions
}

// matches reports whether every leaf of filter equals, by ==, the same place in v.
// Its answer means nothing once the meter is used up.
func matches(filter, v expr.Value, meter *expr.Meter) bool {
	if meter.Spend(expr.ValueWork) != nil {
		return false
	}
	for key, member := range filter.Object().All() {
		if meter.Spend(len(key)) != nil || !matches(member, v.At(key), meter) {
			return false
		}
	}
	for i, item := range filter.Items() {
		var counterpart expr.Value
		if i < len(v.Items()) {
			counterpart = v.Items()[i]
		}
		if !matches(item, counterpart, meter) {
			return false
		}
	}
	if !filter.IsScalar() {
		return true
	}
	affordable := meter.Spend(len(filter.String())+len(v.String())) == nil
	return affordable && expr.Equal(filter, v)
}

// leaves appends the scalars in v that are not empty, in order. It leaves out what no name has room for.
func leaves(labels []string, v expr.Value) []string {
	if len(labels) >= maxNameLength {
		return labels
	}
	for _, member := range v.Object().All() {
		labels = leaves(labels, member)
	}
	for _, item := range v.Items() {
		labels = leaves(labels, item)
	}
	if v.IsScalar() && v.String() != "" {
		labels = append(labels, clip.Text(v.String(), 2*utf8.UTFMax*maxNameLength))
	}
	return labels
}

// Name returns GitHub's display name for the leg of a job called base.
func (c Combination) Name(base string) string {
	labels := leaves(nil, c.shown)
	if len(labels) == 0 {
		return base
	}
	name := []rune(base + " (" + strings.Join(labels, ", ") + ")")
	if len(name) > maxNameLength {
		return string(name[:maxNameLength-3]) + "..."
	}
	return string(name)
}
