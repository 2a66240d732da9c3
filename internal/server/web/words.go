package web

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// state is how a page says where something stands. It serves as a word, a CSS class and the name of an icon.
// Each icon has a shape of its own, so that nobody has to tell them apart by colour.
type state string

const (
	failed    state = "failed"
	running   state = "running"
	waiting   state = "waiting"
	cancelled state = "cancelled"
	passed    state = "passed"
	skipped   state = "skipped"
)

func stateOf(conclusion result.Conclusion, started bool) state {
	switch conclusion {
	case result.Success:
		return passed
	case result.Failure:
		return failed
	case result.Cancelled:
		return cancelled
	case result.Skipped:
		return skipped
	default:
		if started {
			return running
		}
		return waiting
	}
}

func stateOfRun(run store.Run) state {
	return stateOf(run.Conclusion, run.Status == store.InProgress)
}

func stateOfJob(job *report.Job) state { return stateOf(job.Conclusion, !job.Started.IsZero()) }

// stateOfAll returns the state, among those of some jobs, that most needs a look.
func stateOfAll(jobs []*report.Job) state {
	for _, s := range []state{failed, running, waiting, cancelled, passed} {
		if slices.ContainsFunc(jobs, func(job *report.Job) bool { return stateOfJob(job) == s }) {
			return s
		}
	}
	return skipped
}

// tally says how many of some jobs are in the state that most needs a look, as in "2 of 12 failed".
func tally(jobs []*report.Job) string {
	s := stateOfAll(jobs)
	n := 0
	for _, job := range jobs {
		if stateOfJob(job) == s {
			n++
		}
	}
	if n == len(jobs) {
		return count(n, "job")
	}
	return fmt.Sprintf("%d of %d %s", n, len(jobs), s)
}

// count returns a number with its noun, as in "1 job" or "2 jobs".
func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func duration(d time.Duration) string {
	seconds := int(d.Seconds())
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	case d < time.Minute:
		return fmt.Sprint(seconds, "s")
	case d < time.Hour:
		return fmt.Sprintf("%dm %02ds", seconds/60, seconds%60)
	default:
		return fmt.Sprintf("%dh %02dm", seconds/3600, seconds/60%60)
	}
}

// took returns how long something took. That is empty if it has not started, and runs up to now if it has not ended.
func took(start, end time.Time) string {
	if start.IsZero() {
		return ""
	}
	return duration(cmp.Or(end, time.Now()).Sub(start))
}

func ago(moment time.Time) string {
	d := time.Since(moment)
	switch {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return count(int(d.Minutes()), "minute") + " ago"
	case d < 24*time.Hour:
		return count(int(d.Hours()), "hour") + " ago"
	}
	return moment.UTC().Format("2 Jan 2006")
}

// fit shortens a text to a width. It cuts out the middle, since the names of legs differ at their end.
func fit(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width {
		return text
	}
	head := width / 3
	tail := width - head - 1
	return string(runes[:head]) + "…" + string(runes[len(runes)-tail:])
}

// subject returns the first line of a message.
func subject(message string) string {
	first, _, _ := strings.Cut(message, "\n")
	return first
}

// asWords returns the values of a string type as the plain strings that a chooser takes.
func asWords[T ~string](values []T) []string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return words
}
