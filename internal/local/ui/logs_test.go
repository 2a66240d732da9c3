package ui

import (
	"baton/internal/engine/report"
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestALongLogIsReadFromNearTheLineWithTheRightNumbers(t *testing.T) {
	const lineLength, lines = 100, 4 * markSpacing / 100
	var text []byte
	for n := 1; n <= lines; n++ {
		text = fmt.Appendf(text, "%0*d\n", lineLength-1, n)
	}
	try := report.Try{Log: filepath.Join(t.TempDir(), "log")}
	if err := os.WriteFile(try.Log, text, 0o600); err != nil {
		t.Fatal(err)
	}

	var m machine
	firstReadFor := func(line int64) int64 {
		start := int64(math.MaxInt64)
		err := m.ReadLog(try, line, func(first int64, block []byte) error {
			start = min(start, first)
			if !bytes.HasPrefix(block, fmt.Appendf(nil, "%0*d\n", lineLength-1, first)) {
				return fmt.Errorf("line %d is %q", first, block[:lineLength])
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return start
	}

	firstReadFor(lines)
	const near = 2 * markSpacing / lineLength
	for _, line := range []int64{math.MaxInt64, lines / 2, 1} {
		wanted := min(line, lines)
		if start := firstReadFor(line); start > wanted || start < wanted-near {
			t.Errorf("for line %d, it read from %d", line, start)
		}
	}
}
