package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	mebibyte   = 1 << 20
	bufferSize = 64 << 10
	// maxErrorBody is how much of a refusal is searched for the mention of a rate limit.
	maxErrorBody = 4096
)

// client honours the proxy variables. Compression is off so that offsets mean the same on every attempt.
var client = sync.OnceValue(func() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy:              http.ProxyFromEnvironment,
		DisableCompression: true,
		IdleConnTimeout:    30 * time.Second,
	}}
})

// transfer is a download in progress.
type transfer struct {
	request Request
	policy  Policy
	file    *os.File
	// size is how many bytes of the file have arrived.
	size int64
	// validator is the ETag under which those bytes can be continued, or "" if they cannot.
	validator string
	// answered is true once the server has sent any status.
	answered bool
}

// requestOnce makes one request. With an error, it also returns how long the server asked to be left alone.
func (t *transfer) requestOnce(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(t.policy.Stall, func() { cancel(fmt.Errorf("no data for %v", t.policy.Stall)) })
	defer watchdog.Stop()

	request, err := t.newRequest(ctx)
	if err != nil {
		return 0, err
	}
	response, err := client().Do(request)
	if err != nil {
		return 0, causeOf(ctx, err)
	}
	defer response.Body.Close()
	t.answered = true

	if wait, err := t.judge(response); err != nil {
		return wait, err
	}
	if err := t.receive(response, watchdog); err != nil {
		return 0, causeOf(ctx, err)
	}
	watchdog.Stop()
	return 0, t.accept()
}

// causeOf returns why ctx has ended, such as a stall, or else err.
func causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// newRequest asks for the rest of the file if it can be continued, and else for all of it.
func (t *transfer) newRequest(ctx context.Context) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.request.URL, nil)
	if err != nil {
		return nil, Final{errors.New(describe(err))}
	}
	request.Header.Set("User-Agent", "baton")
	if t.request.Authorization != "" {
		request.Header.Set("Authorization", t.request.Authorization)
	}
	if t.size > 0 && t.validator != "" {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", t.size))
		request.Header.Set("If-Range", t.validator)
	}
	return request, nil
}

// accept has the caller check the complete file.
func (t *transfer) accept() error {
	if t.request.Accept == nil {
		return nil
	}
	t.validator = "" // A file that is rejected must be fetched from its start.
	if _, err := t.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return t.request.Accept(t.file)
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
	case status == http.StatusPartialContent && t.isContinuedBy(response):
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
	return 0, &Refused{URL: Redact(t.request.URL), Status: status}
}

func (t *transfer) isContinuedBy(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.size))
}

// rateLimit reports whether a response says to slow down, and for how long.
// It follows https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api#exceeding-the-rate-limit.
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
	exhausted := header.Get("X-RateLimit-Remaining") == "0"
	if reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64); err == nil && exhausted {
		return time.Until(time.Unix(reset, 0)), true
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	if strings.Contains(string(body), "secondary rate limit") {
		return time.Minute, true
	}
	return 0, status == http.StatusTooManyRequests
}

// receive appends the body to the file, and resets the watchdog before each read.
func (t *transfer) receive(response *http.Response, watchdog *time.Timer) error {
	tooLarge := Final{fmt.Errorf("%s is larger than the limit of %d MiB", Redact(t.request.URL), t.request.Limit/mebibyte)}
	if t.size+response.ContentLength > t.request.Limit {
		return tooLarge
	}
	if err := t.file.Truncate(t.size); err != nil {
		return err
	}
	buffer := make([]byte, bufferSize)
	for {
		watchdog.Reset(t.policy.Stall)
		n, readErr := response.Body.Read(buffer)
		if _, err := t.file.WriteAt(buffer[:n], t.size); err != nil {
			return err
		}
		t.size += int64(n)
		switch {
		case t.size > t.request.Limit:
			return tooLarge
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil:
			return readErr
		}
	}
}
