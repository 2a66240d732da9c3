package github_test

import (
	"baton/internal/base/download"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"baton/internal/forge"
	"baton/internal/forge/github"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// stub is a GitHub on loopback. It answers 404 for each route that it has no answer for.
type stub struct {
	address *url.URL
	routes  *http.ServeMux

	mu sync.Mutex
	// bodies holds what was sent to each route.
	bodies map[string][]string
}

// serve starts a stub with a fixed answer for each route. A route is a method and a path below the API's root.
func serve(t *testing.T, answers map[string]string) *stub {
	t.Helper()
	s := &stub{routes: http.NewServeMux(), bodies: map[string][]string{}}
	for route, answer := range answers {
		s.routes.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.bodies[route] = append(s.bodies[route], strings.TrimSpace(string(body)))
			_, _ = io.WriteString(w, answer)
		})
	}
	server := httptest.NewServer(http.StripPrefix("/api/v3", s.routes))
	t.Cleanup(server.Close)
	s.address = &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
	return s
}

func (s *stub) sent(route string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bodies[route]
}

var privateKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

const (
	tokensRoute = "POST /app/installations/5/access_tokens"
	secret      = "s"
)

// serveApp starts a stub on which App 7 is installed on o/r, and returns that App.
func serveApp(t *testing.T, answers map[string]string) (*stub, forge.App) {
	t.Helper()
	answers["GET /repos/o/r/installation"] = `{"id":5,"permissions":{"contents":"read","pull_requests":"write"}}`
	answers[tokensRoute] = `{"token":"made","expires_at":"2999-01-01T00:00:00Z"}`
	s := serve(t, answers)

	key, err := privateKey()
	if err != nil {
		t.Fatal(err)
	}
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	credentials := forge.Credentials{AppID: 7, Slug: "ci", PrivateKey: string(pem.EncodeToMemory(block)), WebhookSecret: secret}
	f, err := github.New(s.address, credentials)
	if err != nil {
		t.Fatal(err)
	}
	return s, f.(forge.App)
}

func signed(secret, event, body string) http.Header {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return http.Header{"X-Github-Event": {event}, "X-Hub-Signature-256": {"sha256=" + hex.EncodeToString(mac.Sum(nil))}}
}

func TestWhatAWebhookMeans(t *testing.T) {
	_, app := serveApp(t, map[string]string{})
	if _, err := app.Receive(signed("other", "push", "{}"), []byte("{}")); !errors.Is(err, forge.ErrForged) {
		t.Errorf("another secret's signature gives %v", err)
	}

	const (
		byApp    = `{"sender":{"login":"ci[bot]"}}`
		ownCheck = `{"check_run":{"app":{"id":7}},`
	)
	for _, c := range []struct {
		event, body, want string
		own               bool
	}{
		{event: "push", body: "{}", want: "push"},
		{event: "push", body: byApp, want: "push", own: true},
		{event: "repository_dispatch", body: byApp, want: "repository_dispatch"},
		{event: "check_run", body: `{"check_run":{"app":{"id":8}},"action":"rerequested"}`, want: "check_run"},
		{event: "check_run", body: ownCheck + `"action":"created"}`, want: ""},
		{event: "check_run", body: ownCheck + `"action":"rerequested"}`, want: forge.RerunEvent},
		{
			event: "check_run",
			body:  ownCheck + `"action":"requested_action","requested_action":{"identifier":"approve"}}`,
			want:  forge.ApproveEvent,
		},
	} {
		got, err := app.Receive(signed(secret, c.event, c.body), []byte(c.body))
		if err != nil || got.Event != c.want || got.Own != c.own {
			t.Errorf("%s with %s gives %+v, %v", c.event, c.body, got, err)
		}
	}
}

func TestAJobsTokenAsksForNoMoreThanTheInstallationHas(t *testing.T) {
	s, app := serveApp(t, map[string]string{})
	wanted := map[string]string{"contents": "write", "pull-requests": "read", "issues": "write"}
	if token, err := app.JobToken(t.Context(), forge.Repository{Name: "o/r"}, wanted); err != nil || token.Text != "made" {
		t.Fatalf("got %+v, %v", token, err)
	}
	const want = `{"repositories":["r"],"permissions":{"contents":"read","metadata":"read","pull_requests":"read"}}`
	if got := s.sent(tokensRoute); !slices.Equal(got, []string{want}) {
		t.Errorf("it asked for %s", got)
	}

	_, err := app.JobToken(t.Context(), forge.Repository{Name: "o/other"}, wanted)
	if err == nil || !strings.Contains(err.Error(), "the App is not installed on o/other") {
		t.Errorf("another repository gives %v", err)
	}
}

func TestAnnotationsGoInBatchesAndNeverTwice(t *testing.T) {
	const (
		create = "POST /repos/o/r/check-runs"
		list   = "GET /repos/o/r/commits/c/check-runs"
		update = "PATCH /repos/o/r/check-runs/9"
	)
	for _, test := range []struct {
		inDoubt bool
		want    []int
	}{
		{inDoubt: false, want: []int{50, 50, 20}},
		{inDoubt: true, want: []int{50, 20}}, // GitHub has the first 50 already.
	} {
		s, app := serveApp(t, map[string]string{
			create: `{"id":9}`,
			update: `{}`,
			list:   `{"check_runs":[{"id":9,"external_id":"x","output":{"annotations_count":50}}]}`,
		})
		check := forge.Check{Repository: forge.Repository{Name: "o/r"}, Commit: "c", ID: "x", InDoubt: test.inDoubt}
		check.Annotations = make([]result.Annotation, 120)
		if id, err := app.Publish(t.Context(), check); id != 9 || err != nil {
			t.Fatalf("got %d, %v", id, err)
		}

		var batches []int
		for _, body := range slices.Concat(s.sent(create), s.sent(update)) {
			batches = append(batches, strings.Count(body, "annotation_level"))
		}
		if !slices.Equal(batches, test.want) {
			t.Errorf("with InDoubt %t, the batches are %v", test.inDoubt, batches)
		}
	}
}

func TestARefusedTokenIsReplacedOnce(t *testing.T) {
	s, app := serveApp(t, map[string]string{})
	s.routes.HandleFunc("GET /repos/o/r", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	_, err := app.Repository(t.Context(), forge.Repository{Name: "o/r"})
	if made := len(s.sent(tokensRoute)); forge.StatusOf(err) != http.StatusUnauthorized || made != 2 {
		t.Errorf("it made %d tokens, and gave %v", made, err)
	}
}

func TestARateLimitSaysWhenToTryAgain(t *testing.T) {
	s := serve(t, nil)
	s.routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusForbidden)
	})
	err := github.Probe(t.Context(), s.address, "t")
	if wait := time.Until(forge.Backoff(err, 0)); wait < 9*time.Minute || wait > 10*time.Minute {
		t.Errorf("it waits %s after %v", wait, err)
	}
}

func TestParseRun(t *testing.T) {
	const run = "https://www.GitHub.com/o/r/actions/runs/1"
	for address, want := range map[string]string{
		run:                  "{https://github.com o/r 1 0 0}",
		run + "/attempts/2":  "{https://github.com o/r 1 2 0}",
		run + "/job/3?pr=40": "{https://github.com o/r 1 0 3}",
	} {
		if got, err := github.ParseRun(address); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s gives %v, %v", address, got, err)
		}
	}
	for _, address := range []string{run + "x", "https://example.test/o/r/pull/1", "https://me@example.test/o/r/actions/runs/1"} {
		if _, err := github.ParseRun(address); err == nil {
			t.Errorf("%s is accepted", address)
		}
	}
}

func TestARunWhoseLogIsGoneIsExplainedByItsAnnotations(t *testing.T) {
	s := serve(t, map[string]string{
		"GET /repos/o/r/actions/runs/1/jobs":      `{"jobs":[{"id":2,"name":"test","conclusion":"failure"}]}`,
		"GET /repos/o/r/check-runs/2/annotations": `[{"annotation_level":"failure","message":"KeyError: 3"}]`,
	})
	run := github.Run{Site: s.address, Repository: "o/r", ID: 1}
	reader := github.Reader{Run: run, Token: "t", Policy: download.DefaultPolicy()}
	records, err := reader.Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	if findings := diagnose.Explain(records, nil).Findings; len(findings) != 1 || findings[0].Summary != "KeyError: 3" {
		t.Errorf("the findings are %+v", findings)
	}
	if len(reader.Notices) != 1 || !strings.HasPrefix(reader.Notices[0], "Some logs are not there") {
		t.Errorf("the notices are %q", reader.Notices)
	}
}
