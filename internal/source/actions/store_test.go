package actions

import (
	"baton/internal/base/download"
	"baton/internal/job"
	"baton/internal/testenv"
	"baton/internal/workflow"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// bed is an origin on which every repository has the tag v1, and a folder for stores.
type bed struct {
	t      *testing.T
	config Config
	// version numbers the commit that v1 is at.
	version atomic.Int32
}

// newBed starts the origin. Each request goes to fault first, which reports whether it has answered.
func newBed(t *testing.T, fault func(b *bed, w http.ResponseWriter, path string) bool) *bed {
	b := &bed{t: t}
	tarball := testenv.Tarball(t, "top/action.yml", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case fault(b, w, r.URL.Path):
		case strings.HasSuffix(r.URL.Path, "/info/refs"):
			fmt.Fprintf(w, "%s\trefs/tags/v1\n", commit(b.version.Load()))
		default:
			_, _ = w.Write(tarball)
		}
	}))
	t.Cleanup(server.Close)
	address, _ := url.Parse(server.URL)
	b.config = Config{
		Dir:    t.TempDir(),
		Origin: Origin{URL: address},
		Policy: download.Policy{Tries: 3, Stall: time.Minute, MaxWait: time.Minute},
	}
	return b
}

func commit(version int32) string { return fmt.Sprintf("%040d", version) }

func (b *bed) open() *Store {
	s := New(b.config)
	b.t.Cleanup(s.Close)
	return s
}

func (b *bed) fetch(s *Store, repository string) (job.Fetched, error) {
	ref := workflow.Reference{Place: workflow.InRepository, Repository: repository, Ref: "v1"}
	return s.Fetch(b.t.Context(), ref)
}

func (b *bed) expect(s *Store, repository string, version int32, notice string) {
	b.t.Helper()
	got, err := b.fetch(s, repository)
	noticeFits := strings.Contains(got.Notice, notice) && (notice != "" || got.Notice == "")
	if err != nil || got.Commit != commit(version) || !noticeFits {
		b.t.Errorf("%s: %+v, %v", repository, got, err)
	}
}

func TestOnlyAnOriginThatGivesNoAnswerIsLeftAloneForAWhile(t *testing.T) {
	b := newBed(t, func(b *bed, w http.ResponseWriter, path string) bool {
		switch {
		case b.version.Load() == 0:
			return false
		case strings.HasPrefix(path, "/a/broken"), strings.HasPrefix(path, "/a/moved/archive"):
			w.WriteHeader(http.StatusInternalServerError)
			return true
		case strings.HasPrefix(path, "/a/silent"):
			connection, _, err := http.NewResponseController(w).Hijack()
			return err == nil && connection.Close() == nil
		}
		return false
	})
	for name := range strings.FieldsSeq("broken moved healthy silent during after") {
		b.expect(b.open(), "a/"+name, 0, "")
	}
	b.version.Store(1)
	s := b.open()
	b.expect(s, "a/broken", 0, "500 Internal Server Error (2×")
	b.expect(s, "a/moved", 0, "500 Internal Server Error (3×")
	b.expect(s, "a/healthy", 1, "")
	b.expect(s, "a/silent", 0, "/a/silent.git")
	b.expect(s, "a/during", 0, "/a/silent.git")
	s.outage.Store(&outage{seen: time.Now().Add(-outageMemory)})
	b.expect(s, "a/after", 1, "")
}

func TestARateLimitedAPIGivesWayToTheArchiveURL(t *testing.T) {
	b := newBed(t, func(_ *bed, w http.ResponseWriter, path string) bool {
		switch {
		case strings.HasPrefix(path, "/api/"):
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.Header().Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
			w.WriteHeader(http.StatusForbidden)
		case strings.HasPrefix(path, "/a/private/archive"):
			w.WriteHeader(http.StatusNotFound)
		default:
			return false
		}
		return true
	})
	b.config.Origin.Token = "token"
	b.expect(b.open(), "a/public", 0, "")
	_, err := b.fetch(b.open(), "a/private")
	if err == nil || !strings.Contains(err.Error(), "rate limited for longer than 1m0s") {
		t.Error(err)
	}
}
