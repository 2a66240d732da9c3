package expr_test

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func encode(t *testing.T, v expr.Value) string {
	t.Helper()
	data, err := v.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parse(t *testing.T, source string) *expr.Expr {
	t.Helper()
	parsed, err := expr.Parse(source, expr.Vocabulary{Contexts: []string{"a", "b"}})
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestNumbersPrintWithFifteenDigits(t *testing.T) {
	for n, want := range map[float64]string{
		3.10:                "3.1",
		100000:              "100000",
		1e15:                "1E+15",
		999999999999999:     "999999999999999",
		0.0001:              "0.0001",
		0.00001:             "1E-05",
		1345678912345678912: "1.34567891234568E+18",
	} {
		if got := expr.Number(n).String(); got != want {
			t.Errorf("%v prints as %s, want %s", n, got, want)
		}
	}
}

func TestUnknownDecidesOnlyWhatDependsOnIt(t *testing.T) {
	a := expr.NewObject().Set("later", expr.Unknown()).SetString("now", "x")
	scope := expr.Contexts{Object: expr.NewObject().Set("a", a.Value())}
	for source, want := range map[string]string{
		"a.now == 'x'":              "true",
		"a.later == 'x'":            "unknown",
		"a.later && a.now == 'y'":   "false",
		"a.later || a.now":          "true",
		"!(a.later && false)":       "true",
		"a.later && fromJSON('')":   "unknown",
		"contains(a.*, 'x')":        "unknown",
		"toJSON(a)":                 "unknown",
		"case(true, true, a.later)": "true",
	} {
		truth, err := parse(t, source).Test(scope, expr.DefaultMemory)
		got := fmt.Sprint(truth)
		if errors.Is(err, expr.ErrUnknown) {
			got = "unknown"
		} else if err != nil {
			t.Fatal(err)
		}
		if got != want {
			t.Errorf("%s is %s, want %s", source, got, want)
		}
	}
}

func TestReferences(t *testing.T) {
	got := parse(t, "A.x['y'].*.z == format('{0}', b[a.key].last)").References()
	want := [][]string{{"a", "x", "y", "*", "z"}, {"a", "key"}, {"b", "*", "last"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestLargeObjectsIgnoreCaseLikeSmallOnes(t *testing.T) {
	object := expr.NewObject()
	exact := expr.NewCaseSensitiveObject()
	for i := range 40 {
		object.Set(fmt.Sprint("Key", i), expr.Number(float64(i)))
		exact.Set(fmt.Sprint("Key", i), expr.Number(float64(i)))
		for j := range i + 1 {
			if got := object.Clone().Get(fmt.Sprint("kEY", j)); got.Kind() != expr.KindNumber || got.Number() != float64(j) {
				t.Fatalf("with %d keys, key %d is %v", i+1, j, got)
			}
		}
		if _, found := exact.Lookup("key0"); found {
			t.Fatalf("with %d keys, the case-sensitive object ignores case", i+1)
		}
	}
}

func TestStoredValuesKeepEveryDigit(t *testing.T) {
	for _, n := range []float64{0.1 + 0.2, 1345678912345678912, 1e300, math.Inf(-1)} {
		got, err := expr.ParseJSON(encode(t, expr.Number(n)))
		if err != nil || got.Number() != n {
			t.Errorf("%v came back as %v, %v", n, got.Number(), err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"a.b[0].* == 'it''s'",
		"format('{0}{{', toJSON(a))",
		"!(1 < .5) || case(true, 0xff, null)",
		"fromJSON('[{}]')[0]",
	} {
		f.Add(seed)
	}
	scope := expr.Contexts{Object: expr.NewObject().Set("a", expr.Array(expr.String("x")))}
	f.Fuzz(func(t *testing.T, source string) {
		parsed, err := expr.Parse(source, expr.Vocabulary{Contexts: []string{"a"}})
		if err != nil {
			return
		}
		v, evalErr := parsed.Eval(scope, expr.DefaultMemory)
		truth, testErr := parsed.Test(scope, expr.DefaultMemory)
		if (evalErr == nil) != (testErr == nil) || evalErr == nil && truth != v.Truthy() {
			t.Errorf("Eval gives %v, %v but Test gives %v, %v", v, evalErr, truth, testErr)
		}
	})
}
