package job

import (
	"baton/internal/base/textfile"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"bufio"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
)

// Bounds on the search for test reports, which holds up the steps after a failed one.
const (
	reportSearchTime = 3 * time.Second
	maxReportSize    = 64 << 20
	maxReportedTests = 10_000
)

const (
	// fileClockSlack allows for files getting their times from a coarser clock than Baton's.
	fileClockSlack = 20 * time.Millisecond
	// reportHeadSize is how much of a file is read to tell whether it is a JUnit report.
	reportHeadSize = 2048
)

// examiner finds out why a step has failed the job, from the step's log and its test reports.
type examiner struct {
	facts  *jobFacts
	space  *workspace
	log    *jobLog
	report *reporter
}

// examine replaces the job's fault, which is the stage's, with one that says more.
// It must be called before a later step can remove the test reports.
func (e *examiner) examine(s *stage) {
	if s.fault.Cause != result.CauseCode || s.fault.ExitCode == nil {
		return
	}
	step := s.record.step
	examined := *s.fault
	diagnose.Examine(&examined, diagnose.FailedStep{
		Number:     step.Number,
		WriteLog:   s.record.replay,
		Reported:   reportedFailures(e.space.box.FS(e.space.layout.Workspace), step.Started),
		Mask:       e.log.secrets.hideText,
		Signatures: e.facts.spec.Signatures,
		LastPass:   e.log.comparison.lastPass(),
	})
	explainMissingToken(&examined, e.facts, s.task)
	e.report.update(func(job *result.Job) { job.Fault = &examined })
}

// reportedFailures reads the JUnit files that were written since a moment, the shallowest first.
func reportedFailures(files fs.FS, since time.Time) []result.Problem {
	deadline := time.Now().Add(reportSearchTime)
	since = since.Add(-fileClockSlack)

	var failed []result.Problem
	folders := []string{"."}
	for len(folders) > 0 && time.Now().Before(deadline) && len(failed) < maxReportedTests {
		folder := folders[0]
		folders = folders[1:]
		entries, _ := fs.ReadDir(files, folder) // A folder that cannot be read holds no report for us.
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			switch {
			case holdsNoReports(entry.Name()):
			case entry.IsDir(), name == "bazel-testlogs": // Bazel's folder is a symbolic link.
				folders = append(folders, name)
			case time.Now().Before(deadline) && isNewXML(entry, since):
				failed = append(failed, readReport(files, name)...)
			}
		}
	}
	return failed
}

func holdsNoReports(folder string) bool {
	switch folder {
	case ".git", "node_modules", "site-packages", "__pycache__":
		return true
	}
	return false
}

func isNewXML(entry fs.DirEntry, since time.Time) bool {
	if !entry.Type().IsRegular() || !strings.HasSuffix(entry.Name(), ".xml") {
		return false
	}
	info, err := entry.Info()
	return err == nil && info.ModTime().After(since)
}

// readReport returns the failed tests in a file, or nil if it is no JUnit report.
func readReport(files fs.FS, name string) []result.Problem {
	file, err := files.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	text := bufio.NewReader(textfile.Decode(io.LimitReader(file, maxReportSize)))
	if head, _ := text.Peek(reportHeadSize); !diagnose.IsJUnit(string(head)) {
		return nil
	}
	failed, _ := diagnose.ReadJUnit(text) // Half a report is better than none.
	return failed
}
