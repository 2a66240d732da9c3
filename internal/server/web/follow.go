package web

import (
	"baton/internal/base/notify"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	// followPause is the time between two looks at a log that is being followed.
	followPause = 250 * time.Millisecond
	// looksPerKeepAlive is how many looks may find nothing before a comment is sent, so that no proxy ends the stream.
	looksPerKeepAlive = 60
)

// follow sends the lines of a log as server-sent events, beginning at the line "from".
// It returns no error, since the stream has begun. After any break the page's script asks again, and then gets the error.
func follow(p *page, from source, job *shownJob) error {
	p.w.Header().Set("Content-Type", "text/event-stream")
	p.w.Header().Set("X-Accel-Buffering", "no")
	_ = streamLog(p, from, job)
	return nil
}

func streamLog(p *page, from source, job *shownJob) error {
	next := max(p.number("from"), 1)
	idleLooks := 0
	for {
		lines, err := job.window(p.ctx, next, endOfLog)
		if err != nil {
			return err
		}
		switch {
		case len(lines) > 0:
			var html strings.Builder
			_ = logLines(job, lines).Render(p.ctx, &html) // A builder takes everything.
			fmt.Fprintf(p.w, "data: %s\n\n", strings.ReplaceAll(html.String(), "\n", ""))
			next += int64(len(lines))
		case !job.growing:
			fmt.Fprint(p.w, "event: end\ndata:\n\n")
			return nil
		default:
			if idleLooks%looksPerKeepAlive == 0 {
				fmt.Fprint(p.w, ":\n\n")
			}
			idleLooks++
		}
		if err := http.NewResponseController(p.w).Flush(); err != nil {
			return err
		}
		if len(lines) < windowLines && !notify.Sleep(p.ctx, followPause) {
			return nil
		}

		// The viewer's rights are checked again each time, since a session can end while its log goes on.
		if err := from.identify(p); err != nil {
			return err
		}
		job, err = from.job(p)
		if err != nil {
			return err
		}
	}
}
