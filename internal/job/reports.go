package job

import (
	"baton/internal/base/textfile"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"bufio"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// Bounds on the search for test reports, which holds up the steps after a failed one.
const (
	reportSearch = 3 * time.Second
	maxReport    = 64 << 20
	maxReported  = 10_000
)

// examine reads what a step that has failed the job wrote to its log and its test reports. It must be called before a later step can remove those.
func (s *stage) examine() {
	if s.fault.Cause != result.CauseCode || s.fault.ExitCode == nil {
		return
	}
	reported := s.reportedFailures(s.record.Started)
	examined := *s.fault
	diagnose.Examine(&examined, s.record.Number, s.replay, reported, s.hideText, s.spec.Signatures, s.comparison.lastPass())
	s.explainMissingToken(&examined)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Fault = &examined
}

// reportedFailures reads the JUnit files in the workspace that were written since a moment, the shallowest first.
func (r *runner) reportedFailures(since time.Time) (failed []result.Problem) {
	files := r.sandbox.FS(r.layout.Workspace)
	deadline := time.Now().Add(reportSearch)
	since = since.Add(-20 * time.Millisecond) // files get their times from a coarser clock
	for folders := []string{"."}; len(folders) > 0 && time.Now().Before(deadline) && len(failed) < maxReported; folders = folders[1:] {
		entries, _ := fs.ReadDir(files, folders[0]) // what cannot be read holds no report for us
		for _, entry := range entries {
			name := path.Join(folders[0], entry.Name())
			switch {
			case slices.Contains([]string{".git", "node_modules", "site-packages", "__pycache__"}, entry.Name()):
			case entry.IsDir(), name == "bazel-testlogs":
				folders = append(folders, name)
			case entry.Type().IsRegular() && strings.HasSuffix(name, ".xml") && time.Now().Before(deadline):
				if info, err := entry.Info(); err == nil && info.ModTime().After(since) {
					failed = append(failed, readReport(files, name)...)
				}
			}
		}
	}
	return failed
}

func readReport(files fs.FS, name string) []result.Problem {
	file, err := files.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	text := bufio.NewReader(textfile.Decode(io.LimitReader(file, maxReport)))
	if head, _ := text.Peek(2048); !diagnose.IsJUnit(string(head)) {
		return nil
	}
	failed, _ := diagnose.ReadJUnit(text) // half a report is better than none
	return failed
}
