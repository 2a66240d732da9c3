package logline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachWrapperComesOffItsExample(t *testing.T) {
	for _, w := range wrappers {
		if formLength(w.form, []byte(w.example)) == 0 || w.reason == "" {
			t.Errorf("%q does not fit %q, or has no reason", w.form, w.example)
		}
		if got := string(Unwrap([]byte(w.example))); got != "text" {
			t.Errorf("%q became %q", w.example, got)
		}
	}
}

func TestWrappersNestAndLeaveTheIndentation(t *testing.T) {
	for line, want := range map[string]string{
		"#12 4.1 [rank3]:   File \"a.py\"":            "  File \"a.py\"",
		"[gw3] [ 40%] FAILED a.py::x":                 "FAILED a.py::x",
		"[task 2025-07-01T05:06:30+00:00] [train] no": "no",
		"[default0]:[rank0]: KeyError: 3":             "KeyError: 3",
		"Nov 07 16:05:57":                             "",
		"13:33:50  [gw2] FAILED a.py::x":              "FAILED a.py::x",
		"[rank0]:":                                    "",
	} {
		if got := string(Unwrap([]byte(line))); got != want {
			t.Errorf("%q became %q, not %q", line, got, want)
		}
	}
}

func TestWhatALineSaysItselfIsNoWrapper(t *testing.T) {
	for _, line := range []string{
		"[ERROR] no", "[  FAILED  ] A.B", "[==========] 2 tests", "[Errno 28] No space",
		"[56] Failure when receiving data", "[end of output]",
		"12 | let x = 1;", "a.c:1:2: error: no", "1) a test", "3 failed", "#3 0x45 in main", "  12:5  error  no",
	} {
		if got := string(Unwrap([]byte(line))); got != line {
			t.Errorf("%q became %q", line, got)
		}
	}
}

func TestLevels(t *testing.T) {
	for _, h := range headers {
		if level, body := CutLevel([]byte(h.example)); level != Error || string(body) != "text" || h.reason == "" {
			t.Errorf("%q gives %d and %q", h.example, level, body)
		}
	}
	for line, want := range map[string]Level{
		"npm ERR! no":         Error,
		"npm warn old":        Warning,
		"error: no":           Error,
		"error[E0425]: no":    Error,
		"W: no":               Warning,
		"INFO no":             Info,
		"fatal: no":           Fatal,
		"Error while reading": Unlabelled,
		"errors: 0":           Unlabelled,
		"I am here":           Unlabelled,
		"npm test":            Unlabelled,
	} {
		if got, _ := CutLevel([]byte(line)); got != want {
			t.Errorf("%q has the level %d, not %d", line, got, want)
		}
	}
}

func TestAShapeIgnoresTimesIdsAndCounters(t *testing.T) {
	same := func(a, b string) bool { return ShapeOf([]byte(a)) == ShapeOf([]byte(b)) }
	for a, b := range map[string]string{
		"took 0.31s for 12 items":               "took 14.2s  for 3 items",
		"container 3f2a9c started at 10:00:03":  "container 77be01 started at 09:59:41",
		"id 1b4e28ba-2fa1-11d2-883f-0016d3cca4": "id 6fa459ea-ee8a-3ca4-894e-db77e16035",
		"wrote /tmp/pip-abcdef/x (900 kB)":      "wrote /tmp/pip-zyxwvu/x (1.1 MB)",
		"=== slow tests ===":                    "====== slow tests ======",
	} {
		if !same(a, b) {
			t.Errorf("%q and %q differ", a, b)
		}
	}
	for a, b := range map[string]string{
		"Failures: 0, Errors: 0": "Failures: 2, Errors: 0",
		"test_a PASSED":          "test_a FAILED",
		"no such file: a":        "no such file: b",
	} {
		if same(a, b) {
			t.Errorf("%q and %q are the same", a, b)
		}
	}
}

func TestLinesAreTheSameHoweverTheyAreWritten(t *testing.T) {
	const text = "\x1b[31mred\x1b(B\x1b[m\r\r\n10%\r20%\n\nlast\u00a0line"
	want := []string{"1 red", "2 10%", "2 20%", "3 ", "4 last line"}
	for size := 1; size <= len(text); size++ {
		var got []string
		splitter := NewSplitter(func(line []byte, number int64) { got = append(got, fmt.Sprintf("%d %s", number, line)) })
		for start := 0; start < len(text); start += size {
			_, _ = splitter.Write([]byte(text[start:min(start+size, len(text))]))
		}
		splitter.Flush()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("in pieces of %d:\n%s", size, diff)
		}
	}
}

func TestALongLineKeepsItsStartAndItsEnd(t *testing.T) {
	var got string
	splitter := NewSplitter(func(line []byte, _ int64) { got = string(line) })
	_, _ = splitter.Write([]byte("start" + strings.Repeat("x", 1<<20) + "end\n"))
	if len(got) != 2*MaxLength || !strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end") {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestNothingIsLostBetweenTheStatesOfALongProgressBar(t *testing.T) {
	found := false
	splitter := NewSplitter(func(line []byte, number int64) { found = found || string(line) == "error: no" && number == 1 })
	bar := strings.Repeat("42%\r", 10_000)
	_, _ = splitter.Write([]byte(bar + "error: no\r" + bar + "\n"))
	if !found {
		t.Error("the error was dropped")
	}
}
