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

// UI is a running `baton ui`, and a client that has shown it the key.
type UI struct {
	// Link is the address that the command printed. It holds the key.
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

	ui := &UI{Link: link.String(), t: s.T, root: "http://" + link.Host, client: &http.Client{Jar: jar}}
	ui.Get(ui.Link) // The answer sets a cookie.
	return ui
}

// Get returns the page at a path, or at Link.
func (u *UI) Get(path string) string {
	u.t.Helper()
	return u.get(u.client, path)
}

// GetWithoutKey returns what a stranger gets at a path.
func (u *UI) GetWithoutKey(path string) string {
	u.t.Helper()
	return u.get(http.DefaultClient, path)
}

func (u *UI) get(client *http.Client, path string) string {
	u.t.Helper()
	request, err := http.NewRequestWithContext(u.t.Context(), http.MethodGet, u.root+strings.TrimPrefix(path, u.root), nil)
	expect.NoError(u.t, err)
	response, err := client.Do(request)
	expect.NoError(u.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	expect.NoError(u.t, err)
	return string(page)
}
