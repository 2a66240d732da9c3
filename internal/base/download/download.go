// Package download fetches a file over a bad network: it gives up on a stall and
// never on total time, resumes where it can, and waits as the server asks.
package download

import (
	"cmp"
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
	"strconv"
	"strings"
	"sync"
	"time"
)

// longWait is the shortest delay that is worth a word.
const longWait = 2 * time.Second

// Policy says how hard to try.
type Policy struct {
	// Attempts counts the tries in a row that bring the file no further.
	Attempts int
	// Stall is how long a connection may stay silent.
	Stall time.Duration
	// Backoff is the first pause. Each is about twice the one before.
	Backoff time.Duration
	// MaxWait is the longest pause that a server may ask for.
	MaxWait time.Duration
	// Waiting, if set, gets a line before each try that follows a long silence or pause.
	Waiting func(line string)
}

// DefaultPolicy rides out about a quarter of a minute of refusals, or three minutes of silence.
func DefaultPolicy() Policy {
	return Policy{Attempts: 6, Stall: 30 * time.Second, Backoff: 500 * time.Millisecond, MaxWait: 5 * time.Minute}
}

// Impatient returns the policy for a download that there is a substitute for.
func (p Policy) Impatient() Policy {
	p.Attempts = min(p.Attempts, 2)
	p.Stall = p.Stall / 6
	p.Backoff = p.Backoff / 2
	p.MaxWait = p.MaxWait / 60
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
	URL      string
	Attempts int
	Reasons  []string
	// Answered tells that the server is there: some attempt got a status from it.
	Answered bool
	// Throttled tells that it asked to be left alone, so other requests would fare no better.
	Throttled bool
	// Last is why the last attempt failed.
	Last error
}

func (u *Unreachable) Error() string {
	return fmt.Sprintf("%s (%d× %s)", strings.Join(u.Reasons, "; "), u.Attempts, u.URL)
}

// client honours the proxy variables. Compression is off so that offsets mean the same on every attempt.
var client = sync.OnceValue(func() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy:              http.ProxyFromEnvironment,
		DisableCompression: true,
		IdleConnTimeout:    30 * time.Second,
	}}
})

// Fetch downloads into file, which must be empty.
func (p Policy) Fetch(ctx context.Context, request Request, file *os.File) error {
	t := transfer{Request: request, policy: p, file: file}
	failure := &Unreachable{URL: Redact(request.URL)}
	var furthest int64
	for fruitless := 1; ; fruitless++ {
		began := time.Now()
		wait, err := t.attempt(ctx)
		_, refused := errors.AsType[*Refused](err)
		_, final := errors.AsType[Final](err)
		_, onDisk := errors.AsType[*fs.PathError](err)
		if err == nil || refused || final || onDisk || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		failure.Attempts++
		if !slices.Contains(failure.Reasons, describe(err)) {
			failure.Reasons = append(failure.Reasons, describe(err))
		}
		if t.size > furthest && t.validator != "" {
			furthest = t.size
			fruitless = 0
		}
		if fruitless >= p.Attempts || wait > p.MaxWait {
			failure.Answered = t.answered
			failure.Throttled = wait > 0
			failure.Last = err
			return failure
		}
		wait = max(wait, p.Pause(fruitless))
		if p.Waiting != nil && time.Since(began)+wait >= longWait {
			p.Waiting(fmt.Sprintf("%s: %s; trying again in %v", failure.URL, describe(err), wait.Round(100*time.Millisecond)))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
	}
}

// Text downloads a small file into memory, by way of a temporary one.
func (p Policy) Text(ctx context.Context, request Request) (string, error) {
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return "", err
	}
	defer func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}()
	if err := p.Fetch(ctx, request, file); err != nil {
		return "", err
	}
	data, err := os.ReadFile(file.Name())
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

// describe drops what differs between attempts, and a redirect's URL, which can hold a token.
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

// transfer is a download in progress.
type transfer struct {
	Request
	policy Policy
	file   *os.File
	size   int64
	// validator is the ETag under which what we have can be continued.
	validator string
	answered  bool
}

// attempt makes one request. It also returns how long the server asked to be left alone.
func (t *transfer) attempt(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(t.policy.Stall, func() { cancel(fmt.Errorf("no data for %v", t.policy.Stall)) })
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.URL, nil)
	if err != nil {
		return 0, Final{errors.New(describe(err))}
	}
	request.Header.Set("User-Agent", "baton")
	if t.Authorization != "" {
		request.Header.Set("Authorization", t.Authorization)
	}
	if t.size > 0 && t.validator != "" {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", t.size))
		request.Header.Set("If-Range", t.validator)
	}
	response, err := client().Do(request)
	if err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	t.answered = true
	if wait, err := t.judge(response); err != nil {
		return wait, err
	}
	if err := t.receive(response, watchdog); err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	watchdog.Stop()
	if t.Accept != nil {
		_, err = t.file.Seek(0, io.SeekStart)
		if err == nil {
			err = t.Accept(t.file)
		}
		t.validator = ""
	}
	return 0, err
}

// judge decides from the headers whether the body starts the file, continues it, or is an error.
func (t *transfer) judge(response *http.Response) (time.Duration, error) {
	status := response.StatusCode
	switch {
	case status == http.StatusOK:
		t.size = 0
		t.validator = response.Header.Get("ETag")
		if strings.HasPrefix(t.validator, "W/") {
			t.validator = ""
		}
		return 0, nil
	case status == http.StatusPartialContent && strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.size)):
		return 0, nil
	case status == http.StatusPartialContent, status == http.StatusRequestedRangeNotSatisfiable:
		t.validator = ""
		return 0, errors.New("could not resume")
	}
	wait, limited := rateLimit(response)
	switch {
	case limited && wait > t.policy.MaxWait:
		return wait, errors.New("rate limited for longer than " + t.policy.MaxWait.String())
	case limited && status < http.StatusInternalServerError:
		return wait, errors.New("rate limited")
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
		return wait, fmt.Errorf("%d %s", status, http.StatusText(status))
	}
	return 0, &Refused{Redact(t.URL), status}
}

// rateLimit follows https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api#exceeding-the-rate-limit.
func rateLimit(response *http.Response) (wait time.Duration, limited bool) {
	header := response.Header
	status := response.StatusCode
	if status != http.StatusForbidden && status != http.StatusTooManyRequests && status < http.StatusInternalServerError {
		return 0, false
	}
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if moment, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(moment), true
	}
	if reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64); err == nil && header.Get("X-RateLimit-Remaining") == "0" {
		return time.Until(time.Unix(reset, 0)), true
	}
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 4096)); strings.Contains(string(body), "secondary rate limit") {
		return time.Minute, true
	}
	return 0, status == http.StatusTooManyRequests
}

func (t *transfer) receive(response *http.Response, watchdog *time.Timer) error {
	tooLarge := Final{fmt.Errorf("%s is larger than the limit of %d MiB", Redact(t.URL), t.Limit>>20)}
	if t.size+response.ContentLength > t.Limit {
		return tooLarge
	}
	if err := t.file.Truncate(t.size); err != nil {
		return err
	}
	for buffer := make([]byte, 64<<10); ; {
		watchdog.Reset(t.policy.Stall)
		n, readErr := response.Body.Read(buffer)
		if _, err := t.file.WriteAt(buffer[:n], t.size); err != nil {
			return err
		}
		t.size += int64(n)
		switch {
		case t.size > t.Limit:
			return tooLarge
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil:
			return readErr
		}
	}
}
