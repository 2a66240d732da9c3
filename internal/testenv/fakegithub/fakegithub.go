// Package fakegithub stands in for GitHub on loopback. It follows GitHub's published description of
// its REST API, refuses what that refuses, and fails a test whose client ignores a rate limit.
package fakegithub

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Object is a JSON object.
type Object = map[string]any

// What the hub has from the start.
const (
	Repository   = "acme/models"
	RepositoryID = 4242
	OwnerID      = 42
	AppID        = 77
	Bot          = "baton-acme[bot]"
	Secret       = "the webhook's secret"
	// PlainToken is a personal access token.
	PlainToken = "ghp_plain"
)

// State is what a test may read and change, within Hub.With.
type State struct {
	// Webhook is where events go, and Installed what the App may do.
	Webhook   string
	Installed map[string]string
	TokenLife time.Duration
	Tokens    []*Token
	Checks    []*Check
	Statuses  []Object
	Pulls     map[int]*Pull
	// Trouble, if set, chooses how a request fails.
	Trouble func(r *http.Request) Trouble
	// Requests holds "METHOD PATH" of each request that was served.
	Requests []string

	deliveries   []Object
	limitedUntil time.Time
	writes       []time.Time
	code         string
}

// Hub has one repository, which is the folder Dir.
type Hub struct {
	tb       testing.TB
	URL, Dir string
	key      *rsa.PrivateKey
	mu       sync.Mutex
	state    State
	place    atomic.Pointer[Place]
}

// Trouble is a way in which GitHub fails.
type Trouble int

// The troubles. After LostAnswer the request has had its effect.
const (
	None Trouble = iota
	Down
	LostAnswer
	PrimaryLimit
	SecondaryLimit
)

var appKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// New starts a hub for the git repository in a folder. It serves until the test ends.
func New(tb testing.TB, dir string) *Hub {
	tb.Helper()
	key, err := appKey()
	if err != nil {
		tb.Fatal(err)
	}
	git, err := exec.LookPath("git")
	if err != nil {
		tb.Fatal(err)
	}
	h := &Hub{
		tb:  tb,
		Dir: dir,
		key: key,
		state: State{
			TokenLife: time.Hour,
			Pulls:     map[int]*Pull{},
			Installed: map[string]string{
				"metadata":      "read",
				"checks":        "write",
				"contents":      "write",
				"pull_requests": "write",
				"issues":        "write",
				"packages":      "read",
			},
		},
	}
	h.Move(Place{Name: Repository, OwnerID: OwnerID})
	mux := http.NewServeMux()
	h.routeApp(mux)
	h.routeRepository(mux)
	h.routeGit(mux, git)
	server := httptest.NewServer(h.resolveNames(mux, git))
	tb.Cleanup(server.Close)
	h.URL = server.URL
	return h
}

const gitPrefix = "/" + Repository + ".git"

func gitBackend(git, dir string) http.Handler {
	return &cgi.Handler{
		Path: git,
		Args: []string{"-c", "http.receivepack=true", "http-backend"},
		Root: gitPrefix,
		Env:  []string{"GIT_PROJECT_ROOT=" + dir + "/.git", "GIT_HTTP_EXPORT_ALL=1"},
	}
}

// routeGit serves the repository to git, for tokens that may read or write its contents.
func (h *Hub) routeGit(mux *http.ServeMux, git string) {
	backend := gitBackend(git, h.Dir)
	mux.HandleFunc(gitPrefix+"/", func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := r.BasicAuth()
		level := "read"
		if strings.Contains(r.URL.String(), "receive-pack") {
			level = "write"
		}
		allowed := false
		h.With(func(s *State) { allowed = s.refusal(token, "contents", level) == 0 })
		if !allowed {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, r)
	})
}

// With calls a function that may read and change the hub's state.
func (h *Hub) With(use func(*State)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	use(&h.state)
}

// request decorates a request to the API with the locked state, so that a handler needs one argument.
type request struct {
	*http.Request
	*State
	token  string
	body   Object
	header http.Header
}

func problem(status int, message string) (int, any) { return status, Object{"message": message} }

func invalid(field string) (int, any) {
	return http.StatusUnprocessableEntity, Object{
		"message": "Validation Failed",
		"errors":  []Object{{"field": field, "code": "invalid"}},
	}
}

// route adds a route to the API. Its needs are "SCOPE:LEVEL" for a token with that permission, "app" for the App itself,
// or "" for nothing.
func (h *Hub) route(mux *http.ServeMux, pattern, needs string, answer func(request) (int, any)) {
	mux.HandleFunc(strings.Replace(pattern, " ", " /api/v3", 1), func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		in := request{
			Request: r,
			State:   &h.state,
			token:   strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
			header:  w.Header(),
		}
		_ = json.NewDecoder(r.Body).Decode(&in.body) // Many requests have no body.
		status, body := h.serve(in, needs, answer)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	})
}

func (h *Hub) serve(r request, needs string, answer func(request) (int, any)) (int, any) {
	trouble := None
	now := time.Now()
	if r.Trouble != nil {
		trouble = r.Trouble(r.Request)
	}
	scope, level, _ := strings.Cut(needs, ":")
	if level == "write" {

		const writesPerMinute = 80
		r.writes = append(slices.DeleteFunc(r.writes, func(at time.Time) bool { return now.Sub(at) > time.Minute }), now)
		if now.Before(r.limitedUntil) || len(r.writes) > writesPerMinute {
			h.tb.Errorf("%s %s broke a rate limit", r.Method, r.URL.Path)
		}
	}
	const docs = "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api"
	switch {
	case r.UserAgent() == "":
		return problem(http.StatusForbidden, "Please make sure your request has a User-Agent header")
	case trouble == Down:
		return problem(http.StatusServiceUnavailable, "Service Unavailable")
	case trouble == PrimaryLimit:
		r.limitedUntil = now.Truncate(time.Second).Add(time.Second)
		maps.Copy(r.header, http.Header{
			"X-Ratelimit-Limit":     {"5000"},
			"X-Ratelimit-Remaining": {"0"},
			"X-Ratelimit-Reset":     {fmt.Sprint(r.limitedUntil.Unix())},
		})
		return http.StatusForbidden, Object{
			"message":           "API rate limit exceeded for installation ID 9",
			"documentation_url": docs,
		}
	case trouble == SecondaryLimit:
		r.limitedUntil = now.Add(time.Second)
		r.header.Set("Retry-After", "1")
		return http.StatusTooManyRequests, Object{
			"message":           "You have exceeded a secondary rate limit.",
			"documentation_url": docs + "#about-secondary-rate-limits",
		}
	case needs == "app" && !h.isApp(r.token):
		return problem(http.StatusUnauthorized, "A JSON web token could not be decoded")
	case level != "" && r.refusal(r.token, scope, level) != 0:
		return problem(r.refusal(r.token, scope, level), "Bad credentials, or the resource is not accessible by integration")
	}
	r.Requests = append(r.Requests, r.Method+" "+strings.TrimPrefix(r.URL.RequestURI(), "/api/v3"))
	status, body := answer(r)
	if trouble == LostAnswer {
		return problem(http.StatusBadGateway, "Server Error")
	}
	return status, body
}

// page cuts a list as GitHub does. Parameter is "page", or "cursor".
func page[T any](r request, parameter string, all []T) []T {
	query := r.URL.Query()
	size, _ := strconv.Atoi(cmp.Or(query.Get("per_page"), "30"))
	number, _ := strconv.Atoi(strings.TrimPrefix(cmp.Or(query.Get(parameter), "1"), "v1_"))
	size = min(size, 100)
	if number*size < len(all) {
		next := strconv.Itoa(number + 1)
		if parameter == "cursor" {
			next = "v1_" + next
		}
		query.Set(parameter, next)
		r.header.Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.Path, query.Encode()))
	}
	return append([]T{}, all[min((number-1)*size, len(all)):min(number*size, len(all))]...)
}
