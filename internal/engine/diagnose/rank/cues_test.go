package rank

import (
	"strings"
	"testing"
)

func TestEachPhraseMatchesItsExample(t *testing.T) {
	var covered Cues
	for _, p := range phrases().all {
		covered |= p.cue
		tokens := appendTokens(nil, p.example)
		found := false
		for i := range tokens {
			found = found || (i == 0 || !p.atStart) && matches(p.parts, tokens[i:], p.atEnd)
		}
		if !found || !readCues(tokens).cues.Any(p.cue) {
			t.Errorf("%v does not match %q, which is %v", p.parts, p.example, tokens)
		}
	}
	if want := Cues(1<<len(cueNames) - 1); covered != want {
		t.Errorf("the table has the cues %b, not %b", covered, want)
	}
	// One arrow is in the table's heading.
	if rows := strings.Count(cueTable, " => ") - 1; len(phrases().all) != rows {
		t.Errorf("%d of %d rows were read", len(phrases().all), rows)
	}
}

func TestAWordWithinANameIsNoCue(t *testing.T) {
	for _, line := range []string{
		"src/error.c compiles", "http-errors@1.7.2", "test_failed_login",
		"-Werror", "https://example.com/error", "TestParseError",
	} {
		if cues := readCues(appendTokens(nil, line)).cues; cues != 0 {
			t.Errorf("%q has the cues %b", line, cues)
		}
	}
}
