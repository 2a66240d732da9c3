//go:build unix

package checks_test

import (
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakegithub"
	"baton/internal/testenv/inprocess"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// connect returns a server whose repository acme/models is at a stand-in for GitHub.
// Its workflows a.yml and b.yml are started by hand, and each has a job called "only".
func connect(t *testing.T) (*inprocess.Server, *fakegithub.Hub) {
	text := inprocess.Workflow("workflow_dispatch")
	origin := inprocess.NewOrigin(t, map[string]string{"a": "name: a\n" + text, "b": "name: b\n" + text})
	hub := fakegithub.New(t, origin.Dir)
	s := inprocess.New(t)
	app := fmt.Sprintf(`{"url": %q, "app_id": %d, "private_key": %q}`, hub.URL, fakegithub.AppID, hub.PrivateKey())
	s.Do("PUT /api/baton/v1/forges/github", app)
	s.Do("POST /api/baton/v1/repos", fmt.Sprintf(`{"name": "acme/models", "forge": "github", "url": %q}`, origin.Dir))
	return s, hub
}

const actions = "/api/v3/repos/acme/models/actions"

func unsent(t *testing.T, s *inprocess.Server) string {
	return expect.Query(t, s.Do("GET /api/baton/v1/forges", ""), "forges[0].unsent")
}

func TestChangesCoalesceAndNoCheckHidesAnother(t *testing.T) {
	t.Parallel()
	s, hub := connect(t)
	s.Do("POST "+actions+"/workflows/a.yml/dispatches", `{"ref": "main"}`)
	s.Do("POST "+actions+"/runs/1/cancel", "")
	s.Do("POST "+actions+"/workflows/b.yml/dispatches", `{"ref": "main"}`)
	expect.Equal(t, "2", unsent(t, s))

	s.StartChecks()
	expect.Eventually(t, "the forge is up to date", func() bool { return unsent(t, s) == "0" })
	hub.With(func(state *fakegithub.State) {
		var shown []string
		for _, c := range state.Checks {
			shown = append(shown, c.Name+": "+cmp.Or(c.Conclusion, c.Status))
		}
		expect.Equal(t, []string{"only: cancelled", "b / only (workflow_dispatch): queued"}, shown)
		expect.Text(t, strings.Join(state.Requests, "\n"), "!PATCH")
	})
}

func TestARepositoryThatLeavesItsForgeSendsItNothingMore(t *testing.T) {
	t.Parallel()
	s, _ := connect(t)
	s.Do("POST "+actions+"/workflows/a.yml/dispatches", `{"ref": "main"}`)
	s.Refuses("DELETE /api/baton/v1/forges/github", "", http.StatusConflict, "acme/models uses it")
	expect.Equal(t, "1", unsent(t, s))

	s.Do("PATCH /api/baton/v1/repos/acme/models", `{"forge": ""}`)
	expect.Equal(t, "0", unsent(t, s))
	s.Do("DELETE /api/baton/v1/forges/github", "")
}
