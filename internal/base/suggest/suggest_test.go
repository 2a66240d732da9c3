package suggest

import "testing"

func TestClosest(t *testing.T) {
	keys := []string{"runs-on", "run", "steps", "needs", "timeout-minutes", "if"}
	for typed, want := range map[string]string{
		"runs_on":   "runs-on",
		"runn":      "run",
		"setps":     "steps",
		"Needs":     "needs",
		"timeout":   "timeout-minutes",
		"id":        "",
		"container": "",
		"":          "",
		"run":       "",
	} {
		if got := Closest(typed, keys); got != want {
			t.Errorf("Closest(%q) = %q, want %q", typed, got, want)
		}
	}
}
