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

// The most that is read of a token's file, and of a file of certificates.
const (
	maxTokenFile       = 1 << 20
	maxCertificateFile = 10 << 20
)

// FromEnvironment reads BATON_SERVER, BATON_TOKEN or BATON_TOKEN_FILE, and BATON_CA_FILE.
func FromEnvironment() (Endpoint, error) {
	token, err := readToken()
	if err != nil {
		return Endpoint{}, err
	}
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     &tls.Config{},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
	}

	server := cmp.Or(os.Getenv("BATON_SERVER"), "http://"+DefaultAddress)
	server = strings.TrimRight(strings.TrimSpace(server), "/")
	if socket, isSocket := strings.CutPrefix(server, "unix://"); isSocket {
		transport.Proxy = nil
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", socket)
		}
		return Endpoint{URL: "http://baton", Token: token, Transport: transport}, nil
	}
	if !isServerURL(server) {
		return Endpoint{}, errors.New("BATON_SERVER: expected http:// or https:// and a host, as in https://ci.example.com:7700")
	}

	if path := os.Getenv("BATON_CA_FILE"); path != "" {
		transport.TLSClientConfig.RootCAs, err = readCertificates(path)
		if err != nil {
			return Endpoint{}, fmt.Errorf("BATON_CA_FILE: %w", err)
		}
	}
	return Endpoint{URL: server, Token: token, Transport: transport}, nil
}

func readToken() (string, error) {
	token := os.Getenv(TokenVariable)
	if path := os.Getenv("BATON_TOKEN_FILE"); path != "" && token == "" {
		var err error
		token, err = textfile.Read(path, maxTokenFile)
		if err != nil {
			return "", fmt.Errorf("BATON_TOKEN_FILE: %w", err)
		}
	}

	token = strings.TrimSpace(token)
	if token == "" {
		return "", errors.New("set BATON_TOKEN to a token of the server, or BATON_TOKEN_FILE to a file with one; " +
			"the first is the file admin-token in its data folder")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
		return "", errors.New("the token has a space, a line break or a strange character in it; expected the token alone")
	}
	return token, nil
}

// isServerURL reports whether a text is a scheme and a host, and nothing more.
func isServerURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || parsed.User != nil {
		return false
	}
	if parsed.Path != "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return false
	}
	return parsed.Scheme == "http" || parsed.Scheme == "https"
}

func readCertificates(path string) (*x509.CertPool, error) {
	text, err := textfile.Read(path, maxCertificateFile)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return pool, nil
}

// Misconfigured returns advice for a failure to connect that no waiting will mend, or else "".
func Misconfigured(err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "set BATON_CA_FILE to the server's certificate, or to that of its issuer"
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return "use http:// in BATON_SERVER, or give the server --tls-cert"
	}
	return ""
}
