// Package explain reads what users have of a run that went wrong, for package diagnose.
package explain

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxInput bounds a text, and all that an archive unpacks to.
	MaxInput = 16 << 30
	// maxWhole bounds a page or one of Baton's reports, which are read whole.
	maxWhole = 8 << 20
	// maxJUnit is lower than MaxInput because an XML decoder holds each element's text whole.
	maxJUnit = 64 << 20
	// junitHead is how much of a text's start is passed on to tell whether it is a JUnit report.
	junitHead = 4 << 10
)

var (
	errTooLarge      = fmt.Errorf("it is larger than the limit of %d GiB", MaxInput>>30)
	errJUnitTooLarge = fmt.Errorf("it is a JUnit report, and larger than the limit of %d MiB for those", maxJUnit>>20)
)

// ErrNotALog is the error of a comparison with a pass in which either side is something other than logs.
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

// Stream is like File, for an input that can be read only once.
func (r Reader) Stream(name string, input io.Reader) (report.Explanation, error) {
	return readStream(name, input, r.folder, r.text)
}

// content is a text, with what its start shows it to be. It is a log unless one of the last three fields is set.
type content struct {
	text    io.Reader
	isJUnit bool
	stored  *report.Report
	page    []*diagnose.Record
}

// recognise reads the start of a text to find out what it is.
func recognise(text io.Reader) (content, error) {
	head, err := io.ReadAll(io.LimitReader(text, maxWhole))
	if err != nil {
		return content{}, err
	}

	c := content{text: io.MultiReader(bytes.NewReader(head), text)}
	switch {
	case diagnose.IsJUnit(string(head[:min(len(head), junitHead)])):
		c.isJUnit = true
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) && bytes.Contains(head, []byte(`"findings"`)):
		var stored report.Report
		if err := json.Unmarshal(head, &stored); err == nil && stored.Jobs != nil {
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

// text explains a text of any kind.
func (r Reader) text(name string, text io.Reader) (report.Explanation, error) {
	c, err := recognise(text)
	if err != nil {
		return report.Explanation{}, err
	}
	switch {
	case r.Passes != nil:
		if err := c.requireLog(); err != nil {
			return report.Explanation{}, err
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
	if _, err := io.Copy(log, c.text); err != nil {
		return report.Explanation{}, err
	}
	return diagnose.Explain(log.Close(), r.Signatures), nil
}

// Report explains one of Baton's own runs.
func Report(r report.Report) report.Explanation {
	return report.Explanation{
		Findings:   diagnose.Redacted(r.Findings),
		Notices:    append([]report.Notice{}, r.Notices...),
		Recognised: true,
	}
}

// junit explains a JUnit report. A damaged report is still explained if a test failed before the damage.
func junit(name string, text io.Reader) (report.Explanation, error) {
	failed, err := diagnose.ReadJUnit(&limited{reader: text, left: maxJUnit, over: errJUnitTooLarge})
	if errors.Is(err, errJUnitTooLarge) {
		return report.Explanation{}, err
	}
	isDamaged := err != nil
	if isDamaged && len(failed) == 0 {
		return report.Explanation{}, fmt.Errorf("it starts as a JUnit report, and does not go on as one: %w", err)
	}

	explanation := diagnose.Explain([]*diagnose.Record{diagnose.RecordOfTests(name, failed)}, nil)
	if isDamaged {
		explanation.Notices = append(explanation.Notices, report.Notice{
			Summary: "The report is cut short or damaged, so more tests may have failed.",
			Jobs:    []string{},
		})
	}
	return explanation, nil
}
