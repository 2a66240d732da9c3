// Package explain reads what users have of a run that went wrong, for package diagnose.
package explain

import (
	"archive/zip"
	"baton/internal/diagnose"
	"baton/internal/report"
	"baton/internal/textfile"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// MaxInput bounds a text, and all that an archive unpacks to. What is read whole is a page, or a report, of up to maxWhole.
const (
	MaxInput = 16 << 30
	maxWhole = 8 << 20
	// maxJUnit is lower than MaxInput because an XML decoder holds each element's text whole.
	maxJUnit = 64 << 20
)

var (
	errTooLarge      = fmt.Errorf("it is larger than the limit of %d GiB", MaxInput>>30)
	errJUnitTooLarge = fmt.Errorf("it is a JUnit report, and larger than the limit of %d MiB for those", maxJUnit>>20)
)

// File explains a text, a report, a zip file of logs, or the folder that one was unpacked to.
func File(path string, own []diagnose.Signature) (report.Explanation, error) {
	file, err := os.Open(path)
	if err != nil {
		return report.Explanation{}, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return report.Explanation{}, err
	case info.IsDir():
		return folder(os.DirFS(path), own)
	case info.Size() > MaxInput:
		return report.Explanation{}, errTooLarge
	}
	return Stream(filepath.Base(path), file, own)
}

// Stream is File for what can be read only once.
func Stream(name string, input io.Reader, own []diagnose.Signature) (none report.Explanation, err error) {
	raw := bufio.NewReaderSize(&limited{input, MaxInput, errTooLarge}, 256<<10)
	if magic, _ := raw.Peek(4); string(magic) == "PK\x03\x04" {
		return archive(raw, own)
	}
	text := textfile.Decode(raw)
	head, err := io.ReadAll(io.LimitReader(text, maxWhole))
	whole, rest := len(head) < maxWhole, io.MultiReader(bytes.NewReader(head), text)
	start := string(head[:min(len(head), 4096)])
	switch {
	case err != nil:
		return none, err
	case diagnose.IsJUnit(start):
		return junit(name, rest)
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) && bytes.Contains(head, []byte(`"findings"`)):
		var stored report.Report
		if json.Unmarshal(head, &stored) == nil && stored.Jobs != nil {
			return Report(stored), nil
		}
	case whole:
		if records := diagnose.ReadPage(string(head)); records != nil {
			return diagnose.Explain(records, own), nil
		}
	}
	log := diagnose.NewLog(&diagnose.Record{Name: name}, own)
	_, err = io.Copy(log, rest)
	return diagnose.Explain(log.Close(), own), err
}

// Report explains one of Baton's own runs.
func Report(r report.Report) report.Explanation {
	return report.Explanation{Findings: diagnose.Redacted(r.Findings), Notices: append([]report.Notice{}, r.Notices...), Recognised: true}
}

func junit(name string, text io.Reader) (report.Explanation, error) {
	failed, err := diagnose.ReadJUnit(&limited{text, maxJUnit, errJUnitTooLarge})
	if errors.Is(err, errJUnitTooLarge) {
		return report.Explanation{}, err
	} else if err != nil && len(failed) == 0 {
		return report.Explanation{}, fmt.Errorf("it starts as a JUnit report, and does not go on as one: %w", err)
	}
	explanation := diagnose.Explain([]*diagnose.Record{diagnose.RecordOfTests(name, failed)}, nil)
	if err != nil {
		explanation.Notices = append(explanation.Notices, report.Notice{Summary: "The report is cut short or damaged, so more tests may have failed.", Jobs: []string{}})
	}
	return explanation, nil
}

// archive keeps a copy, since a zip file is read from its end.
func archive(input io.Reader, own []diagnose.Signature) (none report.Explanation, err error) {
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return none, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	size, copyErr := io.Copy(file, input)
	files, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // nothing is unpacked
		return none, cmp.Or(copyErr, fmt.Errorf("the zip file is damaged or cut short: %w", err))
	}
	return folder(files, own)
}

// limited fails where io.LimitReader would pass for the end.
type limited struct {
	io.Reader
	left int64
	over error
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return n, l.over
	}
	return n, err
}
