package shellwords_test

import (
	"baton/internal/base/shellwords"
	"slices"
	"testing"
)

func TestSplitAndJoin(t *testing.T) {
	for line, want := range map[string][]string{
		"":                  nil,
		" a\tb\n":           {"a", "b"},
		`a"b c"d ""`:        {"ab cd", ""},
		`'a b'`:             {"'a", "b'"},
		`"say \"hi\""`:      {`say "hi"`},
		`C:\tools\sh $HOME`: {`C:\tools\sh`, "$HOME"},
	} {
		for _, spelling := range []string{line, shellwords.Join(want)} {
			if got, err := shellwords.Split(spelling); err != nil || !slices.Equal(got, want) {
				t.Errorf("Split(%q) = %q, %v; want %q", spelling, got, err, want)
			}
		}
	}
	if _, err := shellwords.Split(`a "b`); err == nil {
		t.Error("an open quote is accepted")
	}
}
