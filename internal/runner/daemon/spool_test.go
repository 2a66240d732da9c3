package daemon

import (
	"baton/internal/testenv"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestASpoolGivesBackEveryLineWheneverItsDiskFills(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	testenv.Property(t, func(rt *rapid.T) {
		s := newSpool(t.Context(), path)
		defer s.remove()
		var written, sent []byte
		send := func() (last bool) {
			lines, last, err := s.read(int64(len(sent)))
			if err != nil || len(lines) > 0 && !bytes.HasSuffix(lines, []byte("\n")) {
				rt.Fatalf("%d bytes: %v", len(lines), err)
			}
			sent = append(sent, lines...)
			s.acknowledge(int64(len(sent)))
			return last
		}
		for i := range rapid.IntRange(0, 12).Draw(rt, "events") {
			switch rapid.IntRange(0, 5).Draw(rt, "event") {
			case 0:
				_ = s.file.Close()
				s.file, _ = os.Open(path) // This file refuses writes, as a full disk does
			case 1, 2:
				send()
			default:
				length := rapid.SampledFrom([]int{0, 10, 10, 10, 700_000, 1_100_000}).Draw(rt, "length")
				line := []byte(strings.Repeat(string(rune('a'+i)), length) + "\n")
				_, _ = s.Write(line)
				written = append(written, line...)
			}
		}
		for !send() { //nolint:revive // sending is the work
		}
		if !bytes.Equal(written, sent) || len(s.overflow) > 0 {
			rt.Fatalf("wrote %d bytes, sent %d, and %d stay in memory", len(written), len(sent), len(s.overflow))
		}
	})
}
