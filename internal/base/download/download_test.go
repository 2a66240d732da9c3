package download_test

import (
	"baton/internal/base/download"
	"baton/internal/testenv"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// fetch downloads from a server that gives its n-th answer as told.
func fetch(t *testing.T, answer func(n int, w http.ResponseWriter, r *http.Request)) (text string, requests int, err error) {
	t.Helper()
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(int(count.Add(1)), w, r)
	}))
	defer server.Close()
	policy := download.Policy{Tries: 3, Stall: time.Minute, Backoff: time.Millisecond, MaxWait: 10 * time.Second}
	text, err = policy.Text(t.Context(), download.Request{URL: server.URL + "/file?token=s3cret", Limit: 100})
	if err != nil && strings.Contains(err.Error(), "s3cret") {
		t.Errorf("the error shows the query: %v", err)
	}
	return text, int(count.Load()), err
}

func rateLimit(remaining, reset string) http.Header {
	return http.Header{"X-Ratelimit-Remaining": {remaining}, "X-Ratelimit-Reset": {reset}}
}

func TestWhichAnswersAreTriedAgain(t *testing.T) {
	soon := fmt.Sprint(time.Now().Unix())
	late := fmt.Sprint(time.Now().Add(time.Hour).Unix())
	for _, c := range []struct {
		status   int
		header   http.Header
		requests int
		refused  bool
	}{
		{status: 401, requests: 1, refused: true},
		{status: 403, requests: 1, refused: true},
		{status: 404, header: http.Header{"Retry-After": {"0"}}, requests: 1, refused: true},
		{status: 403, header: rateLimit("7", soon), requests: 1, refused: true},
		{status: 403, header: rateLimit("0", soon), requests: 3},
		{status: 403, header: rateLimit("0", late), requests: 1},
		{status: 403, header: http.Header{"Retry-After": {"0"}}, requests: 3},
		{status: 429, requests: 3},
		{status: 503, requests: 3},
	} {
		_, requests, err := fetch(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
			for name, values := range c.header {
				w.Header()[name] = values
			}
			w.WriteHeader(c.status)
		})
		if _, refused := errors.AsType[*download.Refused](err); err == nil || requests != c.requests || refused != c.refused {
			t.Errorf("%d %v: %d requests, %v", c.status, c.header, requests, err)
		}
	}
}

func TestRetryAfterIsWaitedOut(t *testing.T) {
	testenv.Slow(t)
	notBefore := time.Now().Add(time.Second)
	text, requests, err := fetch(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		if time.Now().Before(notBefore) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, "ok")
	})
	if text != "ok" || requests > 2 || err != nil {
		t.Errorf("%q after %d requests: %v", text, requests, err)
	}
}

func TestAConnectionThatKeepsBreakingStillGetsThere(t *testing.T) {
	const content = "abcdefghijkl"
	text, requests, err := fetch(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		from := 0
		w.Header().Set("ETag", `"1"`)
		_, scanErr := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		w.Header().Set("Content-Length", fmt.Sprint(len(content)-from))
		if scanErr == nil {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-11/12", from))
			w.WriteHeader(http.StatusPartialContent)
		}
		fmt.Fprint(w, content[from:from+1])
	})
	if text != content || requests != len(content) || err != nil {
		t.Errorf("%q after %d requests: %v", text, requests, err)
	}
}

func TestAFileThatChangedStartsAgain(t *testing.T) {
	text, _, err := fetch(t, func(n int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, n))
		if n > 1 {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader("new"))
			return
		}
		w.Header().Set("Content-Length", "50")
		fmt.Fprint(w, "o")
	})
	if text != "new" || err != nil {
		t.Errorf("%q, %v", text, err)
	}
}

func TestTooLarge(t *testing.T) {
	_, requests, err := fetch(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat("x", 100_000))
	})
	if requests != 1 || err == nil || !strings.Contains(err.Error(), "larger than the limit") {
		t.Errorf("%d requests: %v", requests, err)
	}
}
