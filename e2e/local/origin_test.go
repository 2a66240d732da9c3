//go:build unix

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakeorigin"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestFourJobsShareOneDownloadFromAFaultyOrigin(t *testing.T) {
	testenv.Slow(t)
	for name, c := range map[string]struct {
		faults, resumed int
		answer          func(w http.ResponseWriter, r *http.Request, archive []byte)
	}{
		"healthy": {},
		"silent":  {1, 0, func(_ http.ResponseWriter, r *http.Request, _ []byte) { <-r.Context().Done() }},
		"stall in body": {1, 1, func(w http.ResponseWriter, r *http.Request, a []byte) {
			fakeorigin.SendPart(w, a, 1000)
			<-r.Context().Done()
		}},
		"reset in body": {1, 1, func(w http.ResponseWriter, _ *http.Request, a []byte) { fakeorigin.SendPart(w, a, 1000) }},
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
			o := fakeorigin.New(t)
			o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
			o.Fault = func(n int, w http.ResponseWriter, r *http.Request, archive []byte) bool {
				if n <= c.faults {
					c.answer(w, r, archive)
				}
				return n <= c.faults
			}
			o.Site(sample.FourJobs).Expect(0, laptop.Counts{"] hello\n": 4}, "run")
			if o.Count("/info/") != 1 || o.Count("/archive/") != c.faults+1 || o.Count("bytes=1000-") != c.resumed {
				t.Errorf("requests: %q", o.Seen())
			}
		})
	}
}

func TestATrickleOutlastsTheStallTimeout(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	files := fakeorigin.Greeter("hello")
	files["more"] = strings.ToUpper(fmt.Sprintf("%x", files["noise"]))
	o.Publish("acme/greeter", files)
	o.Fault = func(_ int, w http.ResponseWriter, _ *http.Request, archive []byte) bool {
		for sent := 0; sent < len(archive); sent += 100 { // This sends 1 kB a second, for over 4 s.
			_, _ = w.Write(archive[sent:min(sent+100, len(archive))])
			_ = http.NewResponseController(w).Flush()
			time.Sleep(100 * time.Millisecond)
		}
		return true
	}
	o.Site(sample.FourJobs).Expect(0, laptop.Counts{"] hello\n": 4}, "run")
	if o.Count("/archive/") != 1 {
		t.Errorf("requests: %q", o.Seen())
	}
}

func TestAnOriginThatIsDown(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("old"))
	warm := o.Site(sample.FourJobs)
	cold := o.Site(sample.FourJobs)
	warm.Expect(0, laptop.Counts{"] old\n": 4}, "run", "--parallel", "1")
	o.Publish("acme/greeter", fakeorigin.Greeter("new"))
	warm.Expect(0, laptop.Counts{"] new\n": 4, "notice:": 0}, "run")
	o.Close()

	warm.Expect(0, laptop.Counts{
		"] new\n": 4,
		"notice: acme/greeter@v1 could not be refreshed":    1,
		"as last resolved: connect: connection refused (2×": 5,
	}, "run")
	expect.Queries(t, cold.Expect(1, laptop.Counts{"✗ network:": 1}, "run", "--format", "json"), map[string]string{
		"join(findings.*.cause)": "network",
		"join(jobs.*.cause)":     "network,network,network,network",
		"findings[0].summary": "Cannot fetch acme/greeter@v1: connect: connection refused " +
			"(6× " + o.URL + "/acme/greeter.git/info/refs)",
	})
}

func TestAKillInMidDownloadLeavesNothingInUse(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
	halfway := make(chan struct{})
	o.Fault = func(n int, w http.ResponseWriter, r *http.Request, archive []byte) bool {
		if n == 1 {
			fakeorigin.SendPart(w, archive, 1500)
			close(halfway)
			<-r.Context().Done()
		}
		return n == 1
	}
	s := o.Site(sample.FourJobs)
	victim := laptop.Start(t, s.Command("run"))
	<-halfway
	victim.Kill()
	s.Expect(1, laptop.Counts{
		"] hello": 0,
		"network: Cannot fetch acme/greeter@v1: it is not in the store": 1,
	}, "run", "--offline")
	s.Expect(0, laptop.Counts{"] hello\n": 4}, "run")
}

func TestPrefetchThenOffline(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
	o.Publish("acme/ci", map[string]string{
		".github/workflows/outer.yml": `
on: workflow_call
jobs:
  inner:
    uses: ./.github/workflows/inner.yml`,
		".github/workflows/inner.yml": `
on: workflow_call
jobs:
  work:
    runs-on: x
    steps:
      - uses: $/wrap
      - run: echo at ${{ job.workflow_sha }}`,
		"wrap/action.yml": `
runs:
  using: composite
  steps:
    - uses: acme/greeter/sub@main`,
	})
	commit, _ := o.Git("acme/ci", "rev-parse", "HEAD")
	s := o.Site(`
on: push
jobs:
  call:
    uses: acme/ci/.github/workflows/outer.yml@v1`)
	s.Expect(0, laptop.Counts{"1 deferred": 1}, "plan")
	s.Expect(1, laptop.Counts{"✗ network:": 1, "baton actions prefetch": 1}, "run", "--offline")
	if len(o.Seen()) > 0 {
		t.Fatalf("requests without leave: %q", o.Seen())
	}
	s.Expect(0, laptop.Counts{"acme/ci@v1 " + string(commit): 1, "acme/greeter@main": 1}, "actions", "prefetch")
	before := o.Count("")
	s.Expect(0, laptop.Counts{"1 planned": 1}, "plan")
	s.Expect(0, laptop.Counts{
		"[call / inner / work] hello\n": 1,
		"] at " + string(commit):        1,
		"notice":                        0,
	}, "run", "--offline")
	if o.Count("") != before {
		t.Errorf("requests while offline: %q", o.Seen()[before:])
	}
}

func TestMistakesInUsesAreNotRetried(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
	s := o.Site(`
on: push
jobs:
  name:
    runs-on: x
    steps:
      - uses: acme/nothing@v1
  ref:
    runs-on: x
    steps:
      - uses: acme/greeter/sub@mian
  path:
    runs-on: x
    steps:
      - uses: acme/greeter/none@v1
  checkout:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
        with:
          ref: nope`)
	s.Expect(1, laptop.Counts{
		"✗ config:":                                         4,
		"advice  check its name":                            1,
		"advice  did you mean 'main'?":                      1,
		"config: Cannot find action.yml":                    1,
		"needs a token: the repository has no ref 'nope'\n": 1,
	}, "run")
	if o.Count("/nothing") != 1 {
		t.Errorf("requests: %q", o.Seen())
	}
}

func TestTokensProxiesAndLocalFolders(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
	o.Token = "ghp_s3cretvalue"
	passes := laptop.Counts{"] hello\n": 4, "s3cret": 0}

	o.Site(sample.FourJobs).Expect(1, laptop.Counts{"s3cret": 0}, "run", "-s", "GITHUB_TOKEN="+o.Token)
	if o.Count("Basic") > 0 {
		t.Fatal("GitHub's token was sent to a mirror")
	}
	o.Site(sample.FourJobs).Expect(0, passes, "run", "-s", "GITHUB_TOKEN="+o.Token, "--github-instance", o.URL)

	// The origin's name resolves nowhere, so only the proxy can have answered.
	proxied := o.Site(sample.FourJobs)
	proxied.Env = append(proxied.Env, "HTTP_PROXY="+o.URL, "NO_PROXY=", "no_proxy=", "BATON_ACTIONS_TOKEN="+o.Token)
	proxied.Expect(0, passes, "run", "--actions-origin", "http://origin.invalid")

	folder := filepath.Join(o.Root, "acme/greeter")
	o.Site(sample.FourJobs).Expect(0, passes, "run", "--offline", "--local-repository", "Acme/Greeter="+folder)
	if testenv.ReadFile(t, folder, "greeting") != "hello\n" {
		t.Error("a job changed the local folder")
	}
}

func TestPrefetchIsPatientAndTakesNoSubstitute(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	o.Publish("acme/js", map[string]string{"action.yml": `
runs:
  using: node24
  main: action.yml`})
	s := o.Site(`
on: push
jobs:
  j:
    runs-on: x
    steps:
      - uses: acme/js@v1`)
	bin := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(bin, "node"), []byte("#!/bin/sh\necho v22.0.0\n"), 0o755))
	s.Env = append(s.Env, "PATH="+bin, "BATON_NODE_MIRROR="+mirror.URL, "BATON_OFFLINE=1")
	fetched := laptop.Counts{
		"acme/js@v1 ": 1,
		"Node 24 is not on this machine, and could not be downloaded": 1,
		"ran on": 0,
	}
	s.Expect(1, fetched, "actions", "prefetch")
	testenv.WriteFiles(t, s.Dir, map[string]string{".github/workflows/bad.yml": "on: push"})
	s.Expect(2, fetched, "actions", "prefetch")
	o.Close()
	out := s.Expect(1, laptop.Counts{"(6× ": 2}, "actions", "prefetch", "-W", "ci.yml", "--format", "json")
	expect.Queries(t, out, map[string]string{
		"actions[0].uses":   "acme/js@v1",
		"actions[0].commit": "",
	})
}

func TestOfflineIsABoolean(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
	for value, code := range map[string]int{"0": 0, "false": 0, "true": 1, "maybe": 2} {
		s := o.Site(sample.FourJobs)
		s.Env = append(s.Env, "BATON_OFFLINE="+value)
		s.Expect(code, nil, "run")
	}
}

func TestALongWaitIsAnnounced(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
	o.Fault = func(n int, w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		if n <= 2 {
			w.Header().Set("Retry-After", []string{"0", "2"}[n-1])
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return n <= 2
	}
	o.Site(sample.FourJobs).Expect(0, laptop.Counts{".tar.gz: rate limited; trying again in 2s\n": 1}, "run")
}

func TestOnlySelectedJobsMakeARunFetchWorkflows(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("acme/ci", map[string]string{".github/workflows/w.yml": `
on: workflow_call
jobs:
  w:
    runs-on: x
    steps:
      - run: echo called`})
	s := o.Site(`
on: push
jobs:
  call:
    uses: acme/ci/.github/workflows/w.yml@v1
  after:
    needs: call
    runs-on: x
    steps:
      - run: echo
  alone:
    runs-on: x
    steps:
      - run: echo`)
	s.Expect(0, nil, "run", "-j", "alone")
	if o.Count("") > 0 {
		t.Errorf("requests: %q", o.Seen())
	}
	s.Expect(0, laptop.Counts{"] called\n": 1}, "run", "-j", "after")
}
