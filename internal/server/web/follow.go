package web

import (
	"baton/internal/base/notify"
	"bytes"
	"fmt"
	"net/http"
	"slices"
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
	// exhausted is a size of the log at which it had no more lines.
	var exhausted int64
	for {
		var sent int
		if job.logSize == 0 || job.logSize != exhausted {
			var err error
			sent, err = sendLines(p, job, next)
			if err != nil {
				return err
			}
		}
		switch {
		case sent > 0:
			next += int64(sent)
		case !job.growing:
			fmt.Fprint(p.w, "event: end\ndata:\n\n")
			return nil
		default:
			exhausted = job.logSize
			if idleLooks%looksPerKeepAlive == 0 {
				fmt.Fprint(p.w, ":\n\n")
			}
			idleLooks++
		}
		if err := http.NewResponseController(p.w).Flush(); err != nil {
			return err
		}
		if sent < windowLines && !notify.Sleep(p.ctx, followPause) {
			return nil
		}

		// The viewer's rights are checked again each time, since a session can end while its log goes on.
		if err := from.identify(p); err != nil {
			return err
		}
		var err error
		job, err = from.jobForLog(p)
		if err != nil {
			return err
		}
	}
}

// sendLines sends the window that begins at a line as one event, if it has any lines. It returns their number.
func sendLines(p *page, job *shownJob, from int64) (int, error) {
	if err := p.takeTurn(p.turns.logs); err != nil {
		return 0, err
	}
	defer p.endTurn()
	lines, err := job.window(p.ctx, from, endOfLog)
	sent := len(lines)
	if err != nil || sent == 0 {
		return 0, err
	}
	html := bytes.ReplaceAll(p.html(logLines(job, lines)), []byte("\n"), nil)
	_, err = p.w.Write(slices.Concat([]byte("data: "), html, []byte("\n\n")))
	return sent, err
}
