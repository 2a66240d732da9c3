// Package tui shows runs and plans to people: as a live tree, as a stream of log lines, and as a summary.
package tui

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"fmt"
	"time"

	"charm.land/lipgloss/v2"
)

// Style says whether output may have colour.
type Style struct {
	Colour bool
	// width, when set, shortens names so that what follows them stays in view.
	width int
}

func (s Style) paint(style lipgloss.Style, text string) string {
	if !s.Colour || text == "" {
		return text
	}
	return style.Render(text)
}

func (s Style) bold(text string) string  { return s.paint(lipgloss.NewStyle().Bold(true), text) }
func (s Style) faint(text string) string { return s.paint(lipgloss.NewStyle().Faint(true), text) }

// tint gives text the colour of a conclusion. An empty conclusion stands for something in progress.
func (s Style) tint(conclusion result.Conclusion, text string) string {
	style := lipgloss.NewStyle()
	switch conclusion {
	case result.Success:
		style = style.Foreground(lipgloss.Green)
	case result.Failure:
		style = style.Foreground(lipgloss.Red)
	case result.Cancelled:
		style = style.Foreground(lipgloss.Yellow)
	case result.Skipped:
		style = style.Faint(true)
	default:
		style = style.Foreground(lipgloss.Cyan)
	}
	return s.paint(style, text)
}

func (s Style) mark(conclusion result.Conclusion) string {
	var symbol string
	switch conclusion {
	case result.Success:
		symbol = "✓"
	case result.Failure:
		symbol = "✗"
	case result.Cancelled:
		symbol = "⊘"
	case result.Skipped:
		symbol = "-"
	default:
		symbol = "●"
	}
	return s.tint(conclusion, symbol)
}

// elapsed returns the time between two moments, the second of which may not have come yet.
func elapsed(start, end time.Time) string {
	if start.IsZero() {
		return ""
	}
	if end.IsZero() {
		end = time.Now()
	}
	if d := end.Sub(start); d >= time.Minute {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1fs", end.Sub(start).Seconds())
}

// remark says in a few words why a job is not simply done.
func remark(job report.Job) string {
	switch {
	case job.Tolerated:
		return string(job.Fault.Cause) + ", tolerated"
	case job.Fault != nil:
		return string(job.Fault.Cause)
	case job.Conclusion == result.Skipped && job.Reason != "":
		return "skipped: " + job.Reason
	case job.Conclusion == result.Skipped:
		return "skipped"
	}
	return job.Reason
}
