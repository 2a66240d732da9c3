//go:build unix

package main

import (
	"baton/internal/testenv/cluster"
	"bufio"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

func post(c *cluster.Cluster, path, form string, headers ...string) cluster.Answer {
	return c.Request(http.MethodPost, path, form, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func TestPagesShowStrangersOnlyWhatIsPublic(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	const script = `echo "::error::pri""vate"; echo "pri""vate" > $GITHUB_STEP_SUMMARY; echo "ValueError: pri""vate"; exit 1`
	r := c.Add("acme/models", oneJob(script), nil)
	other := c.Add("acme/closed", oneJob(script), nil)
	c.Ended(r.Dispatch())
	c.Ended(other.Dispatch())
	run := runPath(r, 1)
	runs := []string{"/", run, run + "/attempts/1"}
	logs := []string{run + "/job/1", run + "/job/1/lines", run + "/job/1/search?q=pri", run + "/job/1/log.txt", run + "/job/1/follow"}
	never := []string{"/fleet", "/insights", "/settings", "/dispatch", "/?repository=acme/closed", runPath(other, 2), runPath(other, 2) + "/job/2", "/acme/absent/actions/runs/1", run + "/job/2/log.txt", runPath(r, 2)}
	for _, public := range []string{"nothing", "runs", "logs"} {
		c.Do("repo", "set", r.FullName, "--public", public)
		for shown, paths := range map[string][]string{"runs logs": runs, "logs": logs, "": never} {
			for _, path := range paths {
				answer := c.As("").Request(http.MethodGet, path, "")
				if (answer.Status == http.StatusOK) != strings.Contains(shown, public) || strings.Contains(answer.Body, ">acme/closed") || public != "logs" && strings.Contains(answer.Body, "private") {
					t.Errorf("with --public %s, %s answers %d:\n%s", public, path, answer.Status, answer.Body)
				}
			}
		}
	}
	for _, path := range append(logs, run) {
		answer := c.Request(http.MethodGet, path, "")
		expectText(t, answer.Body+answer.Header.Get("Content-Security-Policy"), "private", "default-src 'none'", "!unsafe-")
	}
	expectEqual(t, http.StatusUnauthorized, post(c.As(""), "/-/do/rerun", "repository=acme/models&run=1").Status)
}

func TestAFindingLeadsToItsOwnJobAndNamesItsPlace(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	r := c.Add("acme/models", "on: workflow_dispatch\njobs:\n  a: {name: same, runs-on: x, steps: [run: echo a; exit 1]}\n  b: {name: same, runs-on: x, steps: [run: seq 50; exit 2]}", nil)
	c.Ended(r.Dispatch())
	expectText(t, c.Request(http.MethodGet, runPath(r, 1), "").Body, "/job/1?line=", "/job/2?line=", "ci.yml:4:")
	r.Commit("broken", map[string]string{cluster.Workflow: "on: push\njobs:\n  a: {runs-on: x, steps: 3}"})
	expectText(t, c.Request(http.MethodGet, runPath(r, r.Sync()[0].ID), "").Body, "ci.yml:3:26", "!Re-run")
}

func TestASessionHasItsTokensRoleAndLifeAndTakesNoFormFromElsewhere(t *testing.T) {
	c := newCluster(t)
	c.Add("acme/models", oneJob("true"), nil)
	stranger := c.As("")
	signIn := func(role string) string {
		answer := post(stranger, "/login", "next=//example.com&token="+c.NewToken(role, role+"r"))
		expectText(t, answer.Header.Get("Set-Cookie")+" to "+answer.Header.Get("Location")+".", "HttpOnly", "SameSite=Lax", " to /.")
		return strings.Split(answer.Header.Get("Set-Cookie"), ";")[0]
	}
	const dispatch, form = "/-/do/dispatch", "repository=acme/models&workflow=1&ref=main"
	reader, writer := signIn("read"), signIn("write")
	expectEqual(t, http.StatusUnauthorized, post(stranger, "/login", "token="+c.RunnerToken()).Status)
	expectEqual(t, http.StatusForbidden, post(stranger, dispatch, form, "Cookie", reader).Status)
	expectEqual(t, http.StatusForbidden, post(stranger, "/-/do/token", "name=mine&role=admin", "Cookie", writer).Status)
	expectEqual(t, http.StatusForbidden, stranger.Request(http.MethodGet, "/settings", "", "Cookie", writer).Status)
	expectEqual(t, http.StatusForbidden, post(stranger, dispatch, form, "Cookie", writer, "Sec-Fetch-Site", "same-site").Status)
	expectEqual(t, http.StatusForbidden, post(stranger, dispatch, form, "Cookie", writer, "Origin", "http://127.0.0.1:1").Status)
	expectEqual(t, http.StatusUnauthorized, stranger.Request(http.MethodGet, "/api/baton/v1/runs", "", "Cookie", writer).Status)
	expectEqual(t, "/acme/models/actions/runs/1", post(stranger, dispatch, form, "Cookie", writer).Header.Get("Location"))
	expectEqual(t, "writer", c.View(1).Actor)
	expectEqual(t, http.StatusOK, stranger.Request(http.MethodGet, "/fleet", "", "Cookie", reader, "Authorization", "Basic YTpi").Status)

	c.Do("token", "revoke", "writer")
	post(stranger, "/logout", "", "Cookie", reader)
	for _, ended := range []string{reader, writer} {
		expectEqual(t, "/login?next=%2Ffleet", stranger.Request(http.MethodGet, "/fleet", "", "Cookie", ended).Header.Get("Location"))
	}
}

// newProvider is a stand-in for an OpenID Connect provider. It vouches at once for whoever the request's X-Claims describes.
func newProvider(t *testing.T) *httptest.Server {
	type object = map[string]any
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	var issued sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		self := "http://" + r.Host
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/keys":
			_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}})
		case "/authorize":
			claims := object{
				"iss":   self,
				"sub":   "7",
				"aud":   "baton",
				"exp":   time.Now().Add(time.Minute).Unix(),
				"nonce": r.FormValue("nonce"),
			}
			given := object{}
			_ = json.Unmarshal([]byte(r.Header.Get("X-Claims")), &given)
			maps.Copy(claims, given)
			signed, _ := jwt.Signed(signer).Claims(claims).Serialize()
			issued.Store(r.FormValue("code_challenge"), signed)
			state, _ := given["state"].(string)
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=c&state="+cmp.Or(state, r.FormValue("state")), http.StatusFound)
		case "/token":
			signed, ok := issued.Load(oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")))
			if _, secret, _ := r.BasicAuth(); !ok || secret != "the-secret" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			_ = json.NewEncoder(w).Encode(object{"access_token": "a", "token_type": "Bearer", "id_token": signed})
		default:
			_ = json.NewEncoder(w).Encode(object{
				"issuer":                 self,
				"authorization_endpoint": self + "/authorize",
				"token_endpoint":         self + "/token",
				"jwks_uri":               self + "/keys",
			})
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func browse(t *testing.T, client *http.Client, address, claims string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	request.Header.Set("X-Claims", claims)
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func withCookies() *http.Client {
	jar, _ := cookiejar.New(nil)
	return &http.Client{Jar: jar}
}

func TestSigningInThroughAProvider(t *testing.T) {
	c := newCluster(t)
	c.Server.Kill()
	c.Env = append(c.Env, "BATON_OIDC_CLIENT_SECRET=the-secret")
	c.Serve("--url", c.URL, "--oidc-issuer", newProvider(t).URL, "--oidc-client-id", "baton", "--oidc-role", "read=@example.com", "--oidc-role", "admin=group:ops")
	for claims, want := range map[string]string{
		`{"email": "ada@example.com", "email_verified": true}`:                    "you have the role read",
		`{"email": "ada@example.com", "email_verified": true, "groups": ["ops"]}`: "<h1>Settings",
		`{"email": "admin", "email_verified": true, "groups": ["ops"]}`:           ">7@oidc<",
		`{"email": "ada@example.com"}`:                                            "has no role here",
		`{"email": "ada@notexample.com", "email_verified": true}`:                 "has no role here",
		`{"groups": ["ops"], "nonce": "old"}`:                                     "not valid for this sign-in",
		`{"groups": ["ops"], "aud": "other"}`:                                     "not valid for this sign-in",
		`{"groups": ["ops"], "exp": 1}`:                                           "not valid for this sign-in",
		`{"groups": ["ops"], "state": "forged"}`:                                  "did not start in this browser",
	} {
		expectText(t, browse(t, withCookies(), c.URL+"/-/oidc/start?next=/settings", claims), want)
	}
}

func TestLocalRunsHaveTheSamePagesBehindAKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, "on: push\njobs:\n  a: {runs-on: x, steps: [run: 'true']}\n  b: {needs: a, runs-on: x, steps: [run: 'seq 900; echo KeyError: 3; exit 1']}")
	s.expect(1, nil, "run")
	ui := s.command("ui")
	out, _ := ui.StdoutPipe()
	if err := ui.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = ui.Process.Kill()
		_ = ui.Wait()
	})
	printed, _ := bufio.NewReader(out).ReadString('\n')
	address, _ := url.Parse(strings.TrimSpace(printed))
	root, client := "http://"+address.Host, withCookies()
	expectText(t, browse(t, client, root+"/runs/1?key=guess", ""), "with its key", "!KeyError")
	expectText(t, browse(t, client, address.String(), ""), `href="/runs/1"`, "!Settings")
	expectText(t, browse(t, client, root+"/runs/1", ""), "KeyError: 3", `class="edge"`, "/runs/1/job/2?line=", "!Re-run")
	expectText(t, browse(t, client, root+"/runs/1/job/2", ""), ">KeyError: 3<", `!id="L1"`)
}
