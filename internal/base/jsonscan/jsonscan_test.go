package jsonscan_test

import (
	"baton/internal/base/jsonscan"
	"testing"
)

func TestValuesAreCountedAtEveryDepthButNotInStrings(t *testing.T) {
	for text, want := range map[string]int{`7`: 1, `[1,[2,3]]`: 5, `{"a":"[{,\",","b\\":1}`: 3} {
		if got := jsonscan.Values([]byte(text)); got != want {
			t.Errorf("%s has %d values, want %d", text, got, want)
		}
	}
}

func TestOnlyTheArraysOfOneKeyAreEmptied(t *testing.T) {
	const text = `{"a": ["]",[1]],"b":[2],"c":{"a":[3]},"d":"\"a\":[4]","e":{"a":5}}`
	const want = `{"a":[],"b":[2],"c":{"a":[]},"d":"\"a\":[4]","e":{"a":5}}`
	if got := string(jsonscan.EmptyArrays([]byte(text), "a")); got != want {
		t.Errorf("got %s", got)
	}
}
