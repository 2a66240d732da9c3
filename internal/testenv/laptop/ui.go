//go:build unix

package laptop

import (
	"baton/internal/testenv/expect"
	"bufio"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
)

// UI is a running `baton ui`, and a client for it that keeps cookies.
type UI struct {
	// Link is the address that the command printed. It holds the key, and Get returns other pages only after it.
	Link string

	t      *testing.T
	root   string
	client *http.Client
}

// OpenUI starts `baton ui` at the site, until the test ends.
func (s *Site) OpenUI() *UI {
	s.T.Helper()
	cmd := s.Command("ui")
	out, err := cmd.StdoutPipe()
	expect.NoError(s.T, err)
	expect.NoError(s.T, cmd.Start())
	s.T.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context has killed it.

	printed, err := bufio.NewReader(out).ReadString('\n')
	expect.NoError(s.T, err)
	link, err := url.Parse(strings.TrimSpace(printed))
	expect.NoError(s.T, err)
	jar, err := cookiejar.New(nil)
	expect.NoError(s.T, err)
	return &UI{Link: link.String(), t: s.T, root: "http://" + link.Host, client: &http.Client{Jar: jar}}
}

// Get returns the page at a path, or at Link.
func (u *UI) Get(path string) string {
	u.t.Helper()
	request, err := http.NewRequestWithContext(u.t.Context(), http.MethodGet, u.root+strings.TrimPrefix(path, u.root), nil)
	expect.NoError(u.t, err)
	response, err := u.client.Do(request)
	expect.NoError(u.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	expect.NoError(u.t, err)
	return string(page)
}
