// Package jobtoken issues and checks what lets a job use Baton's services: its token, and signed URLs.
package jobtoken

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// lifetime outlasts the longest job. A token also ends with its job.
const lifetime = 6 * 24 * time.Hour

// clockSkew is how long before its issue a token is valid, for a client whose clock is behind.
const clockSkew = time.Minute

// Job is who a token speaks for, and what it may do.
type Job struct {
	// Repository is in lower case.
	Repository string `json:"repository"`
	RunNumber  int64  `json:"run_number"`
	// RunKey and JobKey are the backend ids of GitHub's protocols. They are never reused.
	RunKey string `json:"run_key"`
	JobKey string `json:"job_key"`
	// Lineage, on a server, starts the JobKey of every try of the same leg, in every attempt of the run.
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
	// running says which jobs' tokens are in force. If it is nil, issued holds the keys of those jobs.
	running func(jobKey string) bool
	issued  sync.Map
}

// Lasting returns an authority whose tokens outlive the process, and hold for as long as running says.
func Lasting(tokenKey, urlKey [32]byte, running func(jobKey string) bool) *Authority {
	return &Authority{tokenKey: tokenKey, urlKey: urlKey, running: running}
}

// New returns an authority with fresh keys, which last as long as the process.
func New() *Authority {
	a := &Authority{}
	_, _ = rand.Read(a.tokenKey[:]) // It never fails.
	_, _ = rand.Read(a.urlKey[:])
	return a
}

// cacheAccess lists the job's cache scopes as BuildKit's client reads them, in JSON.
func (j Job) cacheAccess() string {
	const read, write = 1, 2
	type scopeAccess struct {
		Scope      string
		Permission int
	}
	scopes := []scopeAccess{}
	for _, scope := range j.CacheReads {
		scopes = append(scopes, scopeAccess{Scope: scope, Permission: read})
	}
	if len(scopes) > 0 && scopes[0].Scope == j.CacheWrite {
		scopes[0].Permission |= write
	} else if j.CacheWrite != "" {
		scopes = append(scopes, scopeAccess{Scope: j.CacheWrite, Permission: write})
	}
	encoded, _ := json.Marshal(scopes) // Plain data always encodes.
	return string(encoded)
}

// Issue returns a job's ACTIONS_RUNTIME_TOKEN. It is valid until Revoke or, with a Lasting authority, while the job is running.
func (a *Authority) Issue(job Job) (string, error) {
	key := jose.SigningKey{Algorithm: jose.HS256, Key: a.tokenKey[:]}
	signer, err := jose.NewSigner(key, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return "", err
	}

	now := time.Now()
	if a.running == nil {
		a.issued.Store(job.JobKey, true)
	}
	return jwt.Signed(signer).Claims(claims{
		Claims: jwt.Claims{
			NotBefore: jwt.NewNumericDate(now.Add(-clockSkew)),
			Expiry:    jwt.NewNumericDate(now.Add(lifetime)),
		},
		Job:    job,
		Scopes: "Actions.Results:" + job.RunKey + ":" + job.JobKey,
		Access: job.cacheAccess(),
	}).Serialize()
}

// Revoke ends a job's token, and the URLs that it was given.
func (a *Authority) Revoke(jobKey string) { a.issued.Delete(jobKey) }

// Active reports whether a job has a token in force.
func (a *Authority) Active(jobKey string) bool {
	_, issued := a.issued.Load(jobKey)
	return issued || a.running != nil && a.running(jobKey)
}

// Authenticate returns the job whose token a request bears. It reports false if the request has no token that is in force.
func (a *Authority) Authenticate(r *http.Request) (Job, bool) {
	_, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.HS256})
	if err != nil {
		return Job{}, false
	}
	var c claims
	if err := token.Claims(a.tokenKey[:], &c); err != nil {
		return Job{}, false
	}
	if c.Validate(jwt.Expected{}) != nil || !a.Active(c.JobKey) {
		return Job{}, false
	}
	return c.Job, true
}
