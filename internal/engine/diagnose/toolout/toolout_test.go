package toolout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func read(log string) (names []string, count int) {
	var tests Tests
	for i, line := range strings.Split(log, "\n") {
		tests.Read([]byte(line), int64(i+1))
	}
	failed, count := tests.Failed()
	for _, test := range failed {
		names = append(names, strings.TrimSpace(test.Problem.Name+" "+test.Problem.Detail()))
	}
	return names, count
}

func TestEachVerdictNamesATestInItsExample(t *testing.T) {
	for _, v := range verdicts {
		found, ok := v.form.match(v.form.example)
		if names, count := read(v.form.example); !ok || found.name == "" || count != 1 || v.form.reason == "" {
			t.Errorf("%q gives %q", v.form.example, names)
		}
	}
}

func TestEachDiagnosticAndFrameReadsItsExample(t *testing.T) {
	for _, d := range diagnostics {
		want, ok := d.form.match(d.form.example)
		got, _ := ReadDiagnostic(d.form.example, d.needsLabel)
		isSame := got.Problem.Location == want.place && got.Problem.Message == want.message
		if !ok || !isSame || got.Problem.Detail() == "" || d.form.reason == "" {
			t.Errorf("%q gives %+v", d.form.example, got)
		}
	}
	for _, f := range frames {
		if _, ok := f.match(f.example); !ok || !strings.Contains(Place(f.example), ":") || f.reason == "" {
			t.Errorf("%q gives %q", f.example, Place(f.example))
		}
	}
}

func TestAFrameOfALibraryIsNoPlace(t *testing.T) {
	for _, line := range []string{
		`File "/usr/lib/python3/site-packages/torch/a.py", line 3`,
		"at org.junit.Assert.fail(Assert.java:89)",
		"at run (node:internal/main:1:2)",
	} {
		if got := Place(line); got != "" {
			t.Errorf("%q gives %q", line, got)
		}
	}
}

func TestPartsThatAToolGivesApartAreJoined(t *testing.T) {
	if got := Place(`File "train.py", line 12, in main`); got != "train.py:12" {
		t.Errorf("the place is %q", got)
	}
	// Since Python 3.11, the name in parentheses ends with the method.
	for _, line := range []string{"FAIL: test_x (tests.a.T)", "FAIL: test_x (tests.a.T.test_x)"} {
		if got, _ := read(line); !cmp.Equal(got, []string{"tests.a.T.test_x"}) {
			t.Errorf("%q gives %q", line, got)
		}
	}
}

func TestSectionsGiveATestItsReason(t *testing.T) {
	for log, want := range map[string][]string{
		"[ RUN      ] Sum.Adds\na.cc:7: Failure\nValue of: sum\n  Actual: 3\n[  FAILED  ] Sum.Adds (0 ms)": {
			"Sum.Adds a.cc:7: Value of: sum",
		},
		"thread 'adds' panicked at 'no sum', src/a.rs:2:5\ntest adds ... FAILED": {
			"adds src/a.rs:2: no sum",
		},
		"___ test_a ___\nE   OSError: full\nE   AssertionError: Not equal\nFAILED a.py::test_a": {
			"a.py::test_a AssertionError: Not equal",
		},
		"FAIL: //a:test (see x.log)\n[  FAILED  ] Sum.Adds":                  {"Sum.Adds", "//a:test"},
		"FAIL: //a:test (see x.log)\n//a:test   FLAKY, failed in 1 out of 2": nil,
		"  ● Console": nil,
	} {
		if got, _ := read(log); !cmp.Equal(got, want) {
			t.Errorf("%q gives %q, not %q", log, got, want)
		}
	}
}

func TestTestsBeyondTheLimitAreCounted(t *testing.T) {
	var log strings.Builder
	for _, form := range []string{"a.py::test_%d FAILED\n", "FAILED a.py::test_%d\n"} {
		for i := range 70 {
			fmt.Fprintf(&log, form, i)
		}
	}
	if names, count := read(log.String() + "=== 70 failed in 1.0s ==="); len(names) != MaxTests || count != 70 {
		t.Errorf("%d of %d tests", len(names), count)
	}
}
