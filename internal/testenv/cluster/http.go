//go:build unix

package cluster

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

// Answer is the response to a Request.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Request sends a request with the cluster's token, if it has one, and follows no redirect. Headers come as name, value.
func (c *Cluster) Request(method, path, body string, headers ...string) Answer {
	c.Helper()
	url := c.URL + strings.TrimPrefix(path, c.URL)
	request, err := http.NewRequestWithContext(c.Context(), method, url, strings.NewReader(body))
	if err != nil {
		c.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	// Like curl, it asks before it sends a large body, so that a refusal does not come in the middle of it.
	if len(body) > 1<<20 {
		request.Header.Set("Expect", "100-continue")
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		c.Fatal(method, path, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		c.Fatal(method, path, err)
	}
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(text)}
}

// Get sends a GET request, as Request does.
func (c *Cluster) Get(path string) Answer {
	c.Helper()
	return c.Request(http.MethodGet, path, "")
}

// Download returns the content that a route redirects to. The second request has no token, since its link is signed.
func (c *Cluster) Download(path string) string {
	c.Helper()
	link := c.Get(path).Header.Get("Location")
	answer := c.As("").Get(link)
	if link == "" || answer.Status != http.StatusOK {
		c.Fatalf("%s leads to %q, which answers %d", path, link, answer.Status)
	}
	return answer.Body
}
