//go:build unix

package trouble_test

import (
	"baton/internal/server/triggers"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakegithub"
	"baton/internal/testenv/sample"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// atForge decorates a repository with the stand-in for GitHub that hosts it.
type atForge struct {
	*cluster.Repository
	hub *fakegithub.Hub
}

// newGitRepository makes a repository with one workflow, which the server does not know.
func newGitRepository(c *cluster.Cluster, folder, workflow string) *cluster.Repository {
	r := &cluster.Repository{Cluster: c, FullName: fakegithub.Repository, Dir: filepath.Join(c.Root, folder)}
	testenv.WriteFiles(c, r.Dir, map[string]string{cluster.Workflow: workflow})
	r.Git("init", "-qb", "main")
	r.Commit(folder, nil)
	return r
}

// addAtForge connects the server to a stand-in for GitHub as an App, and adds its repository.
func addAtForge(c *cluster.Cluster, workflow string) atForge {
	r := newGitRepository(c, "hosted", workflow)
	hub := fakegithub.New(c, r.Dir)
	hub.With(func(s *fakegithub.State) { s.Webhook = c.URL + "/api/baton/v1/forges/github/webhook" })
	testenv.WriteFiles(c, c.Root, map[string]string{"app.pem": hub.PrivateKey(), "secret": fakegithub.Secret})
	c.Do("forge", "set", "github", "--url", hub.URL,
		"--app-id", fmt.Sprint(fakegithub.AppID), "--private-key-file", "app.pem", "--webhook-secret-file", "secret")
	c.Do("repo", "add", r.FullName, "--forge", "github", "--poll", "0")
	return atForge{Repository: r, hub: hub}
}

// awaitOutcome waits until the outcome of a webhook has a text.
func (f atForge) awaitOutcome(w fakegithub.Webhook, text string) {
	f.Helper()
	f.Until("the outcome of "+w.Event+" has: "+text, func() bool {
		return slices.ContainsFunc(deliveriesOf(f.Repository), func(d triggers.Delivery) bool {
			return d.GUID == w.ID && strings.Contains(d.Outcome, text)
		})
	})
}

// pushOf commits to main, and returns the payload of that push.
func pushOf(r *cluster.Repository) fakegithub.Object {
	before := r.Git("rev-parse", "HEAD")
	r.Commit("another", nil)
	return fakegithub.Object{"ref": "refs/heads/main", "before": before, "after": r.Git("rev-parse", "HEAD")}
}

func TestMoreThanThreeTagsAtOnceStartNothing(t *testing.T) {
	c, bystander := serve(t, "--catch-up", "100ms")
	f := addAtForge(c, sample.Scripted("[push, create, delete]", "true"))
	for _, tag := range []string{"v1", "v2", "v3", "v4"} {
		f.Git("tag", tag)
	}
	f.Sync()
	f.Commit("untold", nil)
	f.Sync()
	expect.Equal(t, "refs/heads/main", awaitRun(f.Repository, "push").Ref) // The tags' stand-ins would have been due before.
	expect.Equal(t, 1, len(f.Runs()))
	expect.Equal(t, 4, strings.Count(c.Do("repo", "deliveries", f.FullName, "--stuck"), "4 tags were pushed at once"))

	// A tag that was pushed by itself after all has a webhook.
	alone := fakegithub.Object{"ref": "refs/tags/v4", "after": f.Git("rev-parse", "v4")}
	f.awaitOutcome(f.hub.Send("push", "grace", alone), "started ci.yml")
	expect.Text(t, c.Do("repo", "deliveries", f.FullName, "--stuck"), "v3", "!v4")
	bystander.Passes()
}

func TestASecondIdenticalDispatchStartsASecondRun(t *testing.T) {
	c, bystander := serve(t)
	f := addAtForge(c, sample.Scripted("[repository_dispatch, create]", "true"))
	for event, payload := range map[string]fakegithub.Object{
		"repository_dispatch": {"action": "deploy", "client_payload": fakegithub.Object{"to": "staging"}},
		"create":              {"ref": "main", "ref_type": "branch"},
	} {
		first := f.hub.Sign(event, "grace", payload)
		second := f.hub.Sign(event, "grace", payload)
		for _, w := range []fakegithub.Webhook{first, second, second} {
			expect.Equal(t, http.StatusAccepted, f.hub.Post(w))
		}
		f.awaitOutcome(second, "started ci.yml")

		disguised := f.hub.Sign("delete", "grace", payload)
		expect.Equal(t, http.StatusConflict, f.hub.Post(disguised))
	}
	expect.Equal(t, 4, len(f.Runs()))
	bystander.Passes()
}

func TestARepositoryIsKnownByItsIDAtTheForge(t *testing.T) {
	c, bystander := serve(t, "--catch-up", "1h")
	workflow := sample.Scripted("push", `echo "@$GITHUB_REPOSITORY ${{ secrets.KEY }} ${{ github.token }}"`)
	f := addAtForge(c, workflow)
	c.Feed("hunter22", "secret", "set", f.FullName, "KEY")
	c.Runner("one")
	c.Server.Stop()
	c.EditDatabase(`UPDATE repositories SET id_at_forge = 0`) // So the release has stored it.
	c.Serve()

	// It is renamed, and a stranger's repository takes its name before the server has heard of that.
	stranger := newGitRepository(c, "stranger", workflow)
	f.hub.Move(fakegithub.Place{Name: "acme/weights", OwnerID: fakegithub.OwnerID, NamesakeDir: stranger.Dir})
	strangersPush := pushOf(stranger)
	strangersPush["repository"] = fakegithub.Namesake()
	f.awaitOutcome(f.hub.Send("push", "mallory", strangersPush), "it is about another repository")
	f.Sync()
	expect.Text(t, c.Do("repo", "list"), "/acme/weights.git", "(as acme/weights)")
	c.Fails(1, "under its former name acme/models", "repo", "add", "acme/weights", "--forge", "github")

	f.awaitOutcome(f.hub.Send("push", "grace", pushOf(f.Repository)), "started ci.yml")
	expect.Text(t, c.LogOf(c.Succeeds(f.Runs()[0].ID).Jobs[0], 0), "@acme/weights *** ***")
	c.Until("the check has arrived", func() (arrived bool) {
		f.hub.With(func(s *fakegithub.State) { arrived = len(s.Checks) == 1 && s.Checks[0].Conclusion == "success" })
		return arrived
	})

	// Another owner's code gets the secrets only when an administrator says so.
	f.hub.Move(fakegithub.Place{Name: "other/weights", OwnerID: 7, NamesakeDir: stranger.Dir})
	transferred := f.hub.Send("push", "grace", pushOf(f.Repository))
	f.awaitOutcome(transferred, "transferred to other/weights")
	expect.Equal(t, 1, len(f.Runs()))
	c.Do("repo", "set", f.FullName, "--forge", "github")
	f.awaitOutcome(transferred, "started ci.yml")
	bystander.Passes()
}

func TestARepositoryThatIsMadeAnewIsNotFetchedUntilItIsAdopted(t *testing.T) {
	c, bystander := serve(t, "--catch-up", "100ms")
	workflow := sample.Scripted("push", "true")
	f := addAtForge(c, workflow)
	successor := newGitRepository(c, "successor", workflow)
	f.hub.Move(fakegithub.Place{NamesakeDir: successor.Dir})
	c.Fails(1, "no longer shows acme/models (id 4242)", "repo", "sync", f.FullName)
	expect.Text(t, c.Do("repo", "list"), "baton repo set acme/models --forge github")
	bystander.Passes()
	expect.Equal(t, 0, len(f.Runs()))

	c.Do("repo", "set", f.FullName, "--forge", "github")
	f.Sync()
	expect.Equal(t, successor.Git("rev-parse", "HEAD"), awaitRun(f.Repository, "push").Head.ID)
}

func TestWhatAForgeStoredAYearAheadComesBack(t *testing.T) {
	c, bystander := serve(t)
	f := addAtForge(c, sample.Scripted("[push, issue_comment]", "true"))
	f.Commit("untold", nil)
	f.Sync()
	c.Server.Stop()
	missed := f.hub.Send("issue_comment", "alan", fakegithub.Object{"action": "created"})
	ahead := time.Now().AddDate(1, 0, 0).UnixMilli()
	c.EditDatabase(`UPDATE deliveries SET due_at = $1, received_at = $1`, ahead)
	c.EditDatabase(`UPDATE forges SET next_write_at = $1, caught_up_at = $1`, ahead)
	c.Serve()

	f.awaitOutcome(missed, "started ci.yml")
	awaitRun(f.Repository, "push")
	c.Until("a check has arrived", func() (arrived bool) {
		f.hub.With(func(s *fakegithub.State) { arrived = len(s.Checks) > 0 })
		return arrived
	})
	bystander.Passes()
}

func TestManyOfTheLargestWebhooksAreHandledOrRefusedWithinTheCap(t *testing.T) {
	c, bystander := serve(t)
	f := addAtForge(c, sample.Scripted("[push, repository_dispatch]", "true"))
	const size = 24 << 20
	tiny := json.RawMessage("[" + strings.Repeat("1,", size/2) + "1]")
	wide := f.hub.Sign("repository_dispatch", "grace", fakegithub.Object{"action": "wide", "client_payload": tiny})
	nested := json.RawMessage(strings.Repeat("[", 5000) + strings.Repeat("]", 5000))
	deep := f.hub.Sign("repository_dispatch", "grace", fakegithub.Object{"action": "deep", "client_payload": nested})
	forged := wide
	forged.Signature = "sha256=00"
	push := pushOf(f.Repository)
	push["commits"] = []fakegithub.Object{{"added": json.RawMessage("[" + strings.Repeat(`"a/b",`, size/6) + `"c"]`)}}
	large := f.hub.Sign("push", "grace", push)

	var senders sync.WaitGroup
	send := func(w fakegithub.Webhook, want int) { senders.Go(func() { expect.Equal(t, want, f.hub.Post(w)) }) }
	for range 22 {
		send(forged, http.StatusUnauthorized)
	}
	send(wide, http.StatusRequestEntityTooLarge)
	send(deep, http.StatusRequestEntityTooLarge)
	send(large, http.StatusAccepted)
	bystander.Passes()
	senders.Wait()

	f.awaitOutcome(wide, "refused: its payload has more than 4 MiB or 200000 values")
	f.awaitOutcome(deep, "nested deeper")
	f.awaitOutcome(large, "started ci.yml")
}
