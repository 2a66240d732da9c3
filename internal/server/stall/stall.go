// Package stall drops the peers of an HTTP server that stop reading or sending, and bounds the memory that waits for
// the slow ones. Time counts only while the server waits for the peer, so a long poll or a quiet stream is never cut.
package stall

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"
)

// DefaultTimeout is how long a peer may take to read one piece of an answer, or to send any byte of a body.
const DefaultTimeout = time.Minute

// pieceSize is how much a peer must read for that to count as progress.
const pieceSize = 128 << 10

// Guard watches the requests of one server. It is safe for concurrent use.
type Guard struct {
	timeout time.Duration
	log     *slog.Logger

	mu sync.Mutex
	// waiting has the exchanges that are in a read or a write.
	waiting map[*exchange]wait
	// weighed is when their memory was last added up.
	weighed time.Time
}

// NewGuard returns a guard that drops a peer after a time without progress.
func NewGuard(timeout time.Duration, log *slog.Logger) *Guard {
	return &Guard{timeout: timeout, log: log, waiting: map[*exchange]wait{}}
}

// exchange is one request with its answer. Only its handler uses it, except where that says otherwise.
type exchange struct {
	guard      *Guard
	controller *http.ResponseController
	request    *http.Request
	// bodyDue is zero unless the handler wants the whole body by some moment.
	bodyDue time.Time
	// mostKept is 0 unless the handler has called KeepsAtMost.
	mostKept int

	// The guard's lock covers the rest.
	held    []holding
	dropped bool
}

type exchangeKey struct{}

// Watch returns a handler that passes each request to next, under the guard.
func (g *Guard) Watch(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{guard: g, controller: http.NewResponseController(w)}
		r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
		e.request = r
		if r.Body != http.NoBody {
			r.Body = &body{ReadCloser: r.Body, exchange: e}
			// HTTP/1 reads the rest of a body that the handler leaves, before it answers.
			if r.ProtoMajor == 1 {
				_ = e.controller.SetReadDeadline(time.Now().Add(g.timeout))
			}
		}
		next.ServeHTTP(writer{ResponseWriter: w, exchange: e}, r)
		_ = e.controller.SetWriteDeadline(time.Now().Add(g.timeout)) // This is for what is still buffered.
	})
}

// writer is a response in which each piece has a deadline.
type writer struct {
	http.ResponseWriter
	exchange *exchange
}

// Unwrap is for http.ResponseController.
func (w writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w writer) Write(p []byte) (int, error) {
	written := 0
	for {
		err := w.exchange.await(writing, len(p), func() error {
			n, err := w.ResponseWriter.Write(p[written:min(written+pieceSize, len(p))])
			written += n
			return err
		})
		if err != nil || written == len(p) {
			return written, err
		}
	}
}

// SetReadDeadline is for http.ResponseController. A handler's own deadline for the whole body holds beside the guard's.
func (w writer) SetReadDeadline(deadline time.Time) error {
	w.exchange.bodyDue = deadline
	return nil
}

// FlushError is for http.ResponseController.
func (w writer) FlushError() error { return w.exchange.await(writing, 0, w.exchange.controller.Flush) }

// Flush implements http.Flusher.
func (w writer) Flush() { _ = w.FlushError() } // The next write fails too.

// body is a request's body in which each read has a deadline.
type body struct {
	io.ReadCloser
	exchange *exchange
	// received counts the bytes so far, and ended says that there are no more.
	received int
	ended    bool
}

func (b *body) Read(p []byte) (int, error) {
	if b.ended { // HTTP/1 now reads by itself to notice a peer that leaves. A deadline would end the request's context.
		return 0, io.EOF
	}
	n := 0
	err := b.exchange.await(reading, b.kept(), func() error {
		var err error
		n, err = b.ReadCloser.Read(p)
		return err
	})
	b.received += n
	b.ended = err == io.EOF //nolint:errorlint // A reader returns this very value.
	return n, err
}

// kept returns how much of the body the handler is taken to have in memory. Uploads go to the blob store as they come.
func (b *body) kept() int {
	if method := b.exchange.request.Method; method == http.MethodPut || method == http.MethodPatch {
		return 0
	}
	if most := b.exchange.mostKept; most > 0 {
		return min(b.received, most)
	}
	return b.received
}

// direction says what an exchange waits for.
type direction bool

const (
	reading direction = false
	writing direction = true
)

// setDeadline may be called by any goroutine, while the handler has not returned.
func (e *exchange) setDeadline(d direction, deadline time.Time) {
	// These fail only for a request that has no connection.
	if d == writing {
		_ = e.controller.SetWriteDeadline(deadline)
	} else {
		_ = e.controller.SetReadDeadline(deadline)
	}
}

// await does one read or write under a deadline. Size is the memory that waits with it.
func (e *exchange) await(d direction, size int, transfer func() error) error {
	now := time.Now()
	deadline := now.Add(e.guard.timeout)
	if d == reading && !e.bodyDue.IsZero() && e.bodyDue.Before(deadline) {
		deadline = e.bodyDue
	}
	e.setDeadline(d, deadline)
	if !e.guard.enter(e, wait{direction: d, since: now, size: int64(size)}) {
		e.setDeadline(d, longAgo())
		return os.ErrDeadlineExceeded
	}
	err := transfer()
	e.guard.leave(e)

	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), err != nil && time.Now().After(deadline): // HTTP/2 has errors of its own.
		e.guard.log.Info("dropped a peer that made no progress", "address", e.request.RemoteAddr, "path", e.path())
	case d == reading && err == nil && e.request.ProtoMajor == 1: // The deadline stays for what the handler may leave.
	default:
		e.setDeadline(d, time.Time{}) // In HTTP/2 it would strike even while nothing waits.
	}
	return err
}

// path returns the request's path for the log. The query is left out, since it can hold a signature.
func (e *exchange) path() string {
	const maxLogged = 200
	path := e.request.URL.Path
	return path[:min(len(path), maxLogged)]
}

func longAgo() time.Time { return time.Unix(1, 0) }
