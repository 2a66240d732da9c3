package trigger

import (
	"baton/internal/base/suggest"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// GitHub's limits on workflow_dispatch.
const (
	maxInputs          = 25
	maxInputCharacters = 65535
)

// Inputs checks given text against a trigger's declared inputs, and returns the
// typed inputs context. Defaults are evaluated in scope.
func Inputs(on *workflow.Event, given map[string]string, scope expr.Scope) (*expr.Object, error) {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if on.Input(name) == nil {
			declared := cmp.Or(strings.Join(on.InputNames(), ", "), "none")
			hint := cmp.Or(suggest.Hint(name, on.InputNames()), "it has: "+declared)
			return nil, fmt.Errorf("%s: %s has no input '%s'; %s", on.Pos, on.Name, name, hint)
		}
		size += utf8.RuneCountInString(given[name])
	}
	if size > maxInputCharacters {
		return nil, fmt.Errorf("%s: the inputs are longer than %d characters in all", on.Pos, maxInputCharacters)
	}

	values := expr.ObjectOf(given)
	inputs := expr.NewObject()
	for _, input := range on.Inputs {
		value, ok := values.Lookup(input.Name)
		if !ok {
			fallback, err := input.Default.Eval(scope)
			if err != nil {
				return nil, err
			}
			value = fallback.Value()
		}
		typed, err := convertInput(input, value.String())
		if err != nil {
			return nil, fmt.Errorf("%s: input '%s' %w", input.Pos, input.Name, err)
		}
		inputs.Set(input.Name, typed)
	}
	return inputs, nil
}

func convertInput(input workflow.Input, text string) (expr.Value, error) {
	switch {
	case text == "" && input.Type == "choice" && input.Options != nil && input.Default == nil && !input.Required:
		return expr.String(input.Options[0]), nil // GitHub's form selects the first option.
	case text == "" && input.Required && input.Default == nil:
		return expr.Value{}, fmt.Errorf("is required; give it a %s value", input.Type)
	case text == "":
		return input.Zero(), nil
	case input.Type == "boolean":
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return expr.Value{}, fmt.Errorf("takes true or false, not '%s'", text)
		}
		return expr.Bool(strings.EqualFold(text, "true")), nil
	case input.Type == "number":
		n, ok := expr.ParseNumber(text)
		if !ok {
			return expr.Value{}, fmt.Errorf("takes a number, not '%s'", text)
		}
		return expr.Number(n), nil
	case input.Type == "choice" && !slices.Contains(input.Options, text):
		return expr.Value{}, fmt.Errorf("takes one of %s, not '%s'", strings.Join(input.Options, ", "), text)
	}
	return expr.String(text), nil
}
