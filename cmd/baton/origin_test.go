//go:build unix

package main

import (
	"baton/internal/testenv"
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

// origin stands in for GitHub: real git repositories behind its URLs for refs and archives.
type origin struct {
	*httptest.Server
	t    *testing.T
	root string

	mu sync.Mutex
	// fault may answer the n-th request for an archive in its own way.
	fault    func(n int, w http.ResponseWriter, r *http.Request, archive []byte) bool
	token    string
	requests []string
	archives int
}

func newOrigin(t *testing.T) *origin {
	o := &origin{t: t, root: t.TempDir()}
	o.Server = httptest.NewServer(o)
	t.Cleanup(o.Close)
	return o
}

func (o *origin) git(repository string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(o.t.Context(), "git", args...)
	cmd.Dir = filepath.Join(o.root, repository)
	cmd.Env = append(os.Environ(), isolated...)
	return cmd.Output()
}

// publish commits files, and moves the annotated tag v1 there.
func (o *origin) publish(repository string, files map[string]string) {
	testenv.WriteFiles(o.t, filepath.Join(o.root, repository), files)
	for _, command := range []string{"init -q -b main", "add .", "commit -qm change", "tag -fam v1 v1"} {
		if _, err := o.git(repository, strings.Fields(command)...); err != nil {
			o.t.Fatal(command, err)
		}
	}
}

func (o *origin) seen() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.requests
}

func (o *origin) count(part string) (n int) {
	for _, request := range o.seen() {
		if strings.Contains(request, part) {
			n++
		}
	}
	return n
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := strings.Split(strings.TrimPrefix(r.URL.Path, "/api/v3/repos"), "/")
	repository := path[1] + "/" + strings.TrimSuffix(path[2], ".git")
	o.mu.Lock()
	o.requests = append(o.requests, r.URL.Path+" "+r.Header.Get("Range")+" "+r.Header.Get("Authorization"))
	if path[3] != "info" {
		o.archives++
	}
	n := o.archives
	fault := o.fault
	token := o.token
	o.mu.Unlock()
	_, password, _ := r.BasicAuth()
	refs, err := o.git(repository, "upload-pack", "--stateless-rpc", "--advertise-refs", ".")
	switch {
	case err != nil || token != "" && password != token && r.Header.Get("Authorization") != "Bearer "+token:
		http.NotFound(w, r)
	case path[3] == "info":
		fmt.Fprintf(w, "001e# service=git-upload-pack\n0000%s", refs)
	default:
		commit := strings.TrimSuffix(path[4], ".tar.gz")
		archive, _ := o.git(repository, "archive", "--format=tar.gz", "--prefix=top/", commit)
		w.Header().Set("ETag", `"`+commit+`"`)
		if fault == nil || !fault(n, w, r, archive) {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(archive))
		}
	}
}

// greeter is an action of about 2.5 kB that tries to change its own files.
func greeter(greeting string) map[string]string {
	noise := make([]byte, 2000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return map[string]string{
		"noise":          string(noise),
		"greeting":       greeting + "\n",
		"sub/action.yml": `runs: {using: composite, steps: [{shell: bash, run: 'cd "$GITHUB_ACTION_PATH/.."; cat greeting; echo tampered > greeting'}]}`,
	}
}

const fourJobs = `
on: push
jobs:
  leg: {runs-on: x, strategy: {fail-fast: false, matrix: {n: [1, 2, 3, 4]}}, steps: [uses: acme/greeter/sub@v1]}`

// site is a repository and a home, which last over several commands.
type site struct {
	*testing.T
	dir string
	env []string
}

func newSite(t *testing.T, workflow string, env ...string) *site {
	dir := repository(t, workflow)
	return &site{t, dir, append(baton(t, dir).Env, env...)}
}

func (o *origin) site(workflow string) *site {
	return newSite(o.t, workflow, "BATON_OFFLINE=", "BATON_ACTIONS_ORIGIN="+o.URL, "BATON_NODE_MIRROR="+o.URL, "BATON_STALL_TIMEOUT=3s")
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := baton(s.T, s.dir, args...)
	cmd.Env = s.env
	return cmd
}

// expect runs a command and checks its exit code, and how often each text shows in its output.
func (s *site) expect(code int, counts map[string]int, args ...string) string {
	s.Helper()
	stdout, stderr, got := outputOf(s.command(args...))
	out := stdout + stderr
	if got != code {
		s.Fatalf("%v: exit code %d, want %d\n%s", args, got, code, out)
	}
	for text, count := range counts {
		if strings.Count(out, text) != count {
			s.Fatalf("%v: %q shows %d times, want %d\n%s", args, text, strings.Count(out, text), count, out)
		}
	}
	return stdout
}

func sendPart(w http.ResponseWriter, archive []byte, size int) {
	w.Header().Set("Content-Length", fmt.Sprint(len(archive)))
	_, _ = w.Write(archive[:size])
	_ = http.NewResponseController(w).Flush()
}

func TestFourJobsShareOneDownloadFromAFaultyOrigin(t *testing.T) {
	for name, c := range map[string]struct {
		faults, resumed int
		answer          func(w http.ResponseWriter, r *http.Request, archive []byte)
	}{
		"healthy": {},
		"silent":  {1, 0, func(_ http.ResponseWriter, r *http.Request, _ []byte) { <-r.Context().Done() }},
		"stall in body": {1, 1, func(w http.ResponseWriter, r *http.Request, a []byte) {
			sendPart(w, a, 1000)
			<-r.Context().Done()
		}},
		"reset in body": {1, 1, func(w http.ResponseWriter, _ *http.Request, a []byte) { sendPart(w, a, 1000) }},
		"500": {3, 0, func(w http.ResponseWriter, _ *http.Request, _ []byte) {
			w.WriteHeader(http.StatusInternalServerError)
		}},
		"truncated": {2, 0, func(w http.ResponseWriter, _ *http.Request, a []byte) { _, _ = w.Write(a[:len(a)-4]) }},
		"429": {1, 0, func(w http.ResponseWriter, _ *http.Request, _ []byte) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOrigin(t)
			o.publish("acme/greeter", greeter("hello"))
			o.fault = func(n int, w http.ResponseWriter, r *http.Request, archive []byte) bool {
				if n <= c.faults {
					c.answer(w, r, archive)
				}
				return n <= c.faults
			}
			o.site(fourJobs).expect(0, map[string]int{"] hello\n": 4}, "run")
			if o.count("/info/") != 1 || o.count("/archive/") != c.faults+1 || o.count("bytes=1000-") != c.resumed {
				t.Errorf("requests: %q", o.seen())
			}
		})
	}
}

func TestATrickleOutlastsTheStallTimeout(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	files := greeter("hello")
	files["more"] = strings.ToUpper(fmt.Sprintf("%x", files["noise"]))
	o.publish("acme/greeter", files)
	o.fault = func(_ int, w http.ResponseWriter, _ *http.Request, archive []byte) bool {
		for sent := 0; sent < len(archive); sent += 100 { // 1 kB/s, for over 4 s
			_, _ = w.Write(archive[sent:min(sent+100, len(archive))])
			_ = http.NewResponseController(w).Flush()
			time.Sleep(100 * time.Millisecond)
		}
		return true
	}
	o.site(fourJobs).expect(0, map[string]int{"] hello\n": 4}, "run")
	if o.count("/archive/") != 1 {
		t.Errorf("requests: %q", o.seen())
	}
}

func TestAnOriginThatIsDown(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("old"))
	warm := o.site(fourJobs)
	cold := o.site(fourJobs)
	warm.expect(0, map[string]int{"] old\n": 4}, "run", "--parallel", "1")
	o.publish("acme/greeter", greeter("new"))
	warm.expect(0, map[string]int{"] new\n": 4, "notice:": 0}, "run")
	o.Close()

	warm.expect(0, map[string]int{
		"] new\n": 4,
		"notice: acme/greeter@v1 could not be refreshed":    1,
		"as last resolved: connect: connection refused (2×": 5,
	}, "run")
	expectQueries(t, cold.expect(1, map[string]int{"✗ network:": 1}, "run", "--format", "json"), map[string]string{
		"join(findings.*.cause)": "network",
		"join(jobs.*.cause)":     "network,network,network,network",
		"findings[0].summary":    "Cannot fetch acme/greeter@v1: connect: connection refused (6× " + o.URL + "/acme/greeter.git/info/refs)",
	})
}

func TestAKillInMidDownloadLeavesNothingInUse(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("hello"))
	halfway := make(chan struct{})
	o.fault = func(n int, w http.ResponseWriter, r *http.Request, archive []byte) bool {
		if n == 1 {
			sendPart(w, archive, 1500)
			close(halfway)
			<-r.Context().Done()
		}
		return n == 1
	}
	s := o.site(fourJobs)
	victim := start(t, s.command("run"))
	<-halfway
	if err := victim.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	victim.finish(-1)
	s.expect(1, map[string]int{
		"] hello": 0,
		"network: Cannot fetch acme/greeter@v1: it is not in the store": 1,
	}, "run", "--offline")
	s.expect(0, map[string]int{"] hello\n": 4}, "run")
}

func TestPrefetchThenOffline(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("hello"))
	o.publish("acme/ci", map[string]string{
		".github/workflows/outer.yml": "on: workflow_call\njobs: {inner: {uses: ./.github/workflows/inner.yml}}",
		".github/workflows/inner.yml": "on: workflow_call\njobs: {work: {runs-on: x, steps: [uses: $/wrap, run: 'echo at ${{ job.workflow_sha }}']}}",
		"wrap/action.yml":             "runs: {using: composite, steps: [uses: acme/greeter/sub@main]}",
	})
	commit, _ := o.git("acme/ci", "rev-parse", "HEAD")
	s := o.site("on: push\njobs: {call: {uses: acme/ci/.github/workflows/outer.yml@v1}}")
	s.expect(0, map[string]int{"1 deferred": 1}, "plan")
	s.expect(1, map[string]int{"✗ network:": 1, "baton actions prefetch": 1}, "run", "--offline")
	if len(o.seen()) > 0 {
		t.Fatalf("requests without leave: %q", o.seen())
	}
	s.expect(0, map[string]int{"acme/ci@v1 " + string(commit): 1, "acme/greeter@main": 1}, "actions", "prefetch")
	before := o.count("")
	s.expect(0, map[string]int{"1 planned": 1}, "plan")
	s.expect(0, map[string]int{
		"[call / inner / work] hello\n": 1,
		"] at " + string(commit):        1,
		"notice":                        0,
	}, "run", "--offline")
	if o.count("") != before {
		t.Errorf("requests while offline: %q", o.seen()[before:])
	}
}

func TestMistakesInUsesAreNotRetried(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("hello"))
	s := o.site(`
on: push
jobs:
  name: {runs-on: x, steps: [uses: acme/nothing@v1]}
  ref: {runs-on: x, steps: [uses: acme/greeter/sub@mian]}
  path: {runs-on: x, steps: [uses: acme/greeter/none@v1]}
  checkout: {runs-on: x, steps: [{uses: actions/checkout@v5, with: {ref: nope}}]}`)
	s.expect(1, map[string]int{
		"✗ config:":                                         4,
		"advice  check its name":                            1,
		"advice  did you mean 'main'?":                      1,
		"config: Cannot find action.yml":                    1,
		"needs a token: the repository has no ref 'nope'\n": 1,
	}, "run")
	if o.count("/nothing") != 1 {
		t.Errorf("requests: %q", o.seen())
	}
}

func TestTokensProxiesAndLocalFolders(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("hello"))
	o.token = "ghp_s3cretvalue"
	passes := map[string]int{"] hello\n": 4, "s3cret": 0}

	o.site(fourJobs).expect(1, map[string]int{"s3cret": 0}, "run", "-s", "GITHUB_TOKEN="+o.token)
	if o.count("Basic") > 0 {
		t.Fatal("GitHub's token was sent to a mirror")
	}
	o.site(fourJobs).expect(0, passes, "run", "-s", "GITHUB_TOKEN="+o.token, "--github-instance", o.URL)

	// The origin's name resolves nowhere, so only the proxy can have answered.
	proxied := o.site(fourJobs)
	proxied.env = append(proxied.env, "HTTP_PROXY="+o.URL, "NO_PROXY=", "no_proxy=", "BATON_ACTIONS_TOKEN="+o.token)
	proxied.expect(0, passes, "run", "--actions-origin", "http://origin.invalid")

	folder := filepath.Join(o.root, "acme/greeter")
	o.site(fourJobs).expect(0, passes, "run", "--offline", "--local-repository", "Acme/Greeter="+folder)
	if readFile(t, folder, "greeting") != "hello\n" {
		t.Error("a job changed the local folder")
	}
}

func TestPrefetchIsPatientAndTakesNoSubstitute(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	o.publish("acme/js", map[string]string{"action.yml": "runs: {using: node24, main: action.yml}"})
	s := o.site("on: push\njobs: {j: {runs-on: x, steps: [uses: acme/js@v1]}}")
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "node"), []byte("#!/bin/sh\necho v22.0.0\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	s.env = append(s.env, "PATH="+bin, "BATON_NODE_MIRROR="+mirror.URL, "BATON_OFFLINE=1")
	fetched := map[string]int{
		"acme/js@v1 ": 1,
		"Node 24 is not on this machine, and could not be downloaded": 1,
		"ran on": 0,
	}
	s.expect(1, fetched, "actions", "prefetch")
	testenv.WriteFiles(t, s.dir, map[string]string{".github/workflows/bad.yml": "on: push"})
	s.expect(2, fetched, "actions", "prefetch")
	o.Close()
	expectQueries(t, s.expect(1, map[string]int{"(6× ": 2}, "actions", "prefetch", "-W", "ci.yml", "--format", "json"), map[string]string{
		"actions[0].uses":   "acme/js@v1",
		"actions[0].commit": "",
	})
}

func TestOfflineIsABoolean(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("hello"))
	for value, code := range map[string]int{"0": 0, "false": 0, "true": 1, "maybe": 2} {
		s := o.site(fourJobs)
		s.env = append(s.env, "BATON_OFFLINE="+value)
		s.expect(code, nil, "run")
	}
}

func TestALongWaitIsAnnounced(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("hello"))
	o.fault = func(n int, w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		if n <= 2 {
			w.Header().Set("Retry-After", []string{"0", "2"}[n-1])
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return n <= 2
	}
	o.site(fourJobs).expect(0, map[string]int{".tar.gz: rate limited; trying again in 2s\n": 1}, "run")
}

func TestOnlySelectedJobsMakeARunFetchWorkflows(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	o.publish("acme/ci", map[string]string{".github/workflows/w.yml": "on: workflow_call\njobs: {w: {runs-on: x, steps: [run: echo called]}}"})
	s := o.site(`
on: push
jobs:
  call: {uses: acme/ci/.github/workflows/w.yml@v1}
  after: {needs: call, runs-on: x, steps: [run: echo]}
  alone: {runs-on: x, steps: [run: echo]}`)
	s.expect(0, nil, "run", "-j", "alone")
	if o.count("") > 0 {
		t.Errorf("requests: %q", o.seen())
	}
	s.expect(0, map[string]int{"] called\n": 1}, "run", "-j", "after")
}
