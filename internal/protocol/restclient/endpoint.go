// Package restclient talks to a server's REST API.
package restclient

import (
	"baton/internal/base/textfile"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"
)

// DefaultAddress is where a server listens unless it is told otherwise.
const DefaultAddress = "127.0.0.1:7700"

// TokenVariable holds the token of a client or a runner.
const TokenVariable = "BATON_TOKEN"

// Endpoint is a server, and the token to show it.
type Endpoint struct {
	// URL has no slash at its end.
	URL, Token string
	Transport  *http.Transport
}

// FromEnvironment reads BATON_SERVER, BATON_TOKEN or BATON_TOKEN_FILE, and BATON_CA_FILE.
func FromEnvironment() (e Endpoint, err error) {
	e.Token = os.Getenv(TokenVariable)
	if path := os.Getenv("BATON_TOKEN_FILE"); path != "" && e.Token == "" {
		if e.Token, err = textfile.Read(path, 1<<20); err != nil {
			return e, fmt.Errorf("BATON_TOKEN_FILE: %w", err)
		}
	}
	e.Token = strings.TrimSpace(e.Token)
	switch {
	case e.Token == "":
		return e, errors.New("set BATON_TOKEN to a token of the server, or BATON_TOKEN_FILE to a file with one; the first is the file admin-token in its data folder")
	case strings.ContainsFunc(e.Token, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }):
		return e, errors.New("the token has a space, a line break or a strange character in it; expected the token alone")
	}
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	e.Transport = &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     &tls.Config{},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
	}
	server := strings.TrimRight(strings.TrimSpace(cmp.Or(os.Getenv("BATON_SERVER"), "http://"+DefaultAddress)), "/")
	if socket, ok := strings.CutPrefix(server, "unix://"); ok {
		e.URL, e.Transport.Proxy = "http://baton", nil
		e.Transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", socket)
		}
		return e, nil
	}
	parsed, err := url.Parse(server)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.User != nil || parsed.Path+parsed.RawQuery+parsed.Fragment != "" {
		return e, errors.New("BATON_SERVER: expected http:// or https:// and a host, as in https://ci.example.com:7700")
	}
	e.URL = server
	return e, e.trust(os.Getenv("BATON_CA_FILE"))
}

func (e Endpoint) trust(path string) error {
	if path == "" {
		return nil
	}
	text, err := textfile.Read(path, 10<<20)
	e.Transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	if !e.Transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(text)) {
		return fmt.Errorf("BATON_CA_FILE: %w", cmp.Or(err, errors.New(path+" holds no certificate in PEM")))
	}
	return nil
}

// Misconfigured returns advice for a failure to connect that no waiting will mend, or else "".
func Misconfigured(err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "set BATON_CA_FILE to the server's certificate, or to that of its issuer"
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		return "use http:// in BATON_SERVER, or give the server --tls-cert"
	}
	return ""
}
