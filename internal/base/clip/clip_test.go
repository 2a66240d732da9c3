package clip_test

import (
	"baton/internal/base/clip"
	"testing"
)

func TestTextIsCutBetweenCharacters(t *testing.T) {
	wants := map[string]string{"short": "short", "12345678": "12345678", "123456789": "12345...", "ééééé": "éé..."}
	for text, want := range wants {
		if got := clip.Text(text, 8); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
