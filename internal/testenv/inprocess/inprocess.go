//go:build unix

// Package inprocess gives a test a whole server within its own process, on a real database, and makes requests of it
// without a network. Nothing runs in the background until the test asks for it, and there are no runners.
package inprocess

import (
	"baton/internal/server"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/source/actions"
	"baton/internal/storage/blob"
	"baton/internal/storage/cache"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// CatchUp is the server's time between looks for webhooks that did not arrive.
const CatchUp = time.Minute

// Server is a server that lives as long as its test. A test that uses testing/synctest must make it inside the bubble.
type Server struct {
	Parts *server.Parts
	// Admin is the text of a token with that role, which is called "admin".
	Admin string

	tb         testing.TB
	background sync.WaitGroup
}

// New returns a server that has no repository yet.
func New(tb testing.TB) *Server {
	tb.Helper()
	dir := tb.TempDir()
	data := server.Data{DB: databasetest.Open(tb), Blobs: blob.Disk(filepath.Join(dir, server.Blobs)), Key: secrets.NewKey()}
	var err error
	data.Vault, err = secrets.Open(tb.Context(), data.DB, data.Key, false)
	expect.NoError(tb, err)

	config := server.Config{
		Dir:               dir,
		URL:               "http://baton.test",
		Limits:            scheduler.DefaultLimits(),
		ArtifactRetention: 90,
		CacheQuota:        cache.DefaultQuota,
		CatchUp:           CatchUp,
		Actions:           actions.Config{Dir: filepath.Join(dir, "actions"), Offline: true},
		Log:               slog.New(slog.NewTextHandler(tb.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	s := &Server{Parts: server.Assemble(tb.Context(), config, data), tb: tb}
	tb.Cleanup(func() {
		s.background.Wait()
		s.Parts.Close()
	})
	s.Admin = s.Token("admin", access.Admin)
	return s
}

// StartTriggers has the server poll repositories, fire schedules, follow runs and handle webhooks, until the test ends.
func (s *Server) StartTriggers() { s.background.Go(s.Parts.Triggers.Run) }

// StartChecks has the server publish checks, until the test ends.
func (s *Server) StartChecks() { s.background.Go(func() { s.Parts.Checks.Run(s.tb.Context()) }) }

// Token makes a token, and returns its text.
func (s *Server) Token(name string, role access.Role) string {
	s.tb.Helper()
	_, text, err := s.Parts.Access.Create(s.tb.Context(), name, role, 0)
	expect.NoError(s.tb, err)
	return text
}

// Answer is what the server has answered to a request.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Send makes a request with some headers. The route is a method and a path, as in "GET /healthz".
func (s *Server) Send(header http.Header, route, body string) Answer {
	method, path, _ := strings.Cut(route, " ")
	request := httptest.NewRequestWithContext(s.tb.Context(), method, path, strings.NewReader(body))
	maps.Copy(request.Header, header)
	recorder := httptest.NewRecorder()
	s.Parts.Handler.ServeHTTP(recorder, request)
	return Answer{Status: recorder.Code, Header: recorder.Header(), Body: recorder.Body.String()}
}

// As makes a request with a token or, if that is "", with none.
func (s *Server) As(token, route, body string) Answer {
	if token == "" {
		return s.Send(nil, route, body)
	}
	return s.Send(http.Header{"Authorization": {"Bearer " + token}}, route, body)
}

// Do makes a request as the administrator, which must succeed. It returns the answer's body.
func (s *Server) Do(route, body string) string {
	s.tb.Helper()
	answer := s.As(s.Admin, route, body)
	if answer.Status >= http.StatusMultipleChoices {
		s.tb.Fatalf("%s: %d %s", route, answer.Status, answer.Body)
	}
	return answer.Body
}

// Refuses makes a request as the administrator, and checks its status and a part of its message.
func (s *Server) Refuses(route, body string, status int, message string) {
	s.tb.Helper()
	answer := s.As(s.Admin, route, body)
	if answer.Status != status || !strings.Contains(answer.Body, message) {
		s.tb.Errorf("%s: got %d %s, want %d with %q", route, answer.Status, answer.Body, status, message)
	}
}

// Runs returns the server's runs, the oldest first.
func (s *Server) Runs() []store.Run {
	s.tb.Helper()
	var list struct{ Runs []store.Run }
	expect.NoError(s.tb, json.Unmarshal([]byte(s.Do("GET /api/baton/v1/runs?per_page=100", "")), &list))
	slices.Reverse(list.Runs)
	return list.Runs
}

// Add has the server mirror an origin under a name. The server fetches it again only when it is asked to.
func (s *Server) Add(name string, origin *Origin) {
	s.tb.Helper()
	s.Do("POST /api/baton/v1/repos", fmt.Sprintf(`{"name": %q, "url": %q, "poll_seconds": 0}`, name, origin.Dir))
}
