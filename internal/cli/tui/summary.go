package tui

import (
	"baton/internal/base/logs"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"fmt"
	"strings"
)

// Summary is the end of a run: its jobs, what did not fail them, and then each cause once.
func (s Style) Summary(r *report.Report, dir string) string {
	var out strings.Builder
	for _, row := range s.tree(r.Jobs, func(report.Job) string { return "" }) {
		out.WriteString(row.text + "\n")
	}
	out.WriteString(s.causes(r.Findings, r.Notices))
	fmt.Fprintf(&out, "\n%s: %s, in %s\n", s.tint(r.Conclusion, s.bold(cmp.Or(string(r.Conclusion), "in progress"))), cmp.Or(tally(r.Jobs), "no job"), elapsed(r.Started, r.Ended))
	if dir != "" {
		fmt.Fprintf(&out, "%s\n", s.faint("Logs, summaries and the report are in "+dir))
	}
	return out.String()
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

func (s Style) finding(f report.Finding) string {
	const indent = "          "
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
	field("job", names(f.Jobs, "\n"+indent))
	if len(f.Jobs) > 1 && f.Legs == "" {
		field("common", logs.OneLine(diagnose.Values(f.Common)))
	}
	field("only", logs.OneLine(f.Legs))
	field("at", f.Location)
	const shownTests = 10
	for _, test := range f.Tests[:min(len(f.Tests), shownTests)] {
		field("test", strings.TrimSpace(logs.OneLine(test.Name)+"  "+fmt.Sprintf("%.160s", logs.OneLine(test.Detail()))))
	}
	if more := f.TestCount - min(len(f.Tests), shownTests); more > 0 {
		field("test", fmt.Sprint("and ", more, " more"))
	}
	for _, a := range f.Annotations {
		place := ""
		if a.File != "" {
			place = strings.TrimSuffix(fmt.Sprintf("%s:%d", a.File, a.Line), ":0") + ": "
		}
		field("error", fmt.Sprintf("%.300s", logs.OneLine(place+a.Message)))
	}
	for _, line := range f.Evidence {
		fmt.Fprintf(&out, "  %s %s\n", s.faint("│"), logs.Plain(line))
	}
	if len(f.Consequences) > 0 {
		field("also", names(f.Consequences, ", ")+" failed as a result")
	}
	field("changed", strings.Join(f.ChangeLines(), "\n"+indent))
	field("history", strings.Join(f.History.Lines(), "\n"+indent))
	field("advice", f.Advice)
	if len(f.Evidence) > 0 && f.LogLine > 0 {
		field("log", strings.TrimPrefix(fmt.Sprintf("%s, line %d", f.Log, f.LogLine), ", "))
	} else if len(f.Evidence) > 0 {
		field("log", f.Log)
	}
	return out.String()
}
