package diagnose

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/toolout"
	"baton/internal/engine/result"
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
)

// IsJUnit reports whether a file's start is that of a JUnit report.
func IsJUnit(head string) bool {
	const searched = 2048
	head = strings.TrimSpace(head[:min(len(head), searched)])
	return strings.HasPrefix(head, "<") && strings.Contains(head, "<testsuite")
}

type testCase struct {
	Name     string        `xml:"name,attr"`
	Class    string        `xml:"classname,attr"`
	File     string        `xml:"file,attr"`
	Line     string        `xml:"line,attr"`
	Failures []testFailure `xml:"failure"`
	Errors   []testFailure `xml:"error"`
}

type testFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// ReadJUnit returns the tests that failed in a report, which is in UTF-8 whatever it declares.
// With an error it also returns the tests before the error, because a test run that was killed leaves half a report.
func ReadJUnit(report io.Reader) ([]result.Problem, error) {
	decoder := xml.NewDecoder(report)
	decoder.Strict = false
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }

	var failed []result.Problem
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return failed, nil
		}
		if err != nil {
			return failed, err
		}
		start, isStart := token.(xml.StartElement)
		if !isStart || start.Name.Local != "testcase" {
			continue
		}

		var c testCase
		if err := decoder.DecodeElement(&c, &start); err != nil {
			return failed, err
		}
		if failures := slices.Concat(c.Failures, c.Errors); len(failures) > 0 {
			failed = append(failed, c.problem(failures[0]))
		}
	}
}

func (c testCase) problem(f testFailure) result.Problem {
	text := strings.TrimSpace(f.Text)
	message, _, _ := strings.Cut(cmp.Or(strings.TrimSpace(f.Message), text), "\n")
	p := result.Problem{
		Name:     c.Name,
		Message:  strings.Clone(message[:min(len(message), logline.MaxLength)]),
		Location: strings.TrimSuffix(c.File+":"+c.Line, ":"),
	}
	if c.Class != "" && !strings.HasPrefix(c.Name, c.Class) {
		p.Name = c.Class + "." + c.Name
	}
	lastLine := text[strings.LastIndex(text, "\n")+1:]
	p.Location = cmp.Or(toolout.PytestPlace(lastLine), p.Location)
	return p
}

// RecordOfTests returns the record of a job of which only the failed tests are known.
func RecordOfTests(name string, failed []result.Problem) *Record {
	r := &Record{Name: name, Conclusion: result.Success}
	if len(failed) > 0 {
		o := output{reported: failed}
		r.Conclusion = result.Failure
		r.failures = []*failure{{}}
		r.failures[0].read(&o, nil, true)
	}
	return r
}
