package logs_test

import (
	"baton/internal/base/logs"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestALogPastItsLimitKeepsItsStartAndItsEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	log, err := logs.Create(path, 1000)
	if err != nil {
		t.Fatal(err)
	}
	for i := range 100_000 {
		log.Append(12, fmt.Appendf(nil, "line %d\n", i))
	}
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var reader logs.Reader
	var text strings.Builder
	size, err := reader.Follow(file, 0, func(block []byte) error {
		for line := range bytes.Lines(block) {
			text.Write(logs.Text(line))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}

	got := text.String()
	if size > 200_000 || !strings.HasPrefix(got, "line 0\n") || !strings.Contains(got, "size limit") {
		t.Errorf("the log has %d bytes: %.100q", size, got)
	}
	if last := logs.LastLine(path); last != "line 99999" {
		t.Errorf("the last line is %q", last)
	}
}

func TestPlainLeavesNothingThatATerminalObeys(t *testing.T) {
	got := logs.Plain("\x1b[1;31mred\x1b[0m\t\x1b]52;c;Zm9v\x07é\x08\u009b\n\x1b]0;never closed\nnext\n")
	if want := "red\té\n\nnext\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestIsPlainAgreesWithPlainOnEveryByte(t *testing.T) {
	for c := range 256 {
		for at := range 20 {
			text := []byte("a line\tof\ntext, longer")
			text[at] = byte(c)
			want := logs.Plain(string(text)) == string(text)
			if got := logs.IsPlain(text); got != want {
				t.Fatalf("IsPlain(%q) = %t", text, got)
			}
		}
	}
}
