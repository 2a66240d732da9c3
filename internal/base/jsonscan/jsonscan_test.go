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

func TestOnlyTheArraysOfOneKeyAreCut(t *testing.T) {
	const text = `{"a": ["],",{"x":[1,2],"y":3},4],"b":[2,3],"c":{"a":[3]},"d":"\"a\":[4]","e":{"a":5},"f":{"a":[]}}`
	for items, want := range map[int]string{
		0: `{"a":[],"b":[2,3],"c":{"a":[]},"d":"\"a\":[4]","e":{"a":5},"f":{"a":[]}}`,
		2: `{"a":["],",{"x":[1,2],"y":3}],"b":[2,3],"c":{"a":[3]},"d":"\"a\":[4]","e":{"a":5},"f":{"a":[]}}`,
	} {
		if got := string(jsonscan.CutArrays([]byte(text), "a", items)); got != want {
			t.Errorf("cut to %d items, it is %s", items, got)
		}
	}
}
