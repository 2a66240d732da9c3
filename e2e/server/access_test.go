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
	"slices"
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

// existing has, for each wildcard of a route, a thing that twoJobs has made. Any other wildcard is an id.
var existing = strings.NewReplacer(
	"{owner}", "acme",
	"{repo}", "one",
	"{workflow}", "ci.yml",
	"{environment}", "live",
	"{name}", "KEY",
	"{$}", "",
)

// pathOf fills a route's pattern with things that exist.
func pathOf(pattern string) (method, path string) {
	method, path, _ = strings.Cut(pattern, " ")
	return method, regexp.MustCompile(`\{[\w.]+\}`).ReplaceAllString(existing.Replace(path), "1")
}

const (
	twirp         = "/twirp/github.actions.results.api.v1."
	gitRefs       = "/source/git/info/refs?service=git-upload-pack"
	runnerService = "/" + rpc.RunnerServiceName + "/"
)

var (
	runnerMethods = []string{"Register", "Poll", "Report", "ResolveAction", "ForgeToken", "Leave"}

	// namingRoutes take a job's token, and name the run or repository that they are about.
	namingRoutes = []string{
		"GET /source/actions/acme/two/main",
		"POST " + twirp + "ArtifactService/CreateArtifact",
		"POST " + twirp + "ArtifactService/FinalizeArtifact",
		"POST " + twirp + "ArtifactService/ListArtifacts",
		"POST " + twirp + "ArtifactService/GetSignedArtifactURL",
		"POST " + twirp + "ArtifactService/DeleteArtifact",
	}
	// jobRoutes are all the routes that take a job's token.
	jobRoutes = append([]string{
		"GET " + gitRefs,
		"POST /source/git/git-upload-pack",
		"POST " + twirp + "CacheService/CreateCacheEntry",
		"POST " + twirp + "CacheService/FinalizeCacheEntryUpload",
		"POST " + twirp + "CacheService/GetCacheEntryDownloadURL",
		"GET /_apis/artifactcache/cache",
		"POST /_apis/artifactcache/caches",
		"PATCH /_apis/artifactcache/caches/1",
		"POST /_apis/artifactcache/caches/1",
	}, namingRoutes...)
	// signedRoutes take a signature, and no token.
	signedRoutes = []string{
		"GET /downloads/jobs/1/log.txt",
		"GET /downloads/runs/1/1/logs.zip",
		"GET /blobs/artifacts/1",
		"PUT /blobs/artifacts/1",
		"GET /blobs/caches/1",
		"PUT /blobs/caches/1",
	}
)

// allowed stands for any status that is no refusal.
const allowed = 0

// needsRole gives the status with which a route for a role refuses the holder of each credential.
func needsRole(role access.Role) func(holder string) int {
	admitted := map[access.Role][]string{
		access.Read:   {"read", "write", "admin"},
		access.Write:  {"write", "admin"},
		access.Admin:  {"admin"},
		access.Runner: {"runner"},
	}
	return func(holder string) int {
		switch {
		case slices.Contains(admitted[role], holder):
			return allowed
		case slices.Contains([]string{"read", "write", "admin", "runner"}, holder):
			return http.StatusForbidden
		default:
			return http.StatusUnauthorized
		}
	}
}

func needsJobToken(holder string) int {
	if holder == "job" {
		return allowed
	}
	return http.StatusUnauthorized
}

func TestEveryRouteRefusesEveryCredentialButItsOwn(t *testing.T) {
	testenv.Slow(t)
	c, _, tasks := twoJobs(t)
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
			want := statusFor(holder)
			if want == allowed {
				continue
			}
			tried++
			if answer := c.As(token).Request(method, path, "{}"); answer.Status != want {
				t.Errorf("%s with %s: want %d, got %+v", pattern, holder, want, answer)
			}
		}
	}

	for _, route := range api.Routes() {
		changes := !strings.HasPrefix(route.Pattern, "GET ") && route.Pattern != "POST /api/graphql"
		audited := route.Action != ""
		if changes != audited || (changes && route.Role == access.Read) {
			t.Errorf("%s must be audited, and closed to readers, exactly if it changes something", route.Pattern)
		}
		refuses(route.Pattern, needsRole(route.Role))
	}
	refuses("GET /api/v3/no/such/route", needsRole(access.Read))
	for _, method := range runnerMethods {
		refuses("POST "+runnerService+method, needsRole(access.Runner))
	}
	for _, route := range jobRoutes {
		refuses(route, needsJobToken)
	}
	for _, route := range signedRoutes {
		refuses(route, func(string) int { return http.StatusForbidden })
	}
	t.Logf("%d refusals", tried)
	expect.Equal(t, "in_progress", c.View(1).Status)
}

func TestAJobsTokenAndItsRunnersKeyReachNoOtherJobAndEndWithTheLease(t *testing.T) {
	testenv.Slow(t)
	c, runners, tasks := twoJobs(t)
	secondJob := c.As(tasks[1].Token)
	secondRunner := runners[1]

	for _, route := range namingRoutes {
		method, path := pathOf(route)
		answer := secondJob.Request(method, path, `{"workflow_run_backend_id": "run-1", "name": "x"}`)
		expect.Equal(t, http.StatusForbidden, answer.Status)
	}
	expect.Text(t, secondJob.Get(gitRefs).Body, c.View(2).Head.ID, "!"+c.View(1).Head.ID)
	expect.Equal(t, http.StatusForbidden, secondJob.Get("/source/git/info/refs?service=git-receive-pack").Status)

	const notItsLease = "permission_denied: lease 1 is not this runner's"
	_, err := secondRunner.Report(t.Context(), &rpc.ReportRequest{Lease: tasks[0].Lease, Log: []byte("forged\n")})
	expect.Equal(t, notItsLease, fmt.Sprint(err))
	action := &rpc.ResolveActionRequest{Lease: tasks[0].Lease, Repository: "acme/one", Ref: "main"}
	_, err = secondRunner.ResolveAction(t.Context(), action)
	expect.Equal(t, notItsLease, fmt.Sprint(err))
	expect.Equal(t, "", c.LogOf(c.View(1).Jobs[0], 0))

	signed := c.Get("/api/v3/repos/acme/two/actions/jobs/2/logs").Header.Get("Location")
	expect.Equal(t, http.StatusOK, c.As("").Get(signed).Status)
	expect.Equal(t, http.StatusForbidden, c.As("").Get(strings.Replace(signed, "jobs/2", "jobs/1", 1)).Status)
	expect.Equal(t, http.StatusNotFound, c.Get("/api/v3/repos/acme/two/actions/runs/1").Status)

	// The token and the key both end with the lease.
	expect.NoError(t, secondRunner.Succeed(tasks[1].Lease))
	expect.Equal(t, http.StatusUnauthorized, secondJob.Get(gitRefs).Status)
	_, err = secondRunner.Report(t.Context(), &rpc.ReportRequest{
		Lease: tasks[1].Lease,
		Log:   []byte("late\n"),
		Job:   []byte(`{"conclusion": "failure", "fault": {"cause": "code"}}`),
	})
	expect.Equal(t, "failed_precondition: lease 2: it is over", fmt.Sprint(err))
	expect.Equal(t, "success", c.View(2).Conclusion)
	expect.Equal(t, "", c.LogOf(c.View(2).Jobs[0], 0))
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	testenv.Slow(t)
	c, runners, tasks := twoJobs(t)
	const (
		own            = "/api/baton/v1"
		github         = "/api/v3/repos/acme/one"
		addRepository  = "POST " + own + "/repos"
		createToken    = "POST " + own + "/tokens"
		setSecret      = "PUT " + own + "/owners/acme/secrets/"
		setEnvironment = "PUT " + own + "/repos/acme/one/environments/live"
		dispatch       = "POST " + github + "/actions/workflows/ci.yml/dispatches"
		listRuns       = "GET " + github + "/actions/runs"
		notJSON        = "400 the request is not the expected JSON"
	)
	refused := func(route, body, want string) {
		t.Helper()
		method, path, _ := strings.Cut(route, " ")
		answer := c.Request(method, path, body)
		expect.Text(t, fmt.Sprint(route, " ", answer.Status, " ", expect.Query(t, answer.Body, "message")), want)
	}

	for _, route := range []string{
		addRepository,
		"PATCH " + own + "/repos/acme/one",
		createToken,
		setSecret + "KEY",
		setEnvironment,
		"POST " + github + "/dispatches",
		dispatch,
		"POST " + github + "/actions/runs/1/rerun",
		"POST " + github + "/actions/runs/1/pending_deployments",
	} {
		refused(route, `{"a": `, notJSON)
		refused(route, `{} {}`, notJSON)
		refused(route, `[]`, "422 in the request's JSON, 'the body' cannot be this array")
		refused(route, strings.Repeat(" ", 1<<20+1), "413 a request may have 1 MiB")
		refused(route, strings.Repeat("[", 100_000), notJSON)
	}

	refused(addRepository, `{"name": "a/../b", "url": "/x"}`, "422 a repository needs")
	refused(addRepository, `{"name": "a/b", "url": "--upload-pack=x"}`, "422 expected a git URL")
	refused(addRepository, `{"name": "a/b", "url": "ext::sh -c x"}`, "422 the server cannot fetch")
	refused("PATCH "+own+"/repos/acme/one", `{"poll_seconds": -1}`, "422 in the request's JSON, 'poll_seconds'")
	refused(createToken, `{"rol": "read"}`, notJSON+`: unknown field "rol"`)
	refused(createToken, `{"role": "root"}`, "422 a token's role is")
	refused(setSecret+"1x", `{"value": ""}`, "422 a name has")
	refused(setSecret+"X", `{"value": "`+strings.Repeat("x", 50_000)+`"}`, "413 a value may have 48 KiB")
	refused(setEnvironment, `{"branches": ["[a"]}`, "422 '[a' is no pattern")
	refused(dispatch, `{}`, "422 'ref' is needed")
	refused(dispatch, `{"ref":"main","inputs":{"n":[]}}`, "422 the input 'n' must be text")
	refused("POST "+github+"/dispatches", `{"event_type": "x", "client_payload": 1}`, notJSON)
	refused("POST "+github+"/actions/runs/1/rerun", "", "409 run 1 has not ended")
	refused(listRuns+"?page=-1", "", "422 'page' must be a whole number")
	refused(listRuns+"?status=red", "", "422 a status is one of")
	refused(listRuns+"?created=today", "", "422 'created' takes a date")
	refused(listRuns+"/1x", "", "404 there is no run '1x'")
	refused("GET "+own+"/jobs/1/log?attempt=2", "", "404 job 1 has had 1 attempts")

	runner := c.As(c.RunnerToken())
	for _, method := range runnerMethods {
		expect.Equal(t, http.StatusBadRequest, runner.Request(http.MethodPost, runnerService+method, `{"lease": `).Status)
	}
	oversized := runner.Request(http.MethodPost, runnerService+"Report", strings.Repeat(" ", rpc.MaxMessage+1))
	expect.Text(t, oversized.Body, "a message may have 32 MiB")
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

	largeHeader := c.Request(http.MethodGet, "/healthz", "", "X-Large", strings.Repeat("x", 70_000))
	expect.Equal(t, http.StatusRequestHeaderFieldsTooLarge, largeHeader.Status)
	expect.Text(t, c.Server.Output(), "!ERROR")
}

func TestAJobGetsOnlyTheSecretsThatItCanReference(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	const workflow = `
on: workflow_dispatch
jobs:
  named:
    runs-on: x
    steps:
      - run: ${{ secrets.shared }} ${{ secrets['OWN'] }} ${{ secrets.DEPLOY }}
  none:
    runs-on: x
    steps:
      - run: 'true'
  computed:
    runs-on: x
    environment: live
    steps:
      - run: ${{ secrets[github.job] }}
  passed:
    uses: ./.github/workflows/inner.yml
    secrets:
      given: ${{ secrets.OWN }}
  inherited:
    uses: ./.github/workflows/inner.yml
    secrets: inherit`
	r := c.Add("acme/models", workflow, map[string]string{".github/workflows/inner.yml": `
on:
  workflow_call:
    secrets:
      given:
env:
  A: ${{ secrets.given }}
jobs:
  in:
    runs-on: x
    steps:
      - run: ${{ secrets.SHARED }}`})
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
		secrets, err := task.Secrets.Value().JSON()
		expect.NoError(t, err)
		bare := strings.NewReplacer(`"`, "", "{", "", "}", "").Replace(secrets)
		got[task.Leg.Key] = strings.Join(strings.Fields(bare), " ")
		expect.NoError(t, puppet.Succeed(task.Lease))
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
	shown := c.Do("secret", "list", r.FullName, "--format", "json") + c.Do("audit") + c.Server.Output()
	expect.Text(t, shown, `"name": "OWN"`, "secret.set", "!repositorys-own")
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

// writeCertificate makes cert.pem and key.pem, and returns a function that makes the cluster's clients trust them.
func writeCertificate(t *testing.T, c *cluster.Cluster) (trust func()) {
	borrowed := httptest.NewTLSServer(nil) // Only its certificate is used, which is for 127.0.0.1.
	borrowed.Close()
	key, err := x509.MarshalPKCS8PrivateKey(borrowed.TLS.Certificates[0].PrivateKey)
	expect.NoError(t, err)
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
	const workflow = `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: test -d .github`
	c.Succeeds(c.Add("acme/models", workflow, nil).Dispatch())
	link := c.Get("/api/v3/repos/acme/models/actions/jobs/1/logs").Header.Get("Location")
	expect.Text(t, link, c.URL+"/downloads/", "https://")
}
