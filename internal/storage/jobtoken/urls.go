package jobtoken

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Right is what a signed URL allows.
type Right string

// A URL allows either downloading or uploading.
const (
	Download Right = "r"
	Upload   Right = "w"
)

// ProxyHeader holds the address at which a job reaches the services through its runner, in plain HTTP.
const ProxyHeader = "Baton-Proxy"

// Origin returns the scheme and host by which the sender of a request knows this server.
func Origin(r *http.Request) string {
	if proxy := r.Header.Get(ProxyHeader); proxy != "" {
		return "http://" + proxy
	}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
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

// signURL returns a URL that holds for some time and, unless jobKey is empty, only while that job's token does.
func (a *Authority) signURL(r *http.Request, jobKey string, right Right, path string, validFor time.Duration) string {
	expiry := strconv.FormatInt(time.Now().Add(validFor).Unix(), 10)
	query := url.Values{"job": {jobKey}, "se": {expiry}, "sig": {a.signature(right, path, jobKey, expiry)}}
	address := url.URL{Path: path, RawQuery: query.Encode()}
	return Origin(r) + address.String()
}

// Signed reports whether a request's URL carries the right.
func (a *Authority) Signed(r *http.Request, right Right) bool {
	query := r.URL.Query()
	jobKey := query.Get("job")
	expected := a.signature(right, r.URL.Path, jobKey, query.Get("se"))
	if !hmac.Equal([]byte(query.Get("sig")), []byte(expected)) {
		return false
	}
	expiry, _ := strconv.ParseInt(query.Get("se"), 10, 64) // It is signed, so it is a number.
	return time.Now().Unix() < expiry && (jobKey == "" || a.Active(jobKey))
}

func (a *Authority) signature(right Right, path, jobKey, expiry string) string {
	mac := hmac.New(sha256.New, a.urlKey[:])
	mac.Write([]byte(strings.Join([]string{string(right), path, jobKey, expiry}, "\n")))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
