//go:build unix

package main

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/store"
	"baton/internal/server/triggers"
	"baton/internal/testenv"
	"baton/internal/testenv/browser"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/fakegithub"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// hosted is a repository on the stand-in for GitHub, and a server that is connected to it.
type hosted struct {
	*cluster.Repository
	hub *fakegithub.Hub
}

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

func onGitHub(t *testing.T, files map[string]string, flags ...string) hosted {
	h := newHub(newCluster(t, flags...), files)
	h.Do("forge", "set", "github", "--url", h.hub.URL, "--app-id", fmt.Sprint(fakegithub.AppID), "--private-key-file", "app.pem", "--webhook-secret-file", "secret")
	h.Do("repo", "add", fakegithub.Repository, "--forge", "github", "--poll", "0")
	return h
}

func workflowFiles(pairs ...string) map[string]string {
	files := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		files[".github/workflows/"+pair[0]+".yml"] = pair[1]
	}
	return files
}

func scripted(on, script string) string {
	return strings.Replace(oneJob(script), "{workflow_dispatch: {inputs: {n: {}}}}", on, 1)
}

// commit returns the payload of its push to main.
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
	all, err := restclient.List[triggers.Delivery](r.Context(), r.Endpoint, restclient.V1+"/repos/"+r.FullName+"/deliveries", "deliveries", nil, 0)
	if err != nil {
		r.Fatal(err)
	}
	return all
}

// outcome waits until a webhook has been handled.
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

// deliver returns the runs that an event starts.
func (h hosted) deliver(event, sender string, payload fakegithub.Object, outcome string) []store.Run {
	h.Helper()
	before := len(h.Runs())
	if got := h.outcome(h.hub.Send(event, sender, payload)); got != outcome {
		h.Fatalf("the outcome of %s is %q, want %q", event, got, outcome)
	}
	return h.Runs()[before:]
}

// check waits for the last one of a name to have a status or a conclusion.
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

func (h hosted) caughtUp() {
	h.Until("every check is sent", func() bool {
		return strings.Contains(h.Do("forge", "list", "--format", "json"), `"unsent": 0`)
	})
}

func button(action string, c fakegithub.Check) fakegithub.Object {
	return fakegithub.Object{
		"action":           action,
		"requested_action": fakegithub.Object{"identifier": "approve"},
		"check_run": fakegithub.Object{
			"external_id": c.ExternalID,
			"app":         fakegithub.Object{"id": fakegithub.AppID},
		},
		"at": time.Now(),
	}
}

func TestAnAppIsSetUpInABrowser(t *testing.T) {
	h := newHub(newCluster(t), workflowFiles("ci", scripted("push", "true")))
	b := browser.New(t)
	h.hub.With(func(s *fakegithub.State) { s.Webhook = "" })
	link := h.Do("forge", "create-app", "github", "--org", "acme", "--url", h.hub.URL)
	expectEqual(t, http.StatusForbidden, h.As("").Request(http.MethodGet, link[:len(link)-8], "").Status)
	b.Open(link)
	b.Follow("#create")
	expectEqual(t, "Install baton-acme", b.Text("h1"))
	expectEqual(t, http.StatusConflict, h.As("").Request(http.MethodGet, link, "").Status)
	h.Do("repo", "add", fakegithub.Repository, "--forge", "github")
	h.Runner("one")
	h.deliver("push", "grace", h.commit("second", nil), "started ci.yml")
	h.check("a", "success")
	h.Fails(1, "acme/models uses it", "forge", "remove", "github")
	h.Fails(1, "the App is not installed on acme/other", "repo", "add", "acme/other", "--forge", "github")
	expectText(t, h.Do("forge", "list", "--format", "json")+h.Server.Output(), "github-app", "!PRIVATE KEY", "!"+fakegithub.Secret, "!ghs_")
}

func TestAForgedOrReplayedWebhookStartsNothing(t *testing.T) {
	h := onGitHub(t, workflowFiles("ci", scripted("[push, issue_comment]", "true")))
	genuine := h.hub.Sign("push", "grace", h.commit("second", nil))
	for _, c := range []struct {
		want  int
		spoil func(*fakegithub.Webhook)
	}{
		{http.StatusUnauthorized, func(w *fakegithub.Webhook) { w.Signature = "" }},
		{http.StatusUnauthorized, func(w *fakegithub.Webhook) { w.Signature = "sha256=" + strings.Repeat("0", 64) }},
		{http.StatusUnauthorized, func(w *fakegithub.Webhook) {
			w.Body = []byte(strings.Replace(string(w.Body), "grace", "alan", 1))
		}},
		{http.StatusBadRequest, func(w *fakegithub.Webhook) { w.ID = "" }},
	} {
		forged := genuine
		c.spoil(&forged)
		expectEqual(t, c.want, h.hub.Post(forged))
	}
	expectEqual(t, http.StatusRequestEntityTooLarge, h.As("").Request(http.MethodPost, restclient.V1+"/forges/github/webhook", strings.Repeat(" ", 25<<20+1)).Status)
	expectEqual(t, 0, len(deliveries(h.Repository)))

	expectEqual(t, http.StatusAccepted, h.hub.Post(genuine))
	expectEqual(t, "started ci.yml", h.outcome(genuine))
	expectEqual(t, http.StatusAccepted, h.hub.Post(genuine))
	genuine.ID = "another"
	expectEqual(t, http.StatusConflict, h.hub.Post(genuine))
	genuine.Event = "issue_comment"
	expectEqual(t, http.StatusConflict, h.hub.Post(genuine))
	expectEqual(t, []int{1, 1}, []int{len(deliveries(h.Repository)), len(h.Runs())})
}

func TestAnAcknowledgedWebhookSurvivesAKillAndMissedOnesAreCaughtUpWith(t *testing.T) {
	h := onGitHub(t, workflowFiles("ci", scripted("{push: null, issue_comment: null, pull_request: null}", "true")), "--catch-up", "200ms")
	// GitHub is down, so that the webhook is certain to be unhandled at the kill.
	h.hub.With(func(s *fakegithub.State) {
		s.Trouble = func(*http.Request) fakegithub.Trouble { return fakegithub.Down }
	})
	acknowledged := h.hub.Sign("pull_request", "ada", h.pullEvent("opened", h.propose(fakegithub.Pull{Number: 1}, "change", nil)))
	expectEqual(t, http.StatusAccepted, h.hub.Post(acknowledged))
	h.Server.Kill()

	pushed := h.hub.Send("push", "grace", h.commit("while it was down", nil))
	for i := range 120 { // which push that one off the first page
		h.hub.Send("star", "alan", fakegithub.Object{"n": i})
	}
	h.hub.Send("issue_comment", "alan", fakegithub.Object{"action": "created"})
	last := h.hub.Send("issue_comment", "alan", fakegithub.Object{"action": "created"})
	h.hub.With(func(s *fakegithub.State) { s.Trouble = nil })
	h.Serve("--catch-up", "2s")
	for _, w := range []fakegithub.Webhook{acknowledged, pushed, last} {
		expectEqual(t, "started ci.yml", h.outcome(w))
	}

	// Of this push GitHub tells nothing. Its stand-in is due after that of the other, which must have come to nothing by then.
	late := h.hub.Sign("push", "grace", h.commit("untold", nil))
	h.Sync()
	h.Until("polling has stood in", func() bool { return deliveries(h.Repository)[0].StandIn })
	h.hub.Post(late)
	expectEqual(t, "polling found it first", h.outcome(late))
	var events []string
	for _, run := range h.Runs() {
		events = append(events, run.Event+" by "+run.Actor)
	}
	expectEqual(t, []string{"issue_comment by alan", "issue_comment by alan", "pull_request by ada", "push by ada", "push by grace"}, slices.Sorted(slices.Values(events)))
}

func TestEachEventRunsOnTheRefThatGitHubGivesIt(t *testing.T) {
	h := onGitHub(t, workflowFiles(
		"ci", scripted("{push: {paths: ['src/**']}, merge_group: null, release: {types: [published]}, issue_comment: {types: [created]}, create: null, deployment: null}",
			`echo "@$GITHUB_EVENT_NAME $GITHUB_REF $GITHUB_SHA $GITHUB_ACTOR $GITHUB_REPOSITORY_ID $GITHUB_API_URL"`)))
	h.Runner("one", "--slots", "2")
	first := h.Git("rev-parse", "HEAD")
	h.Git("tag", "-a", "-m", "v1", "v1")
	push := h.commit("code", map[string]string{"src/a.py": ""})
	tip := push["after"]
	queued := h.Git("commit-tree", "-p", "HEAD", "-m", "queued", "HEAD^{tree}")
	group := fakegithub.Object{
		"head_ref": "refs/heads/gh-readonly-queue/main/pr-1",
		"head_sha": queued,
		"base_ref": "refs/heads/main",
	}
	for _, c := range []struct {
		event   string
		payload fakegithub.Object
		want    string
	}{
		{"push", push, fmt.Sprint("refs/heads/main ", tip)},
		{"push", fakegithub.Object{
			"ref":    "refs/tags/v1",
			"before": strings.Repeat("0", 40),
			"after":  h.Git("rev-parse", "v1"),
		}, "refs/tags/v1 " + first},
		{"create", fakegithub.Object{"ref": "v1", "ref_type": "tag"}, "refs/tags/v1 " + first},
		{"release", fakegithub.Object{
			"action":  "published",
			"release": fakegithub.Object{"tag_name": "v1"},
		}, "refs/tags/v1 " + first},
		{"merge_group", fakegithub.Object{
			"action":      "checks_requested",
			"merge_group": group,
		}, "refs/heads/gh-readonly-queue/main/pr-1 " + queued},
		{"deployment", fakegithub.Object{"deployment": fakegithub.Object{"ref": "main", "sha": first}}, "refs/heads/main " + first},
		{"issue_comment", fakegithub.Object{"action": "created"}, fmt.Sprint("refs/heads/main ", tip)},
	} {
		run := h.Succeeds(h.deliver(c.event, "grace", c.payload, "started ci.yml")[0].ID)
		expectText(t, h.LogOf(run.Jobs[0], 0), fmt.Sprintf("@%s %s grace 4242 %s/api/v3\n", c.event, c.want, h.hub.URL))
	}
	h.deliver("merge_group", "grace", fakegithub.Object{
		"action":      "destroyed",
		"merge_group": group,
	}, "'destroyed' starts no workflow")
	h.deliver("issue_comment", "grace", fakegithub.Object{"action": "edited"}, "no workflow listens for it")
	h.deliver("push", "grace", h.commit("docs", map[string]string{"README": ""}), "no workflow listens for it")
	h.deliver("push", "grace", h.commit("typo [skip ci]", map[string]string{"src/b.py": ""}), "the commit's message says to skip it")
	h.deliver("push", fakegithub.Bot, h.commit("by a job", map[string]string{"src/c.py": ""}), "a job's token caused it, so it starts nothing")
	h.deliver("push", "grace", fakegithub.Object{
		"ref":   "refs/heads/main",
		"after": "--upload-pack=x",
	}, "--upload-pack=x is no commit")
}

func TestAPullRequestRunsItsMergeCommitOnceThatIsReady(t *testing.T) {
	const ci = `
on: {pull_request: {paths: ['src/**'], types: [opened, synchronize, labeled, closed]}}
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - {uses: actions/checkout@v5, with: {path: head, ref: "${{ github.event.pull_request.head.sha }}"}}
      - run: echo "@$GITHUB_REF $GITHUB_BASE_REF $GITHUB_HEAD_REF $(git rev-parse HEAD) $(git -C head rev-parse HEAD)"`
	h := onGitHub(t, workflowFiles("ci", ci, "label", scripted("{pull_request_target: {types: [edited]}}", "true")))
	h.Runner("one")
	many := append(slices.Repeat([]string{"docs/page.md"}, 250), "src/last.py")
	p := h.propose(fakegithub.Pull{Number: 7, Unready: 2, Files: many}, "change", nil)
	run := h.Succeeds(h.deliver("pull_request", "ada", h.pullEvent("opened", p), "started ci.yml")[0].ID)
	expectText(t, h.LogOf(run.Jobs[0], 0), fmt.Sprintf("@refs/pull/7/merge main patch %s %s\n", p.Merge, p.Head))
	expectEqual(t, p.Head, h.check("a", "success").Commit)
	expectText(t, h.Request(http.MethodGet, h.Actions()+"/runs?branch=patch&head_sha="+p.Head, "").Body, `"total_count":1`, `"pull_requests":[{"number":7`)

	h.deliver("pull_request", "ada", h.pullEvent("assigned", p), "no workflow listens for it")
	target := h.deliver("pull_request", "ada", h.pullEvent("edited", p), "started label.yml")[0]
	expectEqual(t, []string{"pull_request_target", "refs/heads/main", h.Git("rev-parse", "main")}, []string{target.Event, target.Ref, target.Head.ID})
	for outcome, other := range map[string]fakegithub.Pull{
		"no workflow listens for it":                           h.propose(fakegithub.Pull{Number: 8, Files: many[:250]}, "docs", nil),
		"it has a merge conflict, so there is nothing to test": h.propose(fakegithub.Pull{Number: 9, Files: many, Conflicting: true}, "clash", nil),
		"the commit's message says to skip it":                 h.propose(fakegithub.Pull{Number: 10, Files: many}, "[ci skip]", nil),
	} {
		h.deliver("pull_request", "ada", h.pullEvent("opened", other), outcome)
	}

	// GitHub still names the old merge commit for a while after a push.
	next := h.propose(fakegithub.Pull{Number: 7, Files: many}, "broken", workflowFiles("ci", "on: pull_request\njobs: {a: {}}"))
	h.hub.With(func(s *fakegithub.State) { s.Pulls[7].Merge = p.Merge })
	waiting := h.hub.Send("pull_request", "ada", h.pullEvent("synchronize", next))
	h.Until("it waits", func() bool {
		return deliveries(h.Repository)[0].Outcome == "waiting: the merge commit is not ready"
	})
	h.hub.With(func(s *fakegithub.State) { s.Pulls[7].Merge = next.Merge })
	expectEqual(t, "started ci.yml", h.outcome(waiting))
	expectText(t, h.check(".github/workflows/ci.yml", "failure").Output.Title, "config: ")

	h.deliver("pull_request", "ada", h.pullEvent("synchronize", p), "a later push has replaced it")
	expectText(t, h.deliver("pull_request", "ada", h.pullEvent("labeled", p), "started ci.yml")[0].Notices[0], "has moved on")
	closed := h.pullEvent("closed", p)
	closed["pull_request"].(fakegithub.Object)["merged"] = true
	closed["pull_request"].(fakegithub.Object)["merge_commit_sha"] = p.Merge
	expectEqual(t, "refs/heads/main", h.deliver("pull_request", "ada", closed, "started ci.yml")[0].Ref)
}

func TestAForkWaitsForApprovalAndThenSeesNoSecret(t *testing.T) {
	const held = "concurrency: {group: deploy, cancel-in-progress: true}\n"
	files := workflowFiles("main", held+oneJob(awaitFile("go")), "after", scripted("{workflow_run: {workflows: [attack], types: [completed]}}",
		`echo "@${{ github.event.workflow_run.head_repository.full_name }} ${{ github.event.workflow_run.head_branch }}"`),
		"called", "on: workflow_call\npermissions: write-all\njobs: {b: {runs-on: x, steps: [run: \"echo '${{ toJSON(secrets) }}' > $ROOT/called\"]}}")
	h := onGitHub(t, files)
	h.Runner("one", "--slots", "3")
	h.Do("environment", "set", fakegithub.Repository, "live")
	h.Feed("owner-secret", "secret", "set", "acme", "A")
	h.Feed("repository-secret", "secret", "set", fakegithub.Repository, "B")
	h.Feed("stored-secret", "secret", "set", fakegithub.Repository, "GITHUB_TOKEN")
	h.Feed("environment-secret", "secret", "set", fakegithub.Repository, "C", "--environment", "live")
	attack := workflowFiles("attack", "name: attack\n"+held+`
on: pull_request
permissions: write-all
jobs:
  a:
    if: always()
    runs-on: x
    environment: live
    steps:
      - run: |
          (env; echo '${{ toJSON(secrets) }}' '${{ github.secret_source }}') > $ROOT/loot
  call: {uses: ./.github/workflows/called.yml, secrets: inherit}`)
	attack[".github/baton.yml"] = "this would fail the run: if it were read"
	h.Do("dispatch", fakegithub.Repository, "main.yml")
	p := h.propose(fakegithub.Pull{Number: 3, Fork: true}, "harmless", attack)
	refused := h.deliver("pull_request", "mallory", h.pullEvent("opened", p), "started attack.yml")[0]
	h.Waits(refused.ID, "waiting for approval, since it is from a fork")
	h.Do("runs", "reject", fmt.Sprint(refused.ID))
	h.check("attack (approval)", "cancelled")

	p = h.propose(fakegithub.Pull{Number: 3, Fork: true}, "still harmless", attack)
	run := h.deliver("pull_request", "mallory", h.pullEvent("synchronize", p), "started attack.yml")[0]
	asking := h.check("attack (approval)", "action_required")
	h.deliver("check_run", "mallory", button("requested_action", asking), "mallory may not write to the repository")
	expectEqual(t, http.StatusForbidden, h.As(h.NewToken("read", "reader")).Request(http.MethodPost, fmt.Sprint(h.Actions(), "/runs/", run.ID, "/approve"), "").Status)
	h.Touch("go")
	h.Succeeds(1) // neither run has cancelled it
	expectEqual(t, []any{store.Waiting, "", 3}, []any{h.View(run.ID).Status, h.Read("loot"), len(h.Runs())})

	h.deliver("check_run", "grace", button("requested_action", asking), "done for grace")
	expectEqual(t, "grace", h.Succeeds(run.ID).ApprovedBy)
	expectText(t, h.Read("loot")+h.Read("called"), "GITHUB_TOKEN", "} None", "!-secret", "!ACTIONS_ID_TOKEN")
	h.hub.With(func(s *fakegithub.State) {
		for _, token := range s.Tokens[1:] { // the first is the server's own
			expectEqual(t, map[string]string{
				"metadata":      "read",
				"checks":        "read",
				"contents":      "read",
				"issues":        "read",
				"packages":      "read",
				"pull_requests": "read",
			}, token.Permissions)
		}
		expectEqual(t, 3, len(s.Tokens))
	})
	expectEqual(t, 0, len(h.check("attack (approval)", "success").Actions))
	h.Until("a run follows", func() bool { return len(h.Runs()) == 4 })
	expectText(t, h.LogOf(h.Succeeds(4).Jobs[0], 0), "@mallory/models patch\n")

	expectEqual(t, "grace", h.deliver("pull_request", "mallory", h.pullEvent("reopened", p), "started attack.yml")[0].ApprovedBy)
	p = h.propose(fakegithub.Pull{Number: 3, Fork: true}, "abandoned", attack)
	run = h.deliver("pull_request", "mallory", h.pullEvent("synchronize", p), "started attack.yml")[0]
	h.deliver("pull_request", "mallory", h.pullEvent("closed", p), "no workflow listens for it")
	expectEqual(t, "mallory, who closed the pull request", h.Ended(run.ID).CancelledBy)
	h.caughtUp()
	h.hub.With(func(s *fakegithub.State) {
		expectEqual(t, -1, slices.IndexFunc(s.Checks, func(c *fakegithub.Check) bool { return c.Name == "attack" }))
	})

	h.Do("repo", "set", fakegithub.Repository, "--forks", "ignore")
	h.deliver("pull_request", "mallory", h.pullEvent("reopened", p), "the repository ignores forks")
}

func TestDependabotIsTrustedNoMoreThanAFork(t *testing.T) {
	h := onGitHub(t, workflowFiles("ci", scripted("{push: null, create: null, issue_comment: null}", "true")))
	untrusted := func(event, sender string, payload fakegithub.Object) bool {
		return h.deliver(event, sender, payload, "started ci.yml")[0].Untrusted
	}
	expectEqual(t, []bool{true, true, false, false}, []bool{
		untrusted("push", "dependabot[bot]", h.commit("bump", nil)),
		untrusted("create", "dependabot[bot]", fakegithub.Object{"ref": "main", "ref_type": "branch"}),
		untrusted("issue_comment", "dependabot[bot]", fakegithub.Object{"action": "created"}),
		untrusted("push", "grace", h.commit("own", nil)),
	})
}

func TestATrustedRunChecksAForkOutOnlyWhenItSaysSo(t *testing.T) {
	const step = `{runs-on: x, steps: [{uses: actions/checkout@v5, with: {token: "", ref: "${{ github.event.pull_request.head.sha }}", allow-unsafe-pr-checkout: %v}}, run: test -e theirs]}`
	h := onGitHub(t, workflowFiles("ci", fmt.Sprintf("on: pull_request_target\njobs:\n  a: "+step+"\n  b: "+step, true, false)))
	h.Runner("one")
	p := h.propose(fakegithub.Pull{Number: 1, Fork: true, Conflicting: true}, "change", map[string]string{"theirs": ""})
	h.deliver("pull_request", "mallory", h.pullEvent("opened", p), "it has a merge conflict, so there is nothing to test; started ci.yml")
	h.check("a", "success")
	expectText(t, *h.check("b", "failure").Output.Summary, "it may be a fork's code", "baton secret set")
}

func TestACancelledRunSatisfiesNoRuleUntilItIsRunAgain(t *testing.T) {
	h := onGitHub(t, workflowFiles("ci", `
on: push
jobs:
  list: {runs-on: x, outputs: {all: "[1]"}, steps: [run: "true"]}
  test: {needs: list, runs-on: x, strategy: {matrix: {n: "${{ fromJSON(needs.list.outputs.all) }}"}}, steps: [run: "true"]}`))
	run := fmt.Sprint(h.deliver("push", "grace", h.commit("second", nil), "started ci.yml")[0].ID)
	h.Do("runs", "cancel", run)
	h.check("test", "cancelled")
	h.Runner("one")
	h.Do("runs", "rerun", run)
	h.check("test (1)", "success")
	expectEqual(t, "Attempt 2 has no such job", h.check("test", "skipped").Output.Title)
}

func TestAJobsTokenIsCutDownRenewedAndRevoked(t *testing.T) {
	h := onGitHub(t, workflowFiles("ci", `
on: workflow_dispatch
jobs:
  idle: {runs-on: x, steps: [run: "true"]}
  long:
    runs-on: x
    permissions: {contents: write, packages: write, pages: write, id-token: write}
    env: {EARLY: "${{ github.token }}"}
    steps:
      - uses: actions/checkout@v5
      - run: echo "$EARLY" | tee $ROOT/first; git push -q origin HEAD:refs/heads/one; `+awaitFile("expired")+`
      - run: echo "$EARLY ${{ secrets.GITHUB_TOKEN }}" | tee $ROOT/second; git push -q origin HEAD:refs/heads/two
  call: {needs: long, uses: ./.github/workflows/called.yml, secrets: {passed: "${{ secrets.GITHUB_TOKEN }}"}}`,
		"called", "on: {workflow_call: {secrets: {passed: null}}}\njobs: {b: {runs-on: x, steps: [run: \"echo ${{ secrets.passed }} > $ROOT/third\"]}}"))
	h.Runner("one")
	h.hub.With(func(s *fakegithub.State) { s.TokenLife = 3 * time.Second })
	id := h.Dispatch()
	h.Until("the first token has expired", func() (expired bool) {
		h.hub.With(func(s *fakegithub.State) {
			expired = len(s.Tokens) > 1 && time.Now().After(s.Tokens[1].Expires)
			if expired {
				s.TokenLife = time.Hour
			}
		})
		return expired
	})
	h.Touch("expired")
	expectText(t, h.LogOf(h.Succeeds(id).Jobs[1], 0), "*** ***", "!ghs_")
	expectText(t, h.Git("branch"), "one", "two")
	h.Until("the live tokens are revoked", func() (done bool) {
		h.hub.With(func(s *fakegithub.State) { done = len(s.Tokens) > 3 && s.Tokens[2].Revoked && s.Tokens[3].Revoked })
		return done
	})
	h.hub.With(func(s *fakegithub.State) {
		tokens := s.Tokens[1:]
		expectEqual(t, fmt.Sprintf("%s\n%s %[2]s\n%s\n", tokens[0].Text, tokens[1].Text, tokens[2].Text), h.Read("first")+h.Read("second")+h.Read("third"))
		expectEqual(t, []any{3, []any{"models"}}, []any{len(tokens), tokens[0].Repositories})
		expectEqual(t, map[string]string{
			"metadata": "read",
			"contents": "write",
			"packages": "read",
		}, tokens[1].Permissions)
		expectEqual(t, map[string]string{"metadata": "read", "contents": "read", "packages": "read"}, tokens[2].Permissions)
	})
}

func TestChecksArriveWholeThroughOutagesAndRateLimits(t *testing.T) {
	h := onGitHub(t, workflowFiles("ci", `
name: CI
on: push
jobs:
  test:
    runs-on: x
    strategy: {fail-fast: false, matrix: {py: [a, b]}}
    env: {TOKEN: "${{ github.token }}"}
    steps:
      - &noise {run: 'for i in $(seq 10); do echo "::warning file=a.py,line=$i,col=2::w $i"; echo "::notice::n $i"; done'}
      - *noise
      - *noise
      - run: test -e $ROOT/mended || { for i in $(seq 5); do echo "FAILED t/test_a.py::test_$i - assert @everyone"; done; exit 3; }
  after: {needs: test, runs-on: x, steps: [run: "true"]}`,
		"other", "name: Other\non: push\njobs: {after: {runs-on: x, steps: [run: 'true']}}"))
	h.Runner("one", "--slots", "2")
	trouble := func(choose func(*http.Request) fakegithub.Trouble) {
		h.hub.With(func(s *fakegithub.State) { s.Trouble = choose })
	}
	trouble(func(*http.Request) fakegithub.Trouble { return fakegithub.Down })
	runs := h.deliver("push", "grace", h.commit("second", nil), "started ci.yml, other.yml")
	expectText(t, fmt.Sprint(h.Ended(runs[0].ID).Notices), "A step ran without a GITHUB_TOKEN, since GitHub made none: it answered 503")
	h.Succeeds(runs[1].ID)
	expectText(t, h.Do("forge", "list"), "503")
	h.Server.Signal(syscall.SIGTERM)
	h.Server.Exit()

	troubles := []fakegithub.Trouble{fakegithub.PrimaryLimit, fakegithub.LostAnswer, fakegithub.SecondaryLimit, fakegithub.LostAnswer, fakegithub.None, fakegithub.LostAnswer, fakegithub.None, fakegithub.LostAnswer}
	trouble(func(r *http.Request) (next fakegithub.Trouble) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/check-runs") && len(troubles) > 0 {
			next = troubles[0]
			troubles = troubles[1:]
		}
		return next
	})
	h.Serve()
	h.caughtUp()
	var names []string
	h.hub.With(func(s *fakegithub.State) {
		for _, c := range s.Checks {
			names = append(names, c.Name)
		}
		for _, token := range s.Tokens {
			token.Expires = time.Now()
		}
	})
	slices.Sort(names)
	expectEqual(t, []string{"after", "test (a)", "test (b)"}, names[1:])
	expectText(t, names[0], " / after (push)")
	a := h.check("test (a)", "failure")
	b := h.check("test (b)", "failure")
	expectEqual(t, []int{55, 55}, []int{len(a.Annotations), len(b.Annotations)})
	expectText(t, a.Output.Title+*a.Output.Summary, "code: ", "t/test_a.py::test_5", "("+a.URL+")")
	expectEqual(t, http.StatusOK, h.Request(http.MethodGet, a.URL, "").Status)

	h.Touch("mended")
	pressed := h.hub.Send("check_run", "grace", button("rerequested", a))
	h.deliver("check_run", "grace", button("rerequested", b), "done for grace")
	expectEqual(t, "done for grace", h.outcome(pressed))
	again := h.Succeeds(runs[0].ID)
	expectEqual(t, []any{2, "grace"}, []any{again.Attempt, again.TriggeringActor})
	h.check("test (a)", "success")
	h.deliver("check_suite", "grace", fakegithub.Object{
		"action":      "rerequested",
		"check_suite": fakegithub.Object{"head_sha": a.Commit, "app": fakegithub.Object{"id": fakegithub.AppID}},
	}, "done for grace")
	expectEqual(t, []int{3, 2}, []int{h.Succeeds(runs[0].ID).Attempt, h.Succeeds(runs[1].ID).Attempt})
}

func TestAPlainTokenSetsStatusesAndFindsPullRequestsByLooking(t *testing.T) {
	h := newHub(newCluster(t, "--catch-up", "100ms"), workflowFiles("ci", scripted("pull_request", `test -z "${{ github.token }}"; exit 4`)))
	h.propose(fakegithub.Pull{Number: 1}, "from before", nil)
	testenv.WriteFiles(t, h.Root, map[string]string{"expired": "ghp_expired"})
	h.Fails(1, "401", "forge", "set", "github", "--url", h.hub.URL, "--token-file", "expired")
	expectText(t, h.Do("forge", "set", "github", "--url", h.hub.URL, "--token-file", "token"), "/api/baton/v1/forges/github/webhook", "Webhook secret: ")
	h.Fails(1, "stays that", "forge", "set", "github", "--url", "https://elsewhere.invalid")
	h.Do("repo", "add", fakegithub.Repository, "--forge", "github")
	h.Runner("one")
	p := h.propose(fakegithub.Pull{Number: 2}, "untold", nil)
	var last fakegithub.Object
	h.Until("the status is there", func() bool {
		h.hub.With(func(s *fakegithub.State) { last = append([]fakegithub.Object{nil}, s.Statuses...)[len(s.Statuses)] })
		return last["state"] == "failure"
	})
	expectText(t, fmt.Sprint(last), "context:a ", "sha:"+p.Head, "exit code 4", h.URL+"/acme/models/actions/runs/1/job/1")
	expectEqual(t, 1, len(h.Runs()))
}

func TestWhatPollingFoundAnswersForNoLaterWebhook(t *testing.T) {
	h := newHub(newCluster(t, "--catch-up", "500ms"), workflowFiles("ci", scripted("{pull_request: null, push: null}", "true")))
	h.Do("forge", "set", "github", "--url", h.hub.URL, "--token-file", "token", "--webhook-secret-file", "secret")
	h.Do("repo", "add", fakegithub.Repository, "--forge", "github", "--poll", "0")
	p := h.propose(fakegithub.Pull{Number: 1}, "untold", nil)
	untold := h.commit("untold", nil)
	h.Sync()
	h.Until("polling has stood in", func() bool { return len(h.Runs()) == 2 })
	h.deliver("pull_request", "ada", h.pullEvent("reopened", p), "started ci.yml")
	h.deliver("push", "ada", h.commit("mistake", nil), "started ci.yml")
	h.Git("reset", "-q", "--hard", "HEAD~")
	h.deliver("push", "ada", untold, "started ci.yml")
}
