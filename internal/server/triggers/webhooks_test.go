//go:build unix

package triggers_test

import (
	"baton/internal/server/forges"
	"baton/internal/server/triggers"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakegithub"
	"baton/internal/testenv/inprocess"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
)

// hosted is a fixture whose repository is at a stand-in for GitHub, on loopback. So it cannot be in a synctest bubble.
type hosted struct {
	fixture *fixture
	hub     *fakegithub.Hub
}

func newHosted(t *testing.T, workflows map[string]string) hosted {
	f := &fixture{t: t, server: inprocess.New(t), origin: inprocess.NewOrigin(t, workflows)}
	hub := fakegithub.New(t, f.origin.Dir)
	settings := fmt.Sprintf(`{"url": %q, "token": %q, "webhook_secret": %q}`, hub.URL, fakegithub.PlainToken, fakegithub.Secret)
	f.server.Do("PUT /api/baton/v1/forges/github", settings)
	added := fmt.Sprintf(`{"name": "acme/models", "forge": "github", "url": %q, "poll_seconds": 0}`, f.origin.Dir)
	f.server.Do("POST /api/baton/v1/repos", added)
	f.server.StartTriggers()
	return hosted{fixture: f, hub: hub}
}

func (h hosted) post(w fakegithub.Webhook) inprocess.Answer {
	header := http.Header{"X-Github-Delivery": {w.ID}, "X-Github-Event": {w.Event}, "X-Hub-Signature-256": {w.Signature}}
	return h.fixture.server.Send(header, "POST "+forges.WebhookPath("github"), string(w.Body))
}

// deliver posts a webhook, waits until it has been handled, and returns its outcome.
func (h hosted) deliver(w fakegithub.Webhook) string {
	t := h.fixture.t
	t.Helper()
	expect.Text(t, h.post(w).Body, "stored")
	var list struct{ Deliveries []triggers.Delivery }
	expect.Eventually(t, "the webhook is handled", func() bool {
		list.Deliveries = nil
		expect.NoError(t, json.Unmarshal([]byte(h.fixture.server.Do("GET "+repository+"/deliveries", "")), &list))
		return list.Deliveries[0].GUID == w.ID && list.Deliveries[0].Due.IsZero()
	})
	return list.Deliveries[0].Outcome
}

func TestAWebhookStartsItsRunsOnceAndOnlyIfItIsSigned(t *testing.T) {
	t.Parallel()
	h := newHosted(t, map[string]string{"ci": inprocess.Workflow("push")})
	before := h.fixture.origin.Git("rev-parse", "HEAD")
	after := h.fixture.origin.Commit("second", nil)
	push := h.hub.Sign("push", "grace", fakegithub.Object{"ref": "refs/heads/main", "before": before, "after": after})

	unsigned := push
	unsigned.Signature = "sha256=00"
	expect.Equal(t, http.StatusUnauthorized, h.post(unsigned).Status)

	expect.Equal(t, "started ci.yml", h.deliver(push))
	expect.Equal(t, "grace", h.fixture.expectStarted("ci push refs/heads/main")[0].Actor)

	expect.Text(t, h.post(push).Body, "it has come before")
	renamed := push
	renamed.ID = "another"
	expect.Equal(t, http.StatusConflict, h.post(renamed).Status)
	expect.Text(t, h.post(h.hub.Sign("workflow_job", "grace", fakegithub.Object{})).Body, "it starts no workflow")
	h.fixture.expectStarted()
}

func TestAForksCodeWaitsForApprovalAndIsNotTrusted(t *testing.T) {
	t.Parallel()
	h := newHosted(t, map[string]string{"ci": inprocess.Workflow("[pull_request, pull_request_target]")})
	origin := h.fixture.origin
	origin.Git("checkout", "-q", "--detach")
	pull := fakegithub.Pull{Number: 3, Branch: "patch", Fork: true, Head: origin.Commit("a patch", nil)}
	pull.Merge = origin.Git("commit-tree", "-p", "main", "-p", "HEAD", "-m", "merge", "HEAD^{tree}")
	origin.Git("update-ref", "refs/pull/3/merge", pull.Merge)
	origin.Git("checkout", "-q", "main")
	h.hub.With(func(s *fakegithub.State) { s.Pulls[pull.Number] = &pull })
	event := func(action string) fakegithub.Webhook {
		payload := fakegithub.Object{"action": action, "number": pull.Number, "pull_request": h.hub.Describe(pull)}
		return h.hub.Sign("pull_request", "mallory", payload)
	}

	h.deliver(event("opened"))
	runs := h.fixture.expectStarted("ci pull_request_target refs/heads/main", "ci pull_request refs/pull/3/merge")
	expect.Equal(t, []bool{false, false}, []bool{runs[0].Untrusted, runs[0].Unapproved})
	expect.Equal(t, []bool{true, true}, []bool{runs[1].Untrusted, runs[1].Unapproved})
	expect.Equal(t, pull.Merge, runs[1].Head.ID)

	h.fixture.server.Do("PATCH "+repository, `{"forks": "ignore"}`)
	expect.Equal(t, "the repository ignores forks", h.deliver(event("reopened")))
	h.fixture.expectStarted()
}
