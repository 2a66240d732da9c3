//go:build unix

// Package fakeorigin stands in for the place that actions are downloaded from. It serves real git repositories
// at GitHub's URLs for refs and archives, and can fail in any way that a test chooses.
package fakeorigin

import (
	"baton/internal/testenv"
	"baton/internal/testenv/laptop"
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Origin is a running server. A test sets Fault and Token before it causes the first request.
type Origin struct {
	URL string
	// Root holds the repositories, each at OWNER/NAME.
	Root string
	// Fault may answer the n-th request for an archive in its own way, and reports whether it did.
	Fault func(n int, w http.ResponseWriter, r *http.Request, archive []byte) bool
	// Token, if set, must come with every request.
	Token string

	t      *testing.T
	server *httptest.Server

	mu       sync.Mutex
	requests []string
	archives int
}

// New starts an origin, which serves until the test ends.
func New(t *testing.T) *Origin {
	o := &Origin{t: t, Root: t.TempDir()}
	o.server = httptest.NewServer(o)
	o.URL = o.server.URL
	t.Cleanup(o.Close)
	return o
}

// Close stops the origin, so that connections to it are refused.
func (o *Origin) Close() { o.server.Close() }

// Site makes a local repository whose runs download from this origin.
func (o *Origin) Site(workflow string) *laptop.Site {
	return laptop.NewSite(o.t, workflow,
		"BATON_OFFLINE=", "BATON_ACTIONS_ORIGIN="+o.URL, "BATON_NODE_MIRROR="+o.URL, "BATON_STALL_TIMEOUT=3s")
}

// Git runs git in one of the repositories, and returns its standard output.
func (o *Origin) Git(repository string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(o.t.Context(), "git", args...)
	cmd.Dir = filepath.Join(o.Root, repository)
	cmd.Env = append(os.Environ(), testenv.Isolated()...)
	return cmd.Output()
}

// Publish commits files, and moves the annotated tag v1 to that commit.
func (o *Origin) Publish(repository string, files map[string]string) {
	testenv.WriteFiles(o.t, filepath.Join(o.Root, repository), files)
	for _, command := range []string{"init -q -b main", "add .", "commit -qm change", "tag -fam v1 v1"} {
		if _, err := o.Git(repository, strings.Fields(command)...); err != nil {
			o.t.Fatal(command, err)
		}
	}
}

// Seen returns the requests so far, each as its path and its Range and Authorization headers.
func (o *Origin) Seen() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.requests
}

// Count returns how many of the requests that Seen lists contain a text.
func (o *Origin) Count(text string) int {
	count := 0
	for _, request := range o.Seen() {
		if strings.Contains(request, text) {
			count++
		}
	}
	return count
}

// ServeHTTP answers /OWNER/NAME.git/info/refs, /OWNER/NAME/archive/COMMIT.tar.gz and the REST API's route for a tarball.
func (o *Origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := strings.Split(strings.TrimPrefix(r.URL.Path, "/api/v3/repos"), "/")
	repository := path[1] + "/" + strings.TrimSuffix(path[2], ".git")
	wantsRefs := path[3] == "info"

	o.mu.Lock()
	o.requests = append(o.requests, r.URL.Path+" "+r.Header.Get("Range")+" "+r.Header.Get("Authorization"))
	if !wantsRefs {
		o.archives++
	}
	n := o.archives
	fault := o.Fault
	token := o.Token
	o.mu.Unlock()

	_, password, _ := r.BasicAuth()
	allowed := token == "" || password == token || r.Header.Get("Authorization") == "Bearer "+token
	refs, err := o.Git(repository, "upload-pack", "--stateless-rpc", "--advertise-refs", ".")
	if err != nil || !allowed {
		http.NotFound(w, r)
		return
	}
	if wantsRefs {
		fmt.Fprintf(w, "001e# service=git-upload-pack\n0000%s", refs)
		return
	}

	commit := strings.TrimSuffix(path[4], ".tar.gz")
	archive, _ := o.Git(repository, "archive", "--format=tar.gz", "--prefix=top/", commit) // The client notices an empty one.
	w.Header().Set("ETag", `"`+commit+`"`)
	if fault == nil || !fault(n, w, r, archive) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(archive))
	}
}

// SendPart promises a whole archive, but sends only its first bytes.
func SendPart(w http.ResponseWriter, archive []byte, size int) {
	w.Header().Set("Content-Length", fmt.Sprint(len(archive)))
	_, _ = w.Write(archive[:size])
	_ = http.NewResponseController(w).Flush()
}

// Greeter returns the files of a repository of about 2.5 kB.
// Its action, sub, prints a greeting and tries to change its own files.
func Greeter(greeting string) map[string]string {
	noise := make([]byte, 2000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	return map[string]string{
		"noise":    string(noise),
		"greeting": greeting + "\n",
		"sub/action.yml": `
runs:
  using: composite
  steps:
    - shell: bash
      run: cd "$GITHUB_ACTION_PATH/.."; cat greeting; echo tampered > greeting`,
	}
}
