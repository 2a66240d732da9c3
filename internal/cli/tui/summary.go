package tui

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/logs"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"fmt"
	"strings"
)

// Summary returns the end of a run: its jobs, what did not fail them, and then each cause once.
func (s Style) Summary(r *report.Report, dir string) string {
	var out strings.Builder
	for _, row := range s.tree(r.Jobs, func(report.Job) string { return "" }) {
		out.WriteString(row.text + "\n")
	}
	out.WriteString(s.causes(r.Findings, r.Notices))

	verdict := s.tint(r.Conclusion, s.bold(cmp.Or(string(r.Conclusion), "in progress")))
	fmt.Fprintf(&out, "\n%s: %s, in %s\n", verdict, cmp.Or(tally(r.Jobs), "no job"), elapsed(r.Started, r.Ended))
	if dir != "" {
		fmt.Fprintf(&out, "%s\n", s.faint("Logs, summaries and the report are in "+dir))
	}
	return out.String()
}

// Artifacts names a run's artifacts, and the command that gets them. It is empty if there are none.
func (s Style) Artifacts(artifacts []report.Artifact, command string) string {
	if len(artifacts) == 0 {
		return ""
	}
	var listed []string
	for _, a := range artifacts {
		listed = append(listed, fmt.Sprintf("%s (%s)", a.Name, bytesize.Format(a.Size)))
	}
	return fmt.Sprintf("Artifacts: %s\n%s\n", names(listed, ", "), s.faint("Get them with: "+logs.OneLine(command)))
}

// Explanation is Summary for a run of which only the causes are known.
func (s Style) Explanation(e report.Explanation) string {
	return strings.TrimPrefix(s.causes(e.Findings, e.Notices)+"\n"+s.bold(e.Headline())+"\n", "\n")
}

func (s Style) causes(findings []report.Finding, notices []report.Notice) string {
	var out strings.Builder
	if len(notices) > 0 {
		out.WriteString("\n")
	}
	for _, notice := range notices {
		fmt.Fprintf(&out, "%s %s\n", s.tint(result.Cancelled, "notice:"), logs.OneLine(notice.Summary))
		if len(notice.Jobs) > 0 {
			fmt.Fprintf(&out, "  %s\n", s.faint("in "+names(notice.Jobs, ", ")))
		}
	}
	for _, finding := range findings {
		out.WriteString("\n" + s.finding(finding))
	}
	return out.String()
}

// names joins the first few names, and counts the rest.
func names(jobs []string, separator string) string {
	const most = 10
	var shown []string
	for _, job := range jobs[:min(len(jobs), most)] {
		shown = append(shown, logs.OneLine(job))
	}
	if len(jobs) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(jobs)-most))
	}
	return strings.Join(shown, separator)
}

// What a finding shows of long lists and long texts.
const (
	shownTests        = 10
	longestTestDetail = 160
	longestAnnotation = 300
)

// fieldIndent lines up the later lines of a field's value with its first.
const fieldIndent = "          "

func (s Style) finding(f report.Finding) string {
	conclusion := result.Failure
	if f.Cause == result.CauseCancelled {
		conclusion = result.Cancelled
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s %s %s\n", s.mark(conclusion), s.tint(conclusion, f.Label()+":"), s.bold(logs.OneLine(f.Summary)))
	field := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&out, "  %s %s\n", s.faint(fmt.Sprintf("%-7s", label)), logs.Plain(value))
		}
	}

	field("job", names(f.Jobs, "\n"+fieldIndent))
	if len(f.Jobs) > 1 && f.Legs == "" {
		field("common", logs.OneLine(diagnose.Values(f.Common)))
	}
	field("only", logs.OneLine(f.Legs))
	field("at", f.Location)
	for _, line := range testLines(f) {
		field("test", line)
	}
	for _, a := range f.Annotations {
		field("error", annotationLine(a))
	}
	for _, line := range f.Evidence {
		fmt.Fprintf(&out, "  %s %s\n", s.faint("│"), logs.Plain(line))
	}

	if len(f.Consequences) > 0 {
		field("also", names(f.Consequences, ", ")+" failed as a result")
	}
	field("changed", strings.Join(f.ChangeLines(), "\n"+fieldIndent))
	field("history", strings.Join(f.History.Lines(), "\n"+fieldIndent))
	field("advice", f.Advice)
	field("log", placeOfEvidence(f))
	return out.String()
}

// testLines names the first of a finding's failed tests, and counts the rest.
func testLines(f report.Finding) []string {
	var lines []string
	for _, test := range f.Tests[:min(len(f.Tests), shownTests)] {
		line := fmt.Sprintf("%s  %.*s", logs.OneLine(test.Name), longestTestDetail, logs.OneLine(test.Detail()))
		lines = append(lines, strings.TrimSpace(line))
	}
	if more := f.TestCount - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

func annotationLine(a result.Annotation) string {
	line := a.Message
	switch {
	case a.File != "" && a.Line != 0:
		line = fmt.Sprintf("%s:%d: %s", a.File, a.Line, a.Message)
	case a.File != "":
		line = a.File + ": " + a.Message
	}
	return fmt.Sprintf("%.*s", longestAnnotation, logs.OneLine(line))
}

// placeOfEvidence says where in which log a finding's evidence is, as far as that is known.
func placeOfEvidence(f report.Finding) string {
	switch {
	case len(f.Evidence) == 0:
		return ""
	case f.LogLine <= 0:
		return f.Log
	case f.Log == "":
		return fmt.Sprintf("line %d", f.LogLine)
	}
	return fmt.Sprintf("%s, line %d", f.Log, f.LogLine)
}
