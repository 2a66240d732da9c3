// Package explain reads what users have of a run that went wrong, for package diagnose.
package explain

import (
	"archive/zip"
	"baton/internal/base/textfile"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

// ErrNotALog is the error of a comparison with a pass in which either side is something else than logs.
var ErrNotALog = errors.New("only logs can be compared with a baseline")

// Reader explains files.
type Reader struct {
	// Signatures are the repository's own.
	Signatures []diagnose.Signature
	// Passes are what logs are compared with. It may be nil.
	Passes *Passes
}

// File explains a text, a report, a zip file of logs, or the folder that one was unpacked to.
func (r Reader) File(path string) (report.Explanation, error) {
	return readPath(path, r.folder, r.text)
}

// Stream is File for what can be read only once.
func (r Reader) Stream(name string, input io.Reader) (report.Explanation, error) {
	return readStream(name, input, r.folder, r.text)
}

// folderReader and textReader make something of the two forms that a source can have.
type (
	folderReader[T any] func(files fs.FS) (T, error)
	textReader[T any]   func(name string, text io.Reader) (T, error)
)

func readPath[T any](path string, asFolder folderReader[T], asText textReader[T]) (none T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return none, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return none, err
	case info.IsDir():
		return asFolder(os.DirFS(path))
	case info.Size() > MaxInput:
		return none, errTooLarge
	}
	return readStream(filepath.Base(path), file, asFolder, asText)
}

func readStream[T any](name string, input io.Reader, asFolder folderReader[T], asText textReader[T]) (T, error) {
	raw := bufio.NewReaderSize(&limited{input, MaxInput, errTooLarge}, 256<<10)
	if magic, _ := raw.Peek(4); string(magic) == "PK\x03\x04" {
		return readArchive(raw, asFolder)
	}
	return asText(name, textfile.Decode(raw))
}

// content is a text, with what its start shows it to be. It is a log unless one of the last three fields is set.
type content struct {
	text    io.Reader
	isJUnit bool
	stored  *report.Report
	page    []*diagnose.Record
}

func recognise(text io.Reader) (content, error) {
	head, err := io.ReadAll(io.LimitReader(text, maxWhole))
	if err != nil {
		return content{}, err
	}
	c := content{text: io.MultiReader(bytes.NewReader(head), text)}
	switch {
	case diagnose.IsJUnit(string(head[:min(len(head), 4096)])):
		c.isJUnit = true
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) && bytes.Contains(head, []byte(`"findings"`)):
		var stored report.Report
		if json.Unmarshal(head, &stored) == nil && stored.Jobs != nil {
			c.stored = &stored
		}
	case len(head) < maxWhole:
		c.page = diagnose.ReadPage(string(head))
	}
	return c, nil
}

// requireLog returns ErrNotALog, with what the text is instead, unless it is a log.
func (c content) requireLog() error {
	switch {
	case c.isJUnit:
		return fmt.Errorf("it is a JUnit report, and %w", ErrNotALog)
	case c.stored != nil:
		return fmt.Errorf("it is a report of Baton's, and %w", ErrNotALog)
	case c.page != nil:
		return fmt.Errorf("it is a run's page, and %w", ErrNotALog)
	}
	return nil
}

func (r Reader) text(name string, text io.Reader) (none report.Explanation, err error) {
	c, err := recognise(text)
	if err != nil {
		return none, err
	}
	switch {
	case r.Passes != nil:
		if err := c.requireLog(); err != nil {
			return none, err
		}
		return r.compareText(name, c.text)
	case c.isJUnit:
		return junit(name, c.text)
	case c.stored != nil:
		return Report(*c.stored), nil
	case c.page != nil:
		return diagnose.Explain(c.page, r.Signatures), nil
	}
	log := diagnose.NewLog(&diagnose.Record{Name: name}, r.Signatures)
	_, err = io.Copy(log, c.text)
	return diagnose.Explain(log.Close(), r.Signatures), err
}

// Report explains one of Baton's own runs.
func Report(r report.Report) report.Explanation {
	return report.Explanation{
		Findings:   diagnose.Redacted(r.Findings),
		Notices:    append([]report.Notice{}, r.Notices...),
		Recognised: true,
	}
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
		explanation.Notices = append(explanation.Notices, report.Notice{
			Summary: "The report is cut short or damaged, so more tests may have failed.",
			Jobs:    []string{},
		})
	}
	return explanation, nil
}

// readArchive keeps a copy, since a zip file is read from its end.
func readArchive[T any](input io.Reader, asFolder folderReader[T]) (none T, err error) {
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return none, err
	}
	defer func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}()
	size, copyErr := io.Copy(file, input)
	files, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // nothing is unpacked
		return none, cmp.Or(copyErr, fmt.Errorf("the zip file is damaged or cut short: %w", err))
	}
	return asFolder(files)
}

// limited fails where io.LimitReader would pass for the end.
type limited struct {
	io.Reader
	left int64
	over error
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	l.left -= int64(n)
	if l.left < 0 {
		return n, l.over
	}
	return n, err
}
