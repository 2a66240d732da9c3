package web

import (
	"baton/internal/base/logs"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
)

const (
	// A page has one window of a log, and its script fetches more.
	windowLines = 400
	windowBytes = 1 << 20
	// linesAbove are shown before the line that a page opens at.
	linesAbove = 100
	maxMatches = 200
	// endOfLog is a line after the last of any log.
	endOfLog int64 = math.MaxInt64
)

// logReader passes on a log from a line, or from somewhere before it. Each block holds whole lines, and comes with
// the number of its first.
type logReader func(ctx context.Context, line int64, emit func(first int64, block []byte) error) error

func countLines(block []byte) int64 { return int64(bytes.Count(block, []byte("\n"))) }

// numbered returns a function that takes the blocks of a log from the line next on, and passes each to emit with its number.
func numbered(next int64, emit func(first int64, block []byte) error) func(block []byte) error {
	return func(block []byte) error {
		first := next
		next += countLines(block)
		return emit(first, block)
	}
}

var errEnough = errors.New("enough has been read")

// scan passes the lines of the log to visit, beginning at one, until visit returns false.
// It skips the blocks that isWorthIt rejects. That may be nil.
func (j *shownJob) scan(
	ctx context.Context, from int64, isWorthIt func(block []byte) bool, visit func(number int64, stored []byte) bool,
) error {
	if j.log == nil {
		return nil
	}
	err := j.log(ctx, from, func(number int64, block []byte) error {
		if number+countLines(block) <= from || isWorthIt != nil && !isWorthIt(block) {
			return ctx.Err()
		}
		for line := range bytes.Lines(block) {
			if number >= from && !visit(number, line) {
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

// lastLine returns the number of the log's last line, or 0 if it has none.
func (j *shownJob) lastLine(ctx context.Context) (int64, error) {
	if j.log == nil {
		return 0, nil
	}
	var last int64
	err := j.log(ctx, endOfLog, func(first int64, block []byte) error {
		last = first + countLines(block) - 1
		return nil
	})
	return last, err
}

// window returns the lines between two numbers, up to windowLines of them. Up to endOfLog, it also stops at windowBytes.
func (j *shownJob) window(ctx context.Context, from, to int64) ([]logLine, error) {
	var lines []logLine
	size := 0
	err := j.scan(ctx, from, nil, func(number int64, stored []byte) bool {
		lines = append(lines, parseLine(number, stored))
		size += min(len(stored), maxShownLine)
		isFull := len(lines) >= windowLines || to == endOfLog && size >= windowBytes
		return number < to && !isFull
	})
	return lines, err
}

// showLines answers the page's script with the window that starts at the line "from", or ends just short of the line "before".
// With "skip", which is the number of a step, the window leaves out the rest of that step's folded group.
func showLines(p *page, job *shownJob) error {
	from := p.number("from")
	to := endOfLog
	if before := p.number("before"); before > 0 {
		from = before - windowLines
		to = before - 1
	}

	if step := p.query("skip"); step != "" {
		var err error
		if to == endOfLog {
			from, err = job.groupEnd(p.ctx, step, from)
		} else {
			to, err = job.groupHead(p.ctx, step, to)
			from = to - windowLines + 1
		}
		if err != nil {
			return err
		}
	}

	if err := p.takeTurn(p.turns.logs); err != nil {
		return err
	}
	lines, err := job.window(p.ctx, max(from, 1), to)
	if err != nil {
		return err
	}
	return p.show(logLines(job, lines))
}

func hasMarker(text []byte) bool { return bytes.Contains(text, []byte(" ##[")) }

// groupEnd returns the first line, beginning at from, at which a step's group ends or turns out to hold an error.
func (j *shownJob) groupEnd(ctx context.Context, step string, from int64) (int64, error) {
	var end int64
	err := j.scan(ctx, from, hasMarker, func(number int64, stored []byte) bool {
		if !hasMarker(stored) {
			return true
		}
		line := parseLine(number, stored)
		endsOwnGroup := line.step == step && (line.kind == "group" || line.kind == "endgroup")
		if endsOwnGroup || line.kind == "step" || line.kind == "error" {
			end = number
		}
		return end == 0
	})
	if err != nil {
		return 0, err
	}
	if end == 0 {
		end, err = j.lastLine(ctx)
		if err != nil {
			return 0, err
		}
	}
	return max(end, from), nil
}

// groupHead returns the line at which a step began the group that is open at the line to. If none is open, it returns to.
func (j *shownJob) groupHead(ctx context.Context, step string, to int64) (int64, error) {
	head := to
	err := j.scan(ctx, 1, hasMarker, func(number int64, stored []byte) bool {
		if number > to || !hasMarker(stored) {
			return number < to
		}
		if line := parseLine(number, stored); line.step == step {
			switch line.kind {
			case "group":
				head = number
			case "step", "endgroup":
				head = to
			}
		}
		return number < to
	})
	return head, err
}

// showMatches searches the whole log, ignoring case and colours.
func showMatches(p *page, job *shownJob) error {
	wanted := bytes.ToLower([]byte(p.query("q")))
	hasWanted := func(text []byte) bool {
		if bytes.IndexByte(text, '\x1b') >= 0 {
			text = []byte(logs.Plain(string(text)))
		}
		return bytes.Contains(bytes.ToLower(text), wanted)
	}

	if err := p.takeTurn(p.turns.searches); err != nil {
		return err
	}
	var matches []logLine
	err := job.scan(p.ctx, 1, hasWanted, func(number int64, stored []byte) bool {
		if hasWanted(logs.Text(stored)) {
			matches = append(matches, parseLine(number, stored))
		}
		return len(matches) <= maxMatches // One more than is shown tells that there are more.
	})
	if err != nil {
		return err
	}
	status := count(len(matches), "line")
	if len(matches) > maxMatches {
		matches = matches[:maxMatches]
		status = "The first " + count(maxMatches, "line")
	}
	return p.show(matchesPage(p, job, matches, status))
}

func downloadLog(p *page, job *shownJob) error {
	p.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	p.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="job-%d.log"`, job.JobID))
	if job.stream == nil {
		return nil
	}
	var stripper logs.Stripper
	hasBegun := false
	err := job.stream(p.ctx, func(block []byte) error {
		hasBegun = true
		return stripper.Write(p.w, block)
	})
	if err != nil && hasBegun {
		panic(http.ErrAbortHandler) //nolint:forbidigo // This cuts the connection, so that a part cannot pass for the whole.
	}
	p.w.Header().Del("Content-Disposition") // This matters only if nothing has been sent, as before the page of an error.
	return err
}
