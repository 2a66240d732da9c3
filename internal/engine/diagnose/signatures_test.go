package diagnose

import (
	"baton/internal/engine/result"
	"slices"
	"strings"
	"testing"
)

func TestEverySignatureKnowsItsTestLinesAndGivesAdvice(t *testing.T) {
	phrases := 0
	for _, s := range builtIn() {
		if s.Advice == "" || len(s.phrases) == 0 || !slices.Contains(result.Causes(), s.Cause) {
			t.Errorf("%s is incomplete", s.Name)
		}
		for _, p := range s.phrases {
			phrases++
			if !p.matches(strings.ToLower(p.example)) {
				t.Errorf("%q does not match %q", p.parts, p.example)
			} else if got := recognise(p.example); got.Cause != s.Cause {
				t.Errorf("%q is taken for %s, not %s", p.example, got.Name, s.Name)
			}
		}
	}
	// One arrow is in the table's heading.
	if want := strings.Count(table, " => ") - 1; phrases != want {
		t.Errorf("%d of %d lines were read", phrases, want)
	}
}
