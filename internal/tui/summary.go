package tui

import (
	"baton/internal/logs"
	"baton/internal/report"
	"baton/internal/result"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Summary is the end of a run: its jobs, what did not fail them, and then each cause once.
func (s Style) Summary(r *report.Report, dir string) string {
	var out strings.Builder
	for _, row := range s.tree(r.Jobs, func(report.Job) string { return "" }) {
		out.WriteString(row.text + "\n")
	}
	if len(r.Notices) > 0 {
		out.WriteString("\n")
	}
	for _, notice := range r.Notices {
		fmt.Fprintf(&out, "%s %s\n", s.tint(result.Cancelled, "notice:"), logs.OneLine(notice.Summary))
		if len(notice.Jobs) > 0 {
			fmt.Fprintf(&out, "  %s\n", s.faint("in "+names(notice.Jobs, ", ")))
		}
	}
	for _, finding := range r.Findings {
		out.WriteString("\n" + s.finding(finding))
	}
	fmt.Fprintf(&out, "\n%s: %s, in %s\n", s.tint(r.Conclusion, s.bold(cmp.Or(string(r.Conclusion), "in progress"))), cmp.Or(tally(r.Jobs), "no job"), elapsed(r.Started, r.Ended))
	if dir != "" {
		fmt.Fprintf(&out, "%s\n", s.faint("Logs, summaries and the report are in "+dir))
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
	fmt.Fprintf(&out, "%s %s %s\n", s.mark(conclusion), s.tint(conclusion, string(f.Cause)+":"), s.bold(logs.OneLine(f.Summary)))
	field := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&out, "  %s %s\n", s.faint(fmt.Sprintf("%-7s", label)), logs.Plain(value))
		}
	}
	field("job", names(f.Jobs, "\n"+indent))
	if len(f.Jobs) > 1 {
		var common []string
		for _, key := range slices.Sorted(maps.Keys(f.Common)) {
			common = append(common, key+"="+f.Common[key])
		}
		field("common", logs.OneLine(strings.Join(common, ", ")))
	}
	field("at", f.Location)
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
	field("advice", f.Advice)
	if len(f.Evidence) > 0 {
		field("log", f.Log)
	}
	return out.String()
}
