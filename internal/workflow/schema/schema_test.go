package schema_test

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// conform reads a document whose schema has a few keys of each kind. Its expressions may read the context `vars`.
func conform(text string) (*schema.Node, error) {
	raw, err := schema.ReadYAML("f.yml", text, schema.DefaultLimits())
	if err != nil {
		return nil, err
	}
	root, problems := schema.Conform(raw, schema.Struct(schema.Fields{
		"name":  schema.String(),
		"count": schema.Number(),
		"list":  schema.ListOf(schema.String()),
		"any":   schema.Any(),
		"if":    {String: true, Condition: true},
	}).With(schema.Contexts("vars", expr.Signature{Name: "always"})))
	return root, problems.Err()
}

func mustConform(t *testing.T, text string) *schema.Node {
	t.Helper()
	root, err := conform(text)
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestValuesAfterEvaluation(t *testing.T) {
	vars := expr.NewObject().SetString("word", "${{ x }}").Set("pair", expr.Array(expr.String("b"), expr.String("c")))
	scope := expr.Contexts{Object: expr.NewObject().Set("vars", vars.Value())}
	for text, want := range map[string]string{
		"any: [010, 1_000, 0x10, yes, ~, '1', !!str 2]": `{"any":[10,"1_000",16,"yes",null,"1","2"]}`,
		"name: 1.50":                          `{"name":"1.5"}`,
		"any: [a]# no space before a comment": `{"any":["a"]}`,
		"name: it's {${{ vars.word }}}":       `{"name":"it's {${{ x }}}"}`,
		"list: [a, '${{ vars.pair }}']":       `{"list":["a","b","c"]}`,
	} {
		evaluated, err := mustConform(t, text).Eval(scope)
		if err != nil {
			t.Fatal(err)
		}
		got, err := evaluated.Value().MarshalJSON()
		if err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestMistakesHaveAPositionAndAWayOut(t *testing.T) {
	for text, want := range map[string]string{
		"nmae: a":               "f.yml:1:1: Unexpected value 'nmae'; did you mean 'name'",
		"count: many":           "f.yml:1:8: Unexpected value 'many'; expected a number",
		"name: [a]":             "f.yml:1:7: A sequence was not expected; expected text",
		"name: a\nNAME: b":      "f.yml:2:1: 'NAME' is already defined",
		"name: ${{ vars.a":      "f.yml:1:7: The expression is not closed",
		"name: ${{ env.a }}":    "the contexts available here are vars",
		"any:\n\ta: b":          "indented with a tab; indent with spaces",
		"name: a\x01":           "f.yml:1:8: Invalid YAML",
		"name: a\n---\nname: b": "f.yml:2:1: Expected one YAML document",
	} {
		if _, err := conform(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAnAliasBombIsRefusedWithoutBeingExpanded(t *testing.T) {
	text := "any:\n- &a0 [x, x]\n"
	for i := range 40 {
		text += fmt.Sprintf("- &a%d [*a%d, *a%d]\n", i+1, i, i)
	}
	if _, err := conform(text); err == nil || !strings.Contains(err.Error(), "Maximum object size exceeded") {
		t.Errorf("got %v", err)
	}
}

func TestTheResultOfAnExpressionIsCheckedToo(t *testing.T) {
	count := mustConform(t, "count: ${{ vars }}").Get("count")
	_, err := count.Eval(expr.Contexts{Object: expr.NewObject().SetString("vars", "many")})
	if err == nil || !strings.HasPrefix(err.Error(), "f.yml:1:8: Unexpected value 'many'") {
		t.Errorf("text for a number gives %v", err)
	}
	_, err = count.Eval(expr.Contexts{Object: expr.NewObject().Set("vars", expr.Array(expr.Unknown()))})
	if !errors.Is(err, expr.ErrUnknown) {
		t.Errorf("an unknown value gives %v", err)
	}
}

func TestAConditionImpliesSuccessUnlessItChecksAStatus(t *testing.T) {
	for text, want := range map[string]string{
		"if: vars.a":             "success() && (vars.a)",
		"if: always() && vars.a": "always() && vars.a",
		"if: ''":                 "success()",
	} {
		if got := mustConform(t, text).Get("if").Expr.String(); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestOutlineGivesBackTheTextAroundExpressions(t *testing.T) {
	name := mustConform(t, "name: it's {${{ vars.a }}} or ${{ '}}' }}").Get("name")
	if got := name.Outline("X"); got != "it's {X} or X" {
		t.Errorf("got %q", got)
	}
}
