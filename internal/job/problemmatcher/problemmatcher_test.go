package problemmatcher_test

import (
	"baton/internal/job/problemmatcher"
	"baton/internal/testenv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func parse(t *testing.T, entry string) []*problemmatcher.Matcher {
	t.Helper()
	matchers, err := problemmatcher.Parse(`{"problemMatcher":[` + entry + `]}`)
	if err != nil {
		t.Fatal(err)
	}
	return matchers
}

func scan(active []*problemmatcher.Matcher, text string) (found []problemmatcher.Match, dropped error) {
	var scanner problemmatcher.Scanner
	for line := range strings.SplitSeq(text, "\n") {
		match, err := scanner.Scan(active, line)
		if match != nil {
			found = append(found, *match)
		}
		if err != nil {
			dropped = err
		}
	}
	return found, dropped
}

func TestConsecutiveLinesWithALoop(t *testing.T) {
	active := parse(t, `{"owner":"lint","severity":"warning","pattern":[{"regexp":"^(\\S+)$","file":1},
		{"regexp":"^ +(\\d+) (?:(error) )?(\\p{L}+)$","line":1,"severity":2,"message":3,"loop":true}]}`)
	got, _ := scan(active, "a.js\n 1 error first\n 2 zwölf\nsomething else\n 3 orphan\nb.js\n 4 last")
	want := []problemmatcher.Match{
		{File: "a.js", Line: "1", Severity: "error", Message: "first"},
		{File: "a.js", Line: "2", Severity: "warning", Message: "zwölf"},
		{File: "b.js", Line: "4", Severity: "warning", Message: "last"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNewestComesFirstAndReplacesItsOwner(t *testing.T) {
	of := func(owner, pattern string) []*problemmatcher.Matcher {
		return parse(t, `{"owner":"`+owner+`","pattern":[{"regexp":"`+pattern+`","message":1}]}`)
	}
	active := problemmatcher.With(problemmatcher.With(of("a", "(x)"), of("b", "(y)")), of("A", "(z)"))
	got, _ := scan(active, "x\nyz\ny")
	if diff := cmp.Diff([]problemmatcher.Match{{Message: "z"}, {Message: "y"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestARunawayPatternIsDropped(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	active := parse(t, `{"owner":"slow","pattern":[{"regexp":"^((a|aa)+)+\\1$","message":1}]}`)
	found, dropped := scan(active, strings.Repeat(strings.Repeat("a", 200)+"!\n", 3)+"aa")
	if dropped == nil || len(found) > 0 {
		t.Errorf("found %v, dropped: %v", found, dropped)
	}
}

func TestInvalidMatchers(t *testing.T) {
	for entry, want := range map[string]string{
		`{"pattern":[]}`: "no owner",
		`{"owner":"o","pattern":[{"regexp":"(a)"}]}`:                         "no pattern sets 'message'",
		`{"owner":"o","pattern":[{"regexp":"(a)","message":2}]}`:             "has no group 2",
		`{"owner":"o","pattern":[{"regexp":"(a)","message":1,"loop":true}]}`: "may loop",
	} {
		_, err := problemmatcher.Parse(`{"problemMatcher":[` + entry + `]}`)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", entry, err)
		}
	}
}
