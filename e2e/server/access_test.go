//go:build unix

package server_test

import (
	"baton/internal/protocol/rpc"
	"baton/internal/server/api"
	"baton/internal/server/identity/access"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// twoJobs has a job of acme/one and one of acme/two in the hands of two runners that the test plays.
func twoJobs(t *testing.T) (c *cluster.Cluster, runners [2]*cluster.Puppet, tasks [2]cluster.Leased) {
	t.Helper()
	c = cluster.Parallel(t, "--lease=1h")
	for i, name := range []string{"one", "two"} {
		r := c.Add("acme/"+name, sample.OneJob("echo ${{ secrets.NAMED }}"), map[string]string{"name": name})
		c.Do("environment", "set", r.FullName, "live")
		r.Dispatch()
		runners[i] = c.Puppet(name, "x")
		tasks[i] = runners[i].Take()
	}
	return c, runners, tasks
}

// pathOf fills a route's pattern with things that exist.
func pathOf(pattern string) (method, path string) {
	method, path, _ = strings.Cut(pattern, " ")
	path = strings.NewReplacer("{owner}", "acme", "{repo}", "one", "{workflow}", "ci.yml", "{environment}", "live", "{name}", "KEY", "{$}", "").Replace(path)
	return method, regexp.MustCompile(`\{[\w.]+\}`).ReplaceAllString(path, "1")
}

var runnerMethods = []string{"Register", "Poll", "Report", "ResolveAction", "ForgeToken", "Leave"}

// jobRoutes take a job's token, and signedRoutes a signature.
var (
	jobRoutes = []string{
		"GET /source/git/info/refs?service=git-upload-pack", "POST /source/git/git-upload-pack", "GET /source/actions/acme/two/main",
		"POST " + twirp + "ArtifactService/CreateArtifact", "POST " + twirp + "ArtifactService/FinalizeArtifact", "POST " + twirp + "ArtifactService/ListArtifacts",
		"POST " + twirp + "ArtifactService/GetSignedArtifactURL", "POST " + twirp + "ArtifactService/DeleteArtifact",
		"POST " + twirp + "CacheService/CreateCacheEntry", "POST " + twirp + "CacheService/FinalizeCacheEntryUpload", "POST " + twirp + "CacheService/GetCacheEntryDownloadURL",
		"GET /_apis/artifactcache/cache", "POST /_apis/artifactcache/caches", "PATCH /_apis/artifactcache/caches/1", "POST /_apis/artifactcache/caches/1",
	}
	signedRoutes = []string{
		"GET /downloads/jobs/1/log.txt", "GET /downloads/runs/1/1/logs.zip", "GET /blobs/artifacts/1", "PUT /blobs/artifacts/1", "GET /blobs/caches/1", "PUT /blobs/caches/1",
	}
)

const twirp = "/twirp/github.actions.results.api.v1."

func TestEveryRouteRefusesEveryCredentialButItsOwn(t *testing.T) {
	testenv.Slow(t)
	c, runners, tasks := twoJobs(t)
	credentials := map[string]string{
		"none":    "",
		"made up": access.Prefix + "AAAAAAAAAAAAAAAAAAAAAAAAAA",
		"revoked": c.NewToken("admin", "gone"),
		"job":     tasks[1].Token,
		"read":    c.NewToken("read", "reader"),
		"write":   c.NewToken("write", "writer"),
		"runner":  c.RunnerToken(),
		"admin":   c.Token,
	}
	c.Do("token", "revoke", "gone")
	tried := 0
	refuses := func(pattern string, statusFor func(holder string) int) {
		method, path := pathOf(pattern)
		for holder, token := range credentials {
			if want := statusFor(holder); want != 0 {
				tried++
				if c.As(token).Request(method, path, "{}").Status != want {
					t.Errorf("%s with %s: want %d, got %+v", pattern, holder, want, c.As(token).Request(method, path, "{}"))
				}
			}
		}
	}
	needs := func(role access.Role) func(string) int {
		return func(holder string) int {
			rank := map[access.Role]int{access.Read: 1, access.Write: 2, access.Admin: 3, access.Runner: -1}
			if has := rank[access.Role(holder)]; has == 0 {
				return http.StatusUnauthorized
			} else if has == rank[role] || rank[role] > 0 && has > rank[role] {
				return 0
			}
			return http.StatusForbidden
		}
	}
	for _, route := range api.Routes() {
		if changes := !strings.HasPrefix(route.Pattern, "GET ") && route.Pattern != "POST /api/graphql"; changes != (route.Action != "") || changes && route.Role == access.Read {
			t.Errorf("%s must be audited, and closed to readers, exactly if it changes something", route.Pattern)
		}
		refuses(route.Pattern, needs(route.Role))
	}
	refuses("GET /api/v3/no/such/route", needs(access.Read))
	for _, method := range runnerMethods {
		refuses("POST /"+rpc.RunnerServiceName+"/"+method, needs(access.Runner))
	}
	for _, route := range jobRoutes {
		refuses(route, func(holder string) int { return map[bool]int{false: http.StatusUnauthorized}[holder == "job"] })
	}
	for _, route := range signedRoutes {
		refuses(route, func(string) int { return http.StatusForbidden })
	}
	t.Logf("%d refusals", tried)
	expect.Equal(t, "in_progress", c.View(1).Status)

	// The second job's token, and its runner's key, reach nothing of the first.
	other := c.As(tasks[1].Token)
	for _, route := range jobRoutes[2:8] {
		method, path := pathOf(route)
		expect.Equal(t, http.StatusForbidden, other.Request(method, path, `{"workflow_run_backend_id": "run-1", "name": "x"}`).Status)
	}
	expect.Text(t, other.Request(http.MethodGet, "/source/git/info/refs?service=git-upload-pack", "").Body, c.View(2).Head.ID, "!"+c.View(1).Head.ID)
	expect.Equal(t, http.StatusForbidden, other.Request(http.MethodGet, "/source/git/info/refs?service=git-receive-pack", "").Status)
	_, reportErr := runners[1].Report(t.Context(), &rpc.ReportRequest{Lease: tasks[0].Lease, Log: []byte("forged\n")})
	_, resolveErr := runners[1].ResolveAction(t.Context(), &rpc.ResolveActionRequest{
		Lease:      tasks[0].Lease,
		Repository: "acme/one",
		Ref:        "main",
	})
	expect.Equal(t, "permission_denied: lease 1 is not this runner's permission_denied: lease 1 is not this runner's", fmt.Sprint(reportErr, " ", resolveErr))
	expect.Equal(t, "", c.LogOf(c.View(1).Jobs[0], 0))
	signed := c.Request(http.MethodGet, "/api/v3/repos/acme/two/actions/jobs/2/logs", "").Header.Get("Location")
	expect.Equal(t, "200 403", fmt.Sprint(c.As("").Request(http.MethodGet, signed, "").Status, c.As("").Request(http.MethodGet, strings.Replace(signed, "jobs/2", "jobs/1", 1), "").Status))
	expect.Equal(t, http.StatusNotFound, c.Request(http.MethodGet, "/api/v3/repos/acme/two/actions/runs/1", "").Status)

	// Both end with the lease.
	if err := runners[1].Succeed(tasks[1].Lease); err != nil {
		t.Fatal(err)
	}
	expect.Equal(t, http.StatusUnauthorized, other.Request(http.MethodGet, "/source/git/info/refs?service=git-upload-pack", "").Status)
	_, err := runners[1].Report(t.Context(), &rpc.ReportRequest{
		Lease: tasks[1].Lease,
		Log:   []byte("late\n"),
		Job:   []byte(`{"conclusion": "failure", "fault": {"cause": "code"}}`),
	})
	expect.Equal(t, "failed_precondition: lease 2: it is over success", fmt.Sprint(err, " ", c.View(2).Conclusion, c.LogOf(c.View(2).Jobs[0], 0)))
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	testenv.Slow(t)
	c, runners, tasks := twoJobs(t)
	const own, github = "/api/baton/v1", "/api/v3/repos/acme/one"
	for _, route := range []string{
		"POST " + own + "/repos", "PATCH " + own + "/repos/acme/one", "POST " + own + "/tokens", "PUT " + own + "/owners/acme/secrets/KEY", "PUT " + own + "/repos/acme/one/environments/live",
		"POST " + github + "/dispatches", "POST " + github + "/actions/workflows/ci.yml/dispatches", "POST " + github + "/actions/runs/1/rerun", "POST " + github + "/actions/runs/1/pending_deployments",
	} {
		method, path := pathOf(route)
		for body, want := range map[string]string{
			`{"a": `:                     "400 the request is not the expected JSON",
			`{} {}`:                      "400 the request is not the expected JSON",
			`[]`:                         "422 in the request's JSON, 'the body' cannot be this array",
			strings.Repeat(" ", 1<<20+1): "413 a request may have 1 MiB",
			strings.Repeat("[", 100_000): "400 the request is not the expected JSON",
		} {
			answer := c.Request(method, path, body)
			message, _ := expect.EvalJSON(answer.Body, "message")
			expect.Text(t, fmt.Sprint(route, " ", answer.Status, " ", message), want)
		}
	}
	for request, want := range map[[2]string]string{
		{"POST " + own + "/repos", `{"name": "a/../b", "url": "/x"}`}:                                   "422 a repository needs",
		{"POST " + own + "/repos", `{"name": "a/b", "url": "--upload-pack=x"}`}:                         "422 expected a git URL",
		{"POST " + own + "/repos", `{"name": "a/b", "url": "ext::sh -c x"}`}:                            "422 the server cannot fetch",
		{"PATCH " + own + "/repos/acme/one", `{"poll_seconds": -1}`}:                                    "422 in the request's JSON, 'poll_seconds'",
		{"POST " + own + "/tokens", `{"rol": "read"}`}:                                                  `400 the request is not the expected JSON: unknown field "rol"`,
		{"POST " + own + "/tokens", `{"role": "root"}`}:                                                 "422 a token's role is",
		{"PUT " + own + "/owners/acme/secrets/1x", `{"value": ""}`}:                                     "422 a name has",
		{"PUT " + own + "/owners/acme/secrets/X", `{"value": "` + strings.Repeat("x", 50_000) + `"}`}:   "413 a value may have 48 KiB",
		{"PUT " + own + "/repos/acme/one/environments/live", `{"branches": ["[a"]}`}:                    "422 '[a' is no pattern",
		{"POST " + github + "/actions/workflows/ci.yml/dispatches", `{}`}:                               "422 'ref' is needed",
		{"POST " + github + "/actions/workflows/ci.yml/dispatches", `{"ref":"main","inputs":{"n":[]}}`}: "422 the input 'n' must be text",
		{"POST " + github + "/dispatches", `{"event_type": "x", "client_payload": 1}`}:                  "400 the request is not the expected JSON",
		{"POST " + github + "/actions/runs/1/rerun", ""}:                                                "409 run 1 has not ended",
		{"GET " + github + "/actions/runs?page=-1", ""}:                                                 "422 'page' must be a whole number",
		{"GET " + github + "/actions/runs?status=red", ""}:                                              "422 a status is one of",
		{"GET " + github + "/actions/runs?created=today", ""}:                                           "422 'created' takes a date",
		{"GET " + github + "/actions/runs/1x", ""}:                                                      "404 there is no run '1x'",
		{"GET " + own + "/jobs/1/log?attempt=2", ""}:                                                    "404 job 1 has had 1 attempts",
	} {
		method, path, _ := strings.Cut(request[0], " ")
		answer := c.Request(method, path, request[1])
		message, _ := expect.EvalJSON(answer.Body, "message")
		expect.Text(t, fmt.Sprint(request[0], " ", answer.Status, " ", message), want)
	}
	runner := c.As(c.RunnerToken())
	for _, method := range runnerMethods {
		expect.Equal(t, http.StatusBadRequest, runner.Request(http.MethodPost, "/"+rpc.RunnerServiceName+"/"+method, `{"lease": `).Status)
	}
	expect.Text(t, runner.Request(http.MethodPost, "/"+rpc.RunnerServiceName+"/Report", strings.Repeat(" ", rpc.MaxMessage+1)).Body, "a message may have 32 MiB")
	for want, request := range map[string]*rpc.ReportRequest{
		"must be whole lines":   {Log: []byte("half")},
		"a log may have 4 GiB":  {LogOffset: 5 << 30},
		"not the expected JSON": {Job: []byte("{")},
		"needs a fault":         {Job: []byte(`{"conclusion": "failure"}`)},
		"conclusion is success": {Job: []byte(`{"conclusion": "fine"}`)},
	} {
		request.Lease = tasks[0].Lease
		_, err := runners[0].Report(t.Context(), request)
		expect.Text(t, fmt.Sprint(err), "invalid_argument", want)
	}
	expect.Equal(t, http.StatusRequestHeaderFieldsTooLarge, c.Request(http.MethodGet, "/healthz", "", "X-Large", strings.Repeat("x", 70_000)).Status)
	expect.Text(t, c.Server.Output(), "!ERROR")
}

func TestAJobGetsOnlyTheSecretsThatItCanReference(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	r := c.Add("acme/models", `
on: workflow_dispatch
jobs:
  named: {runs-on: x, steps: [run: '${{ secrets.shared }} ${{ secrets[''OWN''] }} ${{ secrets.DEPLOY }}']}
  none: {runs-on: x, steps: [run: 'true']}
  computed: {runs-on: x, environment: live, steps: [run: '${{ secrets[github.job] }}']}
  passed: {uses: ./.github/workflows/inner.yml, secrets: {given: '${{ secrets.OWN }}'}}
  inherited: {uses: ./.github/workflows/inner.yml, secrets: inherit}`,
		map[string]string{".github/workflows/inner.yml": "on: {workflow_call: {secrets: {given: }}}\nenv: {A: '${{ secrets.given }}'}\njobs: {in: {runs-on: x, steps: [run: '${{ secrets.SHARED }}']}}"})
	c.Do("environment", "set", r.FullName, "live")
	testenv.WriteFiles(t, c.Root, map[string]string{"owner.env": "\ufeffSHARED=owners-shared\r\nOWN='owners-own'\r\n"})
	c.Do("secret", "set", "acme", "--file", "owner.env")
	c.Feed("repositorys-own\n", "secret", "set", r.FullName, "own")
	c.Feed("lives-deploy", "secret", "set", r.FullName, "DEPLOY", "-e", "live")
	c.Feed("strangers", "secret", "set", "other", "SHARED")
	r.Dispatch()
	puppet := c.Puppet("one", "x")
	got := map[string]string{}
	for range 5 {
		task := puppet.Take()
		got[task.Leg.Key], _ = task.Secrets.Value().JSON()
		got[task.Leg.Key] = strings.Join(strings.Fields(strings.NewReplacer(`"`, "", "{", "", "}", "").Replace(got[task.Leg.Key])), " ")
		if err := puppet.Succeed(task.Lease); err != nil {
			t.Fatal(err)
		}
	}
	expect.Equal(t, map[string]string{
		"named":        "OWN: repositorys-own, SHARED: owners-shared",
		"none":         "",
		"computed":     "OWN: repositorys-own, SHARED: owners-shared, DEPLOY: lives-deploy",
		"passed/in":    "given: repositorys-own",
		"inherited/in": "SHARED: owners-shared",
	}, got)
	values := []string{"owners-shared", "owners-own", "repositorys-own", "lives-deploy", c.RunnerToken()}
	expect.Nowhere(t, c.Data, values...)
	expect.Text(t, c.Do("secret", "list", r.FullName, "--format", "json")+c.Do("audit")+c.Server.Output(), `"name": "OWN"`, "secret.set", "!repositorys-own")
	c.Fails(2, "expected: baton secret set", "secret", "set", r.FullName, "KEY", "on-the-command-line")
	c.Fails(2, "standard input is empty", "secret", "set", r.FullName, "KEY")
}

func TestAJobCannotFindItsRunnersTokenAndARevokedRunnerStops(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	runner := c.Runner("one")
	// The masker would hide the token, so the job compares it itself.
	testenv.WriteFiles(t, c.Root, map[string]string{"token": c.RunnerToken()})
	r := c.Add("acme/models", sample.OneJob(`env > found; cat /proc/$PPID/environ /proc/$PPID/cmdline >> found 2>&1 || true
for child in $(cat /proc/$PPID/task/*/children 2>/dev/null); do cat /proc/$child/environ >> found 2>&1 || true; done
grep -c RUNNER_NAME found; ! grep -c -F -f $ROOT/token found`), nil)
	c.Succeeds(r.Dispatch())
	c.Do("token", "revoke", "runners")
	expect.Equal(t, 1, runner.Exit())
	expect.Text(t, runner.Output(), "baton: the server refuses this runner: the token has been revoked")
}

// writeCertificate makes cert.pem and key.pem, and returns what has the cluster's clients trust them.
func writeCertificate(t *testing.T, c *cluster.Cluster) (trust func()) {
	borrowed := httptest.NewTLSServer(nil) // for its certificate, which is for 127.0.0.1
	borrowed.Close()
	key, err := x509.MarshalPKCS8PrivateKey(borrowed.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	testenv.WriteFiles(t, c.Root, map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: borrowed.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})
	return func() {
		c.Env = append(c.Env, "BATON_CA_FILE="+filepath.Join(c.Root, "cert.pem"))
		c.Transport.TLSClientConfig = borrowed.Client().Transport.(*http.Transport).TLSClientConfig
	}
}

func TestTLSNeedsTrustOnceAndThenServesEverything(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	c := cluster.Prepare(t, "baton")
	trust := writeCertificate(t, c)
	c.Fails(2, "--tls-cert and --tls-key: ", "serve", "--tls-cert", "key.pem", "--tls-key", "cert.pem")
	c.Serve("--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	info, err := os.Stat(filepath.Join(c.Data, "admin-token"))
	if err != nil || info.Mode().Perm() != 0o600 {
		t.Fatal(info, err)
	}
	c.Fails(1, "set BATON_CA_FILE", "runners")
	c.Fails(1, "set BATON_CA_FILE", "runner", "--work-dir", "untrusting")
	trust()
	c.Runner("one")
	c.Succeeds(c.Add("acme/models", "on: workflow_dispatch\njobs: {a: {runs-on: x, steps: [uses: actions/checkout@v5, run: test -d .github]}}", nil).Dispatch())
	expect.Text(t, c.Request(http.MethodGet, "/api/v3/repos/acme/models/actions/jobs/1/logs", "").Header.Get("Location"), c.URL+"/downloads/", "https://")
}
