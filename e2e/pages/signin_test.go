//go:build unix

package pages_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

func TestASessionHasItsTokensRoleAndLifeAndTakesNoFormFromElsewhere(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Add("acme/models", sample.OneJob("true"), nil)
	stranger := c.As("")
	signIn := func(role string) string {
		answer := post(stranger, "/login", "next=//example.com&token="+c.NewToken(role, role+"r"))
		cookie := answer.Header.Get("Set-Cookie")
		expect.Text(t, cookie, "HttpOnly", "SameSite=Lax")
		expect.Equal(t, "/", answer.Header.Get("Location"))
		return strings.Split(cookie, ";")[0]
	}
	const dispatch, form = "/-/do/dispatch", "repository=acme/models&workflow=1&ref=main"
	reader := signIn("read")
	writer := signIn("write")

	expect.Equal(t, http.StatusUnauthorized, post(stranger, "/login", "token="+c.RunnerToken()).Status)
	expect.Equal(t, http.StatusForbidden, post(stranger, dispatch, form, "Cookie", reader).Status)
	expect.Equal(t, http.StatusForbidden, post(stranger, "/-/do/token", "name=mine&role=admin", "Cookie", writer).Status)
	expect.Equal(t, http.StatusForbidden, stranger.Request(http.MethodGet, "/settings", "", "Cookie", writer).Status)
	expect.Equal(t, http.StatusForbidden, post(stranger, dispatch, form, "Cookie", writer, "Sec-Fetch-Site", "same-site").Status)
	expect.Equal(t, http.StatusForbidden, post(stranger, dispatch, form, "Cookie", writer, "Origin", "http://127.0.0.1:1").Status)
	expect.Equal(t, http.StatusUnauthorized, stranger.Request(http.MethodGet, "/api/baton/v1/runs", "", "Cookie", writer).Status)
	expect.Equal(t, "/acme/models/actions/runs/1", post(stranger, dispatch, form, "Cookie", writer).Header.Get("Location"))
	expect.Equal(t, "writer", c.View(1).Actor)
	behindAProxy := stranger.Request(http.MethodGet, "/fleet", "", "Cookie", reader, "Authorization", "Basic YTpi")
	expect.Equal(t, http.StatusOK, behindAProxy.Status)

	c.Do("token", "revoke", "writer")
	post(stranger, "/logout", "", "Cookie", reader)
	for _, ended := range []string{reader, writer} {
		answer := stranger.Request(http.MethodGet, "/fleet", "", "Cookie", ended)
		expect.Equal(t, "/login?next=%2Ffleet", answer.Header.Get("Location"))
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
			state = cmp.Or(state, r.FormValue("state"))
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=c&state="+state, http.StatusFound)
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

// browse follows the redirects from an address as a new browser would, and returns the last page.
// The provider vouches for the given claims.
func browse(t *testing.T, address, claims string) string {
	t.Helper()
	jar, err := cookiejar.New(nil)
	expect.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	expect.NoError(t, err)
	request.Header.Set("X-Claims", claims)

	response, err := (&http.Client{Jar: jar}).Do(request)
	expect.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	expect.NoError(t, err)
	return string(page)
}

func TestSigningInThroughAProvider(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Server.Kill()
	c.Env = append(c.Env, "BATON_OIDC_CLIENT_SECRET=the-secret")
	c.Serve("--url", c.URL, "--oidc-issuer", newProvider(t).URL, "--oidc-client-id", "baton",
		"--oidc-role", "read=@example.com", "--oidc-role", "admin=group:ops")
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
		expect.Text(t, browse(t, c.URL+"/-/oidc/start?next=/settings", claims), want)
	}
}
