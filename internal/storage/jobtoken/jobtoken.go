// Package jobtoken issues and checks what lets a job use Baton's services: its token, and signed URLs.
package jobtoken

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// lifetime outlasts the longest job. A token also ends with its job.
const lifetime = 6 * 24 * time.Hour

// Job is who a token speaks for, and what it may do.
type Job struct {
	// Repository is in lower case.
	Repository string `json:"repository"`
	RunNumber  int64  `json:"run_number"`
	// RunKey and JobKey are the backend ids of GitHub's protocols. They are never reused.
	RunKey string `json:"run_key"`
	JobKey string `json:"job_key"`
	// Lineage, on a server, starts the JobKey of every attempt at the same job.
	Lineage string `json:"lineage,omitempty"`
	// CacheReads lists the scopes to search, in order. CacheWrite is empty for a job that may not save.
	CacheReads []string `json:"cache_reads"`
	CacheWrite string   `json:"cache_write"`
}

type claims struct {
	jwt.Claims
	Job
	// Scopes is read by @actions/artifact, and Access by BuildKit's cache client.
	Scopes string `json:"scp"`
	Access string `json:"ac"`
}

// Authority signs tokens and URLs.
type Authority struct {
	tokenKey, urlKey [32]byte
	// issued holds the jobs whose tokens are in force, unless running says which those are.
	issued  sync.Map
	running func(jobKey string) bool
}

// Lasting returns an authority whose tokens outlive the process, and hold for as long as running says.
func Lasting(tokenKey, urlKey [32]byte, running func(jobKey string) bool) *Authority {
	return &Authority{tokenKey: tokenKey, urlKey: urlKey, running: running}
}

// New returns an authority with fresh keys, which last as long as the process.
func New() *Authority {
	a := &Authority{}
	_, _ = rand.Read(a.tokenKey[:]) // it never fails
	_, _ = rand.Read(a.urlKey[:])
	return a
}

// Issue returns a job's ACTIONS_RUNTIME_TOKEN, valid until Revoke.
func (a *Authority) Issue(job Job) (string, error) {
	type access struct {
		Scope      string
		Permission int // 1 is read, and 2 write
	}
	scopes := []access{}
	for _, scope := range job.CacheReads {
		scopes = append(scopes, access{scope, 1})
	}
	if len(scopes) > 0 && scopes[0].Scope == job.CacheWrite {
		scopes[0].Permission |= 2
	} else if job.CacheWrite != "" {
		scopes = append(scopes, access{job.CacheWrite, 2})
	}
	encoded, encodeErr := json.Marshal(scopes)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: a.tokenKey[:]}, (&jose.SignerOptions{}).WithType("JWT"))
	if err = errors.Join(err, encodeErr); err != nil {
		return "", err
	}
	now := time.Now()
	if a.running == nil {
		a.issued.Store(job.JobKey, true)
	}
	return jwt.Signed(signer).Claims(claims{
		Claims: jwt.Claims{
			NotBefore: jwt.NewNumericDate(now.Add(-time.Minute)),
			Expiry:    jwt.NewNumericDate(now.Add(lifetime)),
		},
		Job:    job,
		Scopes: "Actions.Results:" + job.RunKey + ":" + job.JobKey,
		Access: string(encoded),
	}).Serialize()
}

// Revoke ends a job's token, and the URLs that it was given.
func (a *Authority) Revoke(jobKey string) { a.issued.Delete(jobKey) }

// Active reports whether a job has a token in force.
func (a *Authority) Active(jobKey string) bool {
	_, issued := a.issued.Load(jobKey)
	return issued || a.running != nil && a.running(jobKey)
}

// Authenticate returns the job whose token a request bears.
func (a *Authority) Authenticate(r *http.Request) (Job, bool) {
	_, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.HS256})
	var c claims
	if err != nil || token.Claims(a.tokenKey[:], &c) != nil || c.Validate(jwt.Expected{}) != nil || !a.Active(c.JobKey) {
		return Job{}, false
	}
	return c.Job, true
}

// Right is what a signed URL allows.
type Right string

// The rights.
const (
	Download Right = "r"
	Upload   Right = "w"
)

// ProxyHeader holds the address at which a job reaches the services through its runner, in plain HTTP.
const ProxyHeader = "Baton-Proxy"

// Origin returns the scheme and host by which the sender of a request knows this server.
func Origin(r *http.Request) string {
	switch proxy := r.Header.Get(ProxyHeader); {
	case proxy != "":
		return "http://" + proxy
	case r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https":
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// SignURL returns a URL, on the host that a request came to, that lets a job do one thing with one path.
func (a *Authority) SignURL(r *http.Request, job Job, right Right, path string) string {
	return a.signURL(r, job.JobKey, right, path, lifetime)
}

// SignDownload returns a URL that lets anyone download a path for a minute, as GitHub's do.
func (a *Authority) SignDownload(r *http.Request, path string) string {
	return a.signURL(r, "", Download, path, time.Minute)
}

func (a *Authority) signURL(r *http.Request, jobKey string, right Right, path string, lifetime time.Duration) string {
	expiry := strconv.FormatInt(time.Now().Add(lifetime).Unix(), 10)
	query := url.Values{"job": {jobKey}, "se": {expiry}, "sig": {a.signature(right, path, jobKey, expiry)}}
	return Origin(r) + (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// Signed reports whether a request's URL carries the right.
func (a *Authority) Signed(r *http.Request, right Right) bool {
	query := r.URL.Query()
	expiry, _ := strconv.ParseInt(query.Get("se"), 10, 64)
	jobKey := query.Get("job")
	genuine := hmac.Equal([]byte(query.Get("sig")), []byte(a.signature(right, r.URL.Path, jobKey, query.Get("se"))))
	return genuine && time.Now().Unix() < expiry && (jobKey == "" || a.Active(jobKey))
}

func (a *Authority) signature(right Right, parts ...string) string {
	mac := hmac.New(sha256.New, a.urlKey[:])
	mac.Write([]byte(string(right) + "\n" + strings.Join(parts, "\n")))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
