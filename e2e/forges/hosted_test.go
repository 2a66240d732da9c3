//go:build unix

package forges_test

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/store"
	"baton/internal/server/triggers"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/fakegithub"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// hosted is a repository on the stand-in for GitHub, and a server that is connected to it.
// It decorates the repository with what happens on GitHub's side.
type hosted struct {
	*cluster.Repository
	hub *fakegithub.Hub
}

// newHub puts files on the stand-in, and writes the credentials for it into the cluster's folder. It connects nothing yet.
func newHub(c *cluster.Cluster, files map[string]string) hosted {
	r := &cluster.Repository{Cluster: c, FullName: fakegithub.Repository, Dir: filepath.Join(c.Root, "origin")}
	testenv.WriteFiles(c, r.Dir, files)
	r.Git("init", "-qb", "main")
	r.Commit("first", nil)
	h := hosted{r, fakegithub.New(c, r.Dir)}
	h.hub.With(func(s *fakegithub.State) { s.Webhook = c.URL + "/api/baton/v1/forges/github/webhook" })
	testenv.WriteFiles(c, c.Root, map[string]string{
		"app.pem": h.hub.PrivateKey(),
		"secret":  fakegithub.Secret + "\r\n",
		"token":   fakegithub.PlainToken + "\n",
	})
	return h
}

// onGitHub starts a server that is connected to the stand-in as a GitHub App.
func onGitHub(t *testing.T, files map[string]string, flags ...string) hosted {
	h := newHub(cluster.Parallel(t, flags...), files)
	h.Do("forge", "set", "github", "--url", h.hub.URL,
		"--app-id", fmt.Sprint(fakegithub.AppID), "--private-key-file", "app.pem", "--webhook-secret-file", "secret")
	h.Do("repo", "add", fakegithub.Repository, "--forge", "github", "--poll", "0")
	return h
}

// commit commits files to main, and returns the payload of the push.
func (h hosted) commit(message string, files map[string]string) fakegithub.Object {
	before := h.Git("rev-parse", "HEAD")
	h.Commit(message, files)
	return fakegithub.Object{"ref": "refs/heads/main", "before": before, "after": h.Git("rev-parse", "HEAD")}
}

// propose makes a pull request's head and its merge commit, to which no branch leads.
func (h hosted) propose(p fakegithub.Pull, message string, files map[string]string) fakegithub.Pull {
	h.Git("checkout", "-q", "--detach", "main")
	h.Commit(message, files)
	p.Head = h.Git("rev-parse", "HEAD")
	p.Branch = "patch"
	p.Merge = h.Git("commit-tree", "-p", "main", "-p", "HEAD", "-m", "merge", "HEAD^{tree}")
	h.Git("update-ref", fmt.Sprintf("refs/pull/%d/merge", p.Number), p.Merge)
	h.Git("checkout", "-q", "main")
	h.hub.With(func(s *fakegithub.State) { s.Pulls[p.Number] = new(p) })
	return p
}

func (h hosted) pullEvent(action string, p fakegithub.Pull) fakegithub.Object {
	return fakegithub.Object{"action": action, "number": p.Number, "pull_request": h.hub.Describe(p)}
}

func deliveries(r *cluster.Repository) []triggers.Delivery {
	path := restclient.V1 + "/repos/" + r.FullName + "/deliveries"
	all, err := restclient.List[triggers.Delivery](r.Context(), r.Endpoint, path, "deliveries", nil, 0)
	if err != nil {
		r.Fatal(err)
	}
	return all
}

// outcome waits until the server has handled a webhook, and returns what came of it.
func (h hosted) outcome(w fakegithub.Webhook) (text string) {
	h.Helper()
	h.Until("the webhook is handled", func() bool {
		return slices.ContainsFunc(deliveries(h.Repository), func(d triggers.Delivery) bool {
			text = d.Outcome
			return d.GUID == w.ID && d.Due.IsZero()
		})
	})
	return text
}

// deliver sends an event, checks its outcome, and returns the runs that it started.
func (h hosted) deliver(event, sender string, payload fakegithub.Object, outcome string) []store.Run {
	h.Helper()
	before := len(h.Runs())
	if got := h.outcome(h.hub.Send(event, sender, payload)); got != outcome {
		h.Fatalf("the outcome of %s is %q, want %q", event, got, outcome)
	}
	return h.Runs()[before:]
}

// check waits until the newest check of a name has the given status or conclusion, and returns it.
func (h hosted) check(name, state string) (found fakegithub.Check) {
	h.Helper()
	h.Until("the check "+name+" is "+state, func() bool {
		h.hub.With(func(s *fakegithub.State) {
			for _, c := range s.Checks {
				if c.Name == name {
					found = *c
				}
			}
		})
		return found.Status == state || found.Conclusion == state
	})
	return found
}

// caughtUp waits until the server has sent every check.
func (h hosted) caughtUp() {
	h.Until("every check is sent", func() bool {
		return strings.Contains(h.Do("forge", "list", "--format", "json"), `"unsent": 0`)
	})
}

// button returns the payload that GitHub sends when someone presses a button on a check.
func button(action string, c fakegithub.Check) fakegithub.Object {
	return fakegithub.Object{
		"action":           action,
		"requested_action": fakegithub.Object{"identifier": "approve"},
		"check_run": fakegithub.Object{
			"external_id": c.ExternalID,
			"app":         fakegithub.Object{"id": fakegithub.AppID},
		},
	}
}
