// Package download fetches a file over a bad network: it gives up on a stall and
// never on total time, resumes where it can, and waits as the server asks.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// longWait is the shortest delay that Policy.Waiting is told about.
const longWait = 2 * time.Second

// Policy says how hard to try.
type Policy struct {
	// Tries is how many requests in a row may bring the file no further.
	Tries int
	// Stall is how long a connection may stay silent.
	Stall time.Duration
	// Backoff is the first pause. Each is about twice the one before.
	Backoff time.Duration
	// MaxWait is the longest pause that a server may ask for.
	MaxWait time.Duration
	// Waiting, if set, gets a line before each request that follows a long silence or pause.
	Waiting func(line string)
}

// DefaultPolicy rides out about a quarter of a minute of refusals, or three minutes of silence.
func DefaultPolicy() Policy {
	return Policy{Tries: 6, Stall: 30 * time.Second, Backoff: 500 * time.Millisecond, MaxWait: 5 * time.Minute}
}

// Impatient returns a policy that gives up much sooner. It is for a download that has a substitute.
func (p Policy) Impatient() Policy {
	p.Tries = min(p.Tries, 2)
	p.Stall /= 6
	p.Backoff /= 2
	p.MaxWait /= 60
	return p
}

// Pause returns how long to wait after so many failures in a row, with jitter.
func (p Policy) Pause(failures int) time.Duration {
	backoff := p.Backoff << max(failures-1, 0)
	return backoff/2 + rand.N(backoff/2+1)
}

// Request is one file to fetch.
type Request struct {
	URL           string
	Authorization string
	// Limit is the most bytes that the file may have.
	Limit int64
	// Accept checks the complete file. Its error starts the download again, unless it is Final.
	Accept func(file *os.File) error
}

// Final marks an error that another attempt would only repeat.
type Final struct{ Err error }

func (f Final) Error() string { return f.Err.Error() }
func (f Final) Unwrap() error { return f.Err }

// Refused is an answer such as 401, 403 or 404, which is not tried again.
type Refused struct {
	URL    string
	Status int
}

func (r *Refused) Error() string {
	return fmt.Sprintf("%s answered %d %s", r.URL, r.Status, http.StatusText(r.Status))
}

// Unreachable is a download whose attempts ran out.
type Unreachable struct {
	URL     string
	Tries   int
	Reasons []string
	// Answered is true if the server is there: some request got a status from it.
	Answered bool
	// Throttled is true if the server asked to be left alone, so other requests would fare no better.
	Throttled bool
	// Last is why the last attempt failed.
	Last error
}

func (u *Unreachable) Error() string {
	return fmt.Sprintf("%s (%d× %s)", strings.Join(u.Reasons, "; "), u.Tries, u.URL)
}

// Fetch downloads into file, which must be empty.
func (p Policy) Fetch(ctx context.Context, request Request, file *os.File) error {
	t := transfer{request: request, policy: p, file: file}
	failure := &Unreachable{URL: Redact(request.URL)}
	var furthest int64
	// fruitless counts the requests in a row that have brought the file no further.
	for fruitless := 1; ; fruitless++ {
		began := time.Now()
		wait, err := t.requestOnce(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil || isPermanent(err) {
			return err
		}

		reason := describe(err)
		failure.Tries++
		if !slices.Contains(failure.Reasons, reason) {
			failure.Reasons = append(failure.Reasons, reason)
		}
		if t.size > furthest && t.validator != "" {
			furthest = t.size
			fruitless = 0
		}
		if fruitless >= p.Tries || wait > p.MaxWait {
			failure.Answered = t.answered
			failure.Throttled = wait > 0
			failure.Last = err
			return failure
		}

		wait = max(wait, p.Pause(fruitless))
		if p.Waiting != nil && time.Since(began)+wait >= longWait {
			p.Waiting(fmt.Sprintf("%s: %s; trying again in %v", failure.URL, reason, wait.Round(100*time.Millisecond)))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
	}
}

// isPermanent reports whether another request would fail in the same way.
func isPermanent(err error) bool {
	_, refused := errors.AsType[*Refused](err)
	_, final := errors.AsType[Final](err)
	_, onDisk := errors.AsType[*fs.PathError](err)
	return refused || final || onDisk
}

// Text downloads a small file into memory, by way of a temporary one.
func (p Policy) Text(ctx context.Context, request Request) (string, error) {
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return "", err
	}
	// Without a name, the file goes even if this process is killed. Windows removes it only once it is closed.
	if os.Remove(file.Name()) != nil {
		defer func() { _ = os.Remove(file.Name()) }()
	}
	defer file.Close()
	if err := p.Fetch(ctx, request, file); err != nil {
		return "", err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	data, err := io.ReadAll(file)
	return string(data), err
}

// Redact drops the parts of a URL that can hold credentials.
func Redact(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "an invalid URL"
	}
	parsed.User = nil
	parsed.RawQuery = ""
	return parsed.String()
}

// describe returns the reason in an error. It drops what differs between requests, such as ports,
// and the URL of a redirect, which can hold a token.
func describe(err error) string {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot look up " + lookup.Name
	}
	if inner, ok := errors.AsType[*net.OpError](err); ok {
		err = inner.Err
	}
	return err.Error()
}
