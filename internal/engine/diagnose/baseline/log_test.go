package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"fmt"
	"io"
	"strings"
	"testing"
)

func sketchOf(text string) *Sketch {
	log := NewLog()
	_, _ = io.WriteString(log, text)
	return log.Sketch()
}

// expectSeen asks as the ranking of lines does. A line that starts with ! must not have been seen.
func expectSeen(t *testing.T, s *Sketch, lines ...string) {
	t.Helper()
	for _, line := range lines {
		text, unseen := strings.CutPrefix(line, "!")
		if saw := s.Saw(logline.ShapeOf(logline.Unwrap([]byte(text)))); saw == unseen {
			t.Errorf("Saw(%q) = %v", text, saw)
		}
	}
}

// word returns a different word for each number. It has no digit, so each word gives a line another shape.
func word(n int) string {
	return strings.Map(func(digit rune) rune { return 'g' + digit - '0' }, fmt.Sprint(n))
}

func distinctLines(prefix string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, prefix, word(i))
	}
	return text.String()
}

func prefixed(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(prefix + line)
	}
	return out.String()
}

const (
	gitHubTime = "2026-01-02T03:04:05.1234567Z "
	batonTime  = "2026-01-02T03:04:05.123456Z "
)

func TestALineIsKnownInEveryFormOfLog(t *testing.T) {
	const lines = "\x1b[31m[rank3]: ERROR: no cache after 12 s\x1b[0m\r\n##[warning]The disk is slow\n"
	for name, prefix := range map[string]string{
		"plain":  "",
		"GitHub": gitHubTime,
		"Baton":  batonTime + "2 ",
		"gh":     "test (3.12)\tRun tests\t" + gitHubTime,
	} {
		t.Run(name, func(t *testing.T) {
			s := sketchOf(prefixed(prefix, lines))
			expectSeen(t, s,
				"[rank0]: ERROR: no cache after 700 ms", "The disk is slow", "warning: The disk is slow",
				"!ERROR: no disk after 12 s")
		})
	}
	expectSeen(t, nil, "!anything")
}

func TestWhatAToleratedStepPrintedIsNotKept(t *testing.T) {
	const gitHub = `##[group]Run ./build
if broken; then cat <<END
error: only in the script
##[endgroup]
##[error]main.go:3: matched by a problem matcher
built
##[group]Run ./probe
##[endgroup]
error: the probe failed
##[error]Process completed with exit code 7.
said afterwards
##[group]Run acme/upload@v1
##[endgroup]
uploading
##[error]No files were found

Post job cleanup.
cleaned
`
	expectSeen(t, sketchOf(prefixed(gitHubTime, gitHub)),
		"built", "main.go:3: matched by a problem matcher", "cleaned",
		"!error: only in the script", "!error: the probe failed", "!said afterwards", "!uploading", "!No files were found")

	const mixed = `1 ##[step]Serve
2 ##[step]Probe
2 error: the probe failed
1 error: a client left
2 ##[error]Process completed with exit code 7.
1 stopped
`
	expectSeen(t, sketchOf(prefixed(batonTime, mixed)), "error: a client left", "stopped", "!error: the probe failed")

	named := prefixed("a\tProbe\t"+gitHubTime, "refused\nError: Process completed with exit code 1.\n") +
		prefixed("a\tBuild\t"+gitHubTime, "built\n")
	expectSeen(t, sketchOf(named), "built", "!refused")
}

func TestAFullSketchKeepsAlarmsAndTheEndOfEachStep(t *testing.T) {
	const many = 8 * maxShapes
	text := "##[step]one\nException ignored in the first line\n" + distinctLines("compiled", many) +
		"##[step]two\n" + distinctLines("tested", many) +
		"##[step]three\n" + distinctLines("warning: unused", many) + "the end\n" +
		"##[step]four\n" + distinctLines("packed", many)
	s := sketchOf(text)
	expectSeen(t, s, "Exception ignored in the first line", "the end", "!compiled "+word(0), "!warning: unused "+word(0))
	for _, prefix := range []string{"compiled ", "tested ", "warning: unused ", "packed "} {
		expectSeen(t, s, prefix+word(many-1), prefix+word(many-2000))
	}
	if len(s.shapes) != maxShapes {
		t.Errorf("it has %d shapes", len(s.shapes))
	}
}

func TestALineThatRecursToTheEndStays(t *testing.T) {
	s := sketchOf("heartbeat\n" + distinctLines("compiled", 2*maxShapes) + "heartbeat\n")
	expectSeen(t, s, "heartbeat", "!compiled "+word(0))
}
