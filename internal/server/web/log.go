package web

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"
)

const (
	// A page has one window of a log, and its script fetches more.
	windowLines, windowBytes = 400, 1 << 20
	// linesAbove are shown before the line that a page opens at.
	linesAbove = 100
	maxMatches = 200
)

// logReader passes on a log in blocks of whole lines, each with its first line's number, from a line or somewhere before it.
type logReader func(ctx context.Context, line int64, emit func(first int64, block []byte) error) error

func numbered(next int64, emit func(int64, []byte) error) func([]byte) error {
	return func(block []byte) error {
		first := next
		next += int64(bytes.Count(block, []byte("\n")))
		return emit(first, block)
	}
}

var errEnough = errors.New("enough has been read")

// scan passes on the lines from one, of the blocks that are worth it, until each returns false.
func (j *shownJob) scan(ctx context.Context, from int64, worth func(block []byte) bool, each func(number int64, line []byte) bool) error {
	if j.log == nil {
		return nil
	}
	err := j.log(ctx, from, func(number int64, block []byte) error {
		if number+int64(bytes.Count(block, []byte("\n"))) <= from || worth != nil && !worth(block) {
			return ctx.Err()
		}
		for line := range bytes.Lines(block) {
			if number >= from && !each(number, line) {
				return errEnough
			}
			number++
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (j *shownJob) lastLine(ctx context.Context) (last int64, err error) {
	if j.log != nil {
		err = j.log(ctx, math.MaxInt64, func(first int64, block []byte) error {
			last = first + int64(bytes.Count(block, []byte("\n"))) - 1
			return nil
		})
	}
	return last, err
}

func (j *shownJob) window(ctx context.Context, from, to int64) (lines []logLine, err error) {
	size := 0
	err = j.scan(ctx, from, nil, func(number int64, line []byte) bool {
		lines = append(lines, parseLine(number, line))
		size = size + min(len(line), maxShownLine)
		return number < to && (size < windowBytes || to < math.MaxInt64) && len(lines) < windowLines
	})
	return lines, err
}

func showLines(p *page, job *shownJob) error {
	from := p.number("from")
	to := int64(math.MaxInt64)
	if before := p.number("before"); before > 0 {
		from = before - windowLines
		to = before - 1
	}
	var skipErr error
	if step := p.query("skip"); step != "" && to == math.MaxInt64 {
		from, skipErr = job.groupEnd(p.ctx, step, from)
	} else if step != "" {
		to, skipErr = job.groupHead(p.ctx, step, to)
		from = to - windowLines + 1
	}
	lines, err := job.window(p.ctx, max(from, 1), to)
	return p.show(logLines(job, lines), cmp.Or(skipErr, err))
}

func hasMarker(text []byte) bool { return bytes.Contains(text, []byte(" ##[")) }

// groupEnd returns the line, from one on, at which a step's group ends or turns out to matter.
func (j *shownJob) groupEnd(ctx context.Context, step string, from int64) (end int64, err error) {
	err = j.scan(ctx, from, hasMarker, func(number int64, stored []byte) bool {
		if hasMarker(stored) {
			if line := parseLine(number, stored); line.kind == "step" || line.kind == "error" || line.step == step && strings.HasSuffix(line.kind, "group") {
				end = number
			}
		}
		return end == 0
	})
	if end == 0 && err == nil {
		end, err = j.lastLine(ctx)
	}
	return max(end, from), err
}

// groupHead returns the last line, up to one, at which a step began a group. If that has ended by then, it is that line itself.
func (j *shownJob) groupHead(ctx context.Context, step string, to int64) (head int64, err error) {
	err = j.scan(ctx, 1, hasMarker, func(number int64, stored []byte) bool {
		if number <= to && hasMarker(stored) {
			if line := parseLine(number, stored); line.step == step && line.kind == "group" {
				head = number
			} else if line.step == step && (line.kind == "step" || line.kind == "endgroup") {
				head = 0
			}
		}
		return number < to
	})
	return cmp.Or(head, to), err
}

func showMatches(p *page, job *shownJob) error {
	wanted := bytes.ToLower([]byte(p.query("q")))
	has := func(text []byte) bool {
		if bytes.IndexByte(text, '\x1b') >= 0 {
			text = []byte(logs.Plain(string(text)))
		}
		return bytes.Contains(bytes.ToLower(text), wanted)
	}
	var matches []logLine
	err := job.scan(p.ctx, 1, has, func(number int64, line []byte) bool {
		if has(logs.Text(line)) {
			matches = append(matches, parseLine(number, line))
		}
		return len(matches) <= maxMatches
	})
	return p.show(matchesPage(p, job, matches), err)
}

func downloadLog(p *page, job *shownJob) error {
	p.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	p.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="job-%d.log"`, job.JobID))
	var out []byte
	err := job.scan(p.ctx, 1, nil, func(_ int64, line []byte) bool {
		out = logs.AppendWithoutStep(out[:0], line)
		_, err := p.w.Write(out)
		return err == nil
	})
	if err != nil && out != nil {
		panic(http.ErrAbortHandler) //nolint:forbidigo // so that a part cannot pass for the whole
	}
	p.w.Header().Del("Content-Disposition") // which matters only if nothing has been sent
	return err
}

// follow sends the lines from one on as server-sent events. After any break, the script asks again from the line that it lacks.
func follow(p *page, from source, job *shownJob) error {
	const pause, keepAlive = 250 * time.Millisecond, 60
	p.w.Header().Set("Content-Type", "text/event-stream")
	p.w.Header().Set("X-Accel-Buffering", "no")
	var err error
	var lines []logLine
	for next, idle := max(p.number("from"), 1), 0; err == nil; job, err = from.job(p) {
		lines, err = job.window(p.ctx, next, math.MaxInt64)
		switch {
		case err != nil:
		case len(lines) > 0:
			var html strings.Builder
			_ = logLines(job, lines).Render(p.ctx, &html) // a builder takes all
			fmt.Fprintf(p.w, "data: %s\n\n", strings.ReplaceAll(html.String(), "\n", ""))
			next += int64(len(lines))
		case !job.growing:
			fmt.Fprint(p.w, "event: end\ndata:\n\n")
			return nil
		default:
			idle++
			if idle%keepAlive == 1 {
				fmt.Fprint(p.w, ":\n\n")
			}
		}
		if err != nil || http.NewResponseController(p.w).Flush() != nil || len(lines) < windowLines && !notify.Sleep(p.ctx, pause) {
			break
		}
		if from.identify(p) != nil { // again, since a session can end while its log goes on
			break
		}
	}
	return nil //nolint:nilerr // the stream has begun, and asking again gets the error
}
