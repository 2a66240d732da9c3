//go:build unix

package forges_test

import (
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakegithub"
	"baton/internal/testenv/sample"
	"fmt"
	"net/http"
	"slices"
	"testing"
)

func TestAPullRequestRunsItsMergeCommitOnceThatIsReady(t *testing.T) {
	testenv.Slow(t)
	const ci = `
on:
  pull_request:
    paths: ['src/**']
    types: [opened, synchronize, labeled, closed]
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          path: head
          ref: ${{ github.event.pull_request.head.sha }}
      - run: echo "@$GITHUB_REF $GITHUB_BASE_REF $GITHUB_HEAD_REF $(git rev-parse HEAD) $(git -C head rev-parse HEAD)"`
	label := sample.Scripted("{pull_request_target: {types: [edited]}}", "true")
	h := onGitHub(t, testenv.WorkflowFiles("ci", ci, "label", label))
	h.Runner("one")
	many := append(slices.Repeat([]string{"docs/page.md"}, 250), "src/last.py")
	p := h.propose(fakegithub.Pull{Number: 7, Unready: 2, Files: many}, "change", nil)
	run := h.Succeeds(h.deliver("pull_request", "ada", h.pullEvent("opened", p), "started ci.yml")[0].ID)
	expect.Text(t, h.LogOf(run.Jobs[0], 0), fmt.Sprintf("@refs/pull/7/merge main patch %s %s\n", p.Merge, p.Head))
	expect.Equal(t, p.Head, h.check("a", "success").Commit)
	expect.Text(t, h.Get(h.Actions()+"/runs?branch=patch&head_sha="+p.Head).Body,
		`"total_count":1`, `"pull_requests":[{"number":7`)

	h.deliver("pull_request", "ada", h.pullEvent("assigned", p), "no workflow listens for it")
	target := h.deliver("pull_request", "ada", h.pullEvent("edited", p), "started label.yml")[0]
	expect.Equal(t, "pull_request_target", target.Event)
	expect.Equal(t, "refs/heads/main", target.Ref)
	expect.Equal(t, h.Git("rev-parse", "main"), target.Head.ID)

	startsNothing := func(pull fakegithub.Pull, message, outcome string) {
		t.Helper()
		h.deliver("pull_request", "ada", h.pullEvent("opened", h.propose(pull, message, nil)), outcome)
	}
	startsNothing(fakegithub.Pull{Number: 8, Files: many[:250]}, "docs", "no workflow listens for it")
	startsNothing(fakegithub.Pull{Number: 9, Files: many, Conflicting: true}, "clash",
		"it has a merge conflict, so there is nothing to test")
	startsNothing(fakegithub.Pull{Number: 10, Files: many}, "[ci skip]", "the commit's message says to skip it")

	// GitHub still names the old merge commit for a while after a push.
	next := h.propose(fakegithub.Pull{Number: 7, Files: many}, "broken", testenv.WorkflowFiles("ci", `
on: pull_request
jobs:
  a: {}`))
	h.hub.With(func(s *fakegithub.State) { s.Pulls[7].Merge = p.Merge })
	waiting := h.hub.Send("pull_request", "ada", h.pullEvent("synchronize", next))
	h.Until("it waits", func() bool {
		return deliveries(h.Repository)[0].Outcome == "waiting: the merge commit is not ready"
	})
	h.hub.With(func(s *fakegithub.State) { s.Pulls[7].Merge = next.Merge })
	expect.Equal(t, "started ci.yml", h.outcome(waiting))
	expect.Text(t, h.check(".github/workflows/ci.yml", "failure").Output.Title, "config: ")

	h.deliver("pull_request", "ada", h.pullEvent("synchronize", p), "a later push has replaced it")
	expect.Text(t, h.deliver("pull_request", "ada", h.pullEvent("labeled", p), "started ci.yml")[0].Notices[0], "has moved on")
	closed := h.pullEvent("closed", p)
	closed["pull_request"].(fakegithub.Object)["merged"] = true
	closed["pull_request"].(fakegithub.Object)["merge_commit_sha"] = p.Merge
	expect.Equal(t, "refs/heads/main", h.deliver("pull_request", "ada", closed, "started ci.yml")[0].Ref)
}

func TestAForkWaitsForApprovalAndThenSeesNoSecret(t *testing.T) {
	testenv.Slow(t)
	const held = "concurrency: {group: deploy, cancel-in-progress: true}\n"
	const after = `
on:
  workflow_run:
    workflows: [attack]
    types: [completed]
jobs:
  a:
    runs-on: x
    steps:
      - run: echo "@${{ github.event.workflow_run.head_repository.full_name }} ${{ github.event.workflow_run.head_branch }}"`
	const called = `
on: workflow_call
permissions: write-all
jobs:
  b:
    runs-on: x
    steps:
      - run: echo '${{ toJSON(secrets) }}' > $ROOT/called`
	h := onGitHub(t, testenv.WorkflowFiles("main", held+sample.OneJob(sample.AwaitFile("go")), "after", after, "called", called))
	h.Runner("one", "--slots", "3")
	h.Do("environment", "set", fakegithub.Repository, "live")
	h.Feed("owner-secret", "secret", "set", "acme", "A")
	h.Feed("repository-secret", "secret", "set", fakegithub.Repository, "B")
	h.Feed("stored-secret", "secret", "set", fakegithub.Repository, "GITHUB_TOKEN")
	h.Feed("environment-secret", "secret", "set", fakegithub.Repository, "C", "--environment", "live")
	attack := testenv.WorkflowFiles("attack", `
name: attack
concurrency:
  group: deploy
  cancel-in-progress: true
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
  call:
    uses: ./.github/workflows/called.yml
    secrets: inherit`)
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
	reader := h.As(h.NewToken("read", "reader"))
	approval := reader.Request(http.MethodPost, fmt.Sprint(h.Actions(), "/runs/", run.ID, "/approve"), "")
	expect.Equal(t, http.StatusForbidden, approval.Status)
	h.Touch("go")
	h.Succeeds(1) // Neither of the fork's runs has cancelled it.
	expect.Equal(t, store.Waiting, h.View(run.ID).Status)
	expect.Equal(t, "", h.Read("loot"))
	expect.Equal(t, 3, len(h.Runs()))

	h.deliver("check_run", "grace", button("requested_action", asking), "done for grace")
	expect.Equal(t, "grace", h.Succeeds(run.ID).ApprovedBy)
	expect.Text(t, h.Read("loot")+h.Read("called"), "GITHUB_TOKEN", "} None", "!-secret", "!ACTIONS_ID_TOKEN")
	h.hub.With(func(s *fakegithub.State) {
		for _, token := range s.Tokens[1:] { // The first token is the server's own.
			expect.Equal(t, map[string]string{
				"metadata":      "read",
				"checks":        "read",
				"contents":      "read",
				"issues":        "read",
				"packages":      "read",
				"pull_requests": "read",
			}, token.Permissions)
		}
		expect.Equal(t, 3, len(s.Tokens))
	})
	expect.Equal(t, 0, len(h.check("attack (approval)", "success").Actions))
	h.Until("a run follows", func() bool { return len(h.Runs()) == 4 })
	expect.Text(t, h.LogOf(h.Succeeds(4).Jobs[0], 0), "@mallory/models patch\n")

	expect.Equal(t, "grace", h.deliver("pull_request", "mallory", h.pullEvent("reopened", p), "started attack.yml")[0].ApprovedBy)
	h.Until("a run follows that one too", func() bool { return len(h.Runs()) == 6 })
	p = h.propose(fakegithub.Pull{Number: 3, Fork: true}, "abandoned", attack)
	run = h.deliver("pull_request", "mallory", h.pullEvent("synchronize", p), "started attack.yml")[0]
	h.deliver("pull_request", "mallory", h.pullEvent("closed", p), "no workflow listens for it")
	expect.Equal(t, "mallory, who closed the pull request", h.Ended(run.ID).CancelledBy)
	h.caughtUp()
	h.hub.With(func(s *fakegithub.State) {
		expect.Equal(t, -1, slices.IndexFunc(s.Checks, func(c *fakegithub.Check) bool { return c.Name == "attack" }))
	})

	h.Do("repo", "set", fakegithub.Repository, "--forks", "ignore")
	h.deliver("pull_request", "mallory", h.pullEvent("reopened", p), "the repository ignores forks")
}

func TestDependabotIsTrustedNoMoreThanAFork(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", sample.Scripted("{push: null, create: null, issue_comment: null}", "true")))
	untrusted := func(event, sender string, payload fakegithub.Object) bool {
		return h.deliver(event, sender, payload, "started ci.yml")[0].Untrusted
	}
	expect.Equal(t, []bool{true, true, false, false}, []bool{
		untrusted("push", "dependabot[bot]", h.commit("bump", nil)),
		untrusted("create", "dependabot[bot]", fakegithub.Object{"ref": "main", "ref_type": "branch"}),
		untrusted("issue_comment", "dependabot[bot]", fakegithub.Object{"action": "created"}),
		untrusted("push", "grace", h.commit("own", nil)),
	})
}

func TestATrustedRunChecksAForkOutOnlyWhenItSaysSo(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", `
on: pull_request_target
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
        with:
          token: ""
          ref: ${{ github.event.pull_request.head.sha }}
          allow-unsafe-pr-checkout: true
      - run: test -e theirs
  b:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
        with:
          token: ""
          ref: ${{ github.event.pull_request.head.sha }}
          allow-unsafe-pr-checkout: false
      - run: test -e theirs`))
	h.Runner("one")
	p := h.propose(fakegithub.Pull{Number: 1, Fork: true, Conflicting: true}, "change", map[string]string{"theirs": ""})
	h.deliver("pull_request", "mallory", h.pullEvent("opened", p),
		"it has a merge conflict, so there is nothing to test; started ci.yml")
	h.check("a", "success")
	expect.Text(t, *h.check("b", "failure").Output.Summary, "it may be a fork's code", "baton secret set")
}
