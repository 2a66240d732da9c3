package web

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/a-h/templ"
	"github.com/microcosm-cc/bluemonday"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"
)

// state is a word, a class and an icon's name. Each has a shape of its own.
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
	ended := map[result.Conclusion]state{
		result.Success:   passed,
		result.Failure:   failed,
		result.Cancelled: cancelled,
		result.Skipped:   skipped,
	}[conclusion]
	return cmp.Or(ended, map[bool]state{true: running, false: waiting}[started])
}

func stateOfRun(run store.Run) state {
	return stateOf(run.Conclusion, run.Status == store.InProgress)
}

func stateOfJob(job *report.Job) state { return stateOf(job.Conclusion, !job.Started.IsZero()) }

// stateOfAll is the one that most needs a look.
func stateOfAll(jobs []*report.Job) state {
	for _, s := range []state{failed, running, waiting, cancelled, passed} {
		if slices.ContainsFunc(jobs, func(job *report.Job) bool { return stateOfJob(job) == s }) {
			return s
		}
	}
	return skipped
}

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

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func duration(d time.Duration) string {
	switch seconds := int(d.Seconds()); {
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

// took is empty for what has not started, and runs up to now for what has not ended.
func took(start, end time.Time) string {
	if start.IsZero() {
		return ""
	}
	return duration(cmp.Or(end, time.Now()).Sub(start))
}

func ago(moment time.Time) string {
	switch d := time.Since(moment); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return count(int(d.Minutes()), "minute") + " ago"
	case d < 24*time.Hour:
		return count(int(d.Hours()), "hour") + " ago"
	}
	return moment.UTC().Format("2 Jan 2006")
}

// fit cuts the middle out of a text, since legs differ at the end of their names.
func fit(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width {
		return text
	}
	return string(runes[:width/3]) + "…" + string(runes[len(runes)-(width-width/3-1):])
}

func subject(message string) string {
	first, _, _ := strings.Cut(message, "\n")
	return first
}

// The policy keeps no id or class, with which a summary could pass for a part of the page, and no image, which would be fetched with the viewer's session.
var (
	sanitiser = sync.OnceValue(func() *bluemonday.Policy {
		p := bluemonday.NewPolicy()
		p.AllowElements(strings.Fields("h1 h2 h3 h4 h5 h6 p br hr b i em strong del s sub sup kbd code pre blockquote ul ol li dl dt dd details summary div span table thead tbody tfoot tr th td")...)
		p.AllowStandardURLs()
		p.AllowAttrs("href").OnElements("a")
		p.AllowAttrs("colspan", "rowspan").Matching(bluemonday.Integer).OnElements("td", "th")
		return p
	})
	converter = sync.OnceValue(func() goldmark.Markdown {
		return goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough, extension.Linkify), goldmark.WithRendererOptions(html.WithUnsafe()))
	})
)

func markdown(text string) templ.Component {
	var out bytes.Buffer
	_ = converter().Convert([]byte(text), &out) // a buffer takes all
	return templ.Raw(sanitiser().Sanitize(out.String()))
}
