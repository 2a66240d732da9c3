package pattern_test

import (
	"baton/internal/base/pattern"
	"testing"
)

func TestATableMatchesWhatAnyRowMatches(t *testing.T) {
	table := pattern.Table{{Pattern: pattern.Lazy(`^a`)}, {Pattern: pattern.Lazy(`z$`)}}
	for text, want := range map[string]bool{"ab": true, "yz": true, "za": false} {
		if got := table.Matches(text); got != want {
			t.Errorf("Matches(%q) is %t", text, got)
		}
	}
}

func TestCheckWantsAReasonAndAMatchingExample(t *testing.T) {
	digits := pattern.Lazy(`\d+`)
	good := pattern.Row{Pattern: digits, Reason: "It is a number.", Example: "12"}
	if err := (pattern.Table{good}).Check(); err != nil {
		t.Error(err)
	}
	for _, bad := range []pattern.Row{
		{Pattern: digits, Example: "12"},
		{Pattern: digits, Reason: "It is a number.", Example: "twelve"},
	} {
		if err := (pattern.Table{good, bad}).Check(); err == nil {
			t.Errorf("a row with the reason %q and the example %q passes", bad.Reason, bad.Example)
		}
	}
}
