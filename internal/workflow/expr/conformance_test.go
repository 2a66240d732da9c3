package expr_test

import (
	"baton/internal/testenv"
	"baton/internal/workflow/expr"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type conformanceCase struct {
	Expr     string
	Contexts *expr.Object
	Result   *struct {
		Kind  string
		Value expr.Value
	}
	Err *struct{ Kind, Value string }
}

func TestConformance(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testenv.Shared(t, "conformance", "expressions"), "*.json"))
	if err != nil {
		t.Fatal(err)
	}
	count := 0
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var groups map[string][]conformanceCase
		if err := json.Unmarshal(data, &groups); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		for _, cases := range groups {
			for _, c := range cases {
				count++
				c.judge(t)
			}
		}
	}
	if count != 827 {
		t.Errorf("judged %d cases, want 827", count)
	}
}

func (c conformanceCase) judge(t *testing.T) {
	t.Helper()
	var got expr.Value
	parsed, err := expr.Parse(c.Expr, expr.Vocabulary{Contexts: c.Contexts.Keys()})
	if err == nil {
		got, err = parsed.Eval(expr.Contexts{Object: c.Contexts}, expr.DefaultMemory)
	}
	switch {
	case c.Err != nil:
		rightTime := (parsed != nil) == (c.Err.Kind == "evaluation")
		if err == nil || !rightTime || !strings.Contains(err.Error(), c.Err.Value) {
			t.Errorf("%s: got error %v, want %s error %q", c.Expr, err, c.Err.Kind, c.Err.Value)
		}
	case err != nil:
		t.Errorf("%s: %v", c.Expr, err)
	case got.Kind().String() != c.Result.Kind || encode(t, got) != encode(t, c.Result.Value):
		t.Errorf("%s = %s %s, want %s %s", c.Expr, got.Kind(), encode(t, got), c.Result.Kind, encode(t, c.Result.Value))
	}
}
