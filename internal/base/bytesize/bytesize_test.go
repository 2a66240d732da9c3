package bytesize_test

import (
	"baton/internal/base/bytesize"
	"testing"
)

func TestSet(t *testing.T) {
	for text, want := range map[string]bytesize.Size{
		"0":       0,
		"100b":    100,
		"1k":      1 << 10,
		"512MB":   512 << 20,
		"1.5 GiB": 3 << 29,
		"2Ti":     2 << 40,
	} {
		var got bytesize.Size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("Set(%q) gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "-1", "1P", "1MK", "NaN", "Inf", "9999999T"} {
		var got bytesize.Size
		if err := got.Set(text); err == nil {
			t.Errorf("Set(%q) gives %d, want an error", text, got)
		}
	}
}

func TestFormat(t *testing.T) {
	for size, want := range map[int64]string{1023: "1023 B", 1024: "1 KiB", 3 << 29: "1.5 GiB", 1 << 51: "2048 TiB"} {
		if got := bytesize.Format(size); got != want {
			t.Errorf("Format(%d) = %q, want %q", size, got, want)
		}
	}
}
