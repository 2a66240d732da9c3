//go:build unix

package forges_test

import (
	"baton/internal/protocol/restclient"
	"baton/internal/testenv"
	"baton/internal/testenv/browser"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakegithub"
	"baton/internal/testenv/sample"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnAppIsSetUpInABrowser(t *testing.T) {
	testenv.Slow(t)
	h := newHub(cluster.Parallel(t), testenv.WorkflowFiles("ci", sample.Scripted("push", "true")))
	b := browser.New(t)
	h.hub.With(func(s *fakegithub.State) { s.Webhook = "" })
	link := h.Do("forge", "create-app", "github", "--org", "acme", "--url", h.hub.URL)
	expect.Equal(t, http.StatusForbidden, h.As("").Get(link[:len(link)-8]).Status)
	b.Open(link)
	b.Follow("#create")
	expect.Equal(t, "Install baton-acme", b.Text("h1"))
	expect.Equal(t, http.StatusConflict, h.As("").Get(link).Status)
	h.Do("repo", "add", fakegithub.Repository, "--forge", "github")
	h.Runner("one")
	h.deliver("push", "grace", h.commit("second", nil), "started ci.yml")
	h.check("a", "success")
	h.Fails(1, "acme/models uses it", "forge", "remove", "github")
	h.Fails(1, "the App is not installed on acme/other", "repo", "add", "acme/other", "--forge", "github")
	shown := h.Do("forge", "list", "--format", "json") + h.Server.Output()
	expect.Text(t, shown, "github-app", "!PRIVATE KEY", "!"+fakegithub.Secret, "!ghs_")
}

func TestAForgedOrReplayedWebhookStartsNothing(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", sample.Scripted("[push, issue_comment]", "true")))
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
		expect.Equal(t, c.want, h.hub.Post(forged))
	}
	oversized := h.As("").Request(http.MethodPost, restclient.V1+"/forges/github/webhook", strings.Repeat(" ", 25<<20+1))
	expect.Equal(t, http.StatusRequestEntityTooLarge, oversized.Status)
	expect.Equal(t, 0, len(deliveries(h.Repository)))

	expect.Equal(t, http.StatusAccepted, h.hub.Post(genuine))
	expect.Equal(t, "started ci.yml", h.outcome(genuine))
	expect.Equal(t, http.StatusAccepted, h.hub.Post(genuine))
	genuine.ID = "another"
	expect.Equal(t, http.StatusConflict, h.hub.Post(genuine))
	genuine.Event = "issue_comment"
	expect.Equal(t, http.StatusConflict, h.hub.Post(genuine))
	expect.Equal(t, 1, len(deliveries(h.Repository)))
	expect.Equal(t, 1, len(h.Runs()))
}

func TestAnAcknowledgedWebhookSurvivesAKillAndMissedOnesAreCaughtUpWith(t *testing.T) {
	testenv.Slow(t)
	files := testenv.WorkflowFiles("ci", sample.Scripted("[push, issue_comment, pull_request]", "true"))
	h := onGitHub(t, files, "--catch-up", "200ms")

	// GitHub is down, so that the webhook is certain to be unhandled at the kill.
	h.hub.With(func(s *fakegithub.State) {
		s.Trouble = func(*http.Request) fakegithub.Trouble { return fakegithub.Down }
	})
	acknowledged := h.hub.Sign("pull_request", "ada", h.pullEvent("opened", h.propose(fakegithub.Pull{Number: 1}, "change", nil)))
	expect.Equal(t, http.StatusAccepted, h.hub.Post(acknowledged))
	h.Server.Kill()

	pushed := h.hub.Send("push", "grace", h.commit("while it was down", nil))
	for i := range 120 { // These move the push off the first page of deliveries.
		h.hub.Send("star", "alan", fakegithub.Object{"n": i})
	}
	h.hub.Send("issue_comment", "alan", fakegithub.Object{"action": "created"})
	last := h.hub.Send("issue_comment", "alan", fakegithub.Object{"action": "created"})
	h.hub.With(func(s *fakegithub.State) { s.Trouble = nil })
	h.Serve("--catch-up", "2s")
	for _, w := range []fakegithub.Webhook{acknowledged, pushed, last} {
		expect.Equal(t, "started ci.yml", h.outcome(w))
	}

	// GitHub sends no webhook for this push, so polling stands in for one. The stand-in for the earlier push is due
	// before it, and must have started nothing by then.
	late := h.hub.Sign("push", "grace", h.commit("untold", nil))
	h.Sync()
	h.Until("polling has stood in", func() bool { return deliveries(h.Repository)[0].StandIn })
	h.hub.Post(late)
	expect.Equal(t, "polling found it first", h.outcome(late))
	var events []string
	for _, run := range h.Runs() {
		events = append(events, run.Event+" by "+run.Actor)
	}
	slices.Sort(events)
	want := []string{"issue_comment by alan", "issue_comment by alan", "pull_request by ada", "push by ada", "push by grace"}
	expect.Equal(t, want, events)
}

func TestEachEventRunsOnTheRefThatGitHubGivesIt(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", `
on:
  push:
    paths: ['src/**']
  merge_group:
  release:
    types: [published]
  issue_comment:
    types: [created]
  create:
  deployment:
jobs:
  a:
    runs-on: x
    steps:
      - run: echo "@$GITHUB_EVENT_NAME $GITHUB_REF $GITHUB_SHA $GITHUB_ACTOR $GITHUB_REPOSITORY_ID $GITHUB_API_URL"`))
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
		{"deployment", fakegithub.Object{
			"deployment": fakegithub.Object{"ref": "main", "sha": first},
		}, "refs/heads/main " + first},
		{"issue_comment", fakegithub.Object{"action": "created"}, fmt.Sprint("refs/heads/main ", tip)},
	} {
		run := h.Succeeds(h.deliver(c.event, "grace", c.payload, "started ci.yml")[0].ID)
		expect.Text(t, h.LogOf(run.Jobs[0], 0), fmt.Sprintf("@%s %s grace 4242 %s/api/v3\n", c.event, c.want, h.hub.URL))
	}
	h.deliver("merge_group", "grace", fakegithub.Object{
		"action":      "destroyed",
		"merge_group": group,
	}, "'destroyed' starts no workflow")
	h.deliver("issue_comment", "grace", fakegithub.Object{"action": "edited"}, "no workflow listens for it")
	h.deliver("push", "grace", h.commit("docs", map[string]string{"README": ""}), "no workflow listens for it")
	skipped := h.commit("typo [skip ci]", map[string]string{"src/b.py": ""})
	h.deliver("push", "grace", skipped, "the commit's message says to skip it")
	byAJob := h.commit("by a job", map[string]string{"src/c.py": ""})
	h.deliver("push", fakegithub.Bot, byAJob, "a job's token caused it, so it starts nothing")
	h.deliver("push", "grace", fakegithub.Object{
		"ref":   "refs/heads/main",
		"after": "--upload-pack=x",
	}, "--upload-pack=x is no commit")
}

func TestACancelledRunSatisfiesNoRuleUntilItIsRunAgain(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", `
on: push
jobs:
  list:
    runs-on: x
    outputs:
      all: "[1]"
    steps:
      - run: "true"
  test:
    needs: list
    runs-on: x
    strategy:
      matrix:
        n: ${{ fromJSON(needs.list.outputs.all) }}
    steps:
      - run: "true"`))
	run := fmt.Sprint(h.deliver("push", "grace", h.commit("second", nil), "started ci.yml")[0].ID)
	h.Do("runs", "cancel", run)
	h.check("test", "cancelled")
	h.Runner("one")
	h.Do("runs", "rerun", run)
	h.check("test (1)", "success")
	expect.Equal(t, "Attempt 2 has no such job", h.check("test", "skipped").Output.Title)
}

func TestAJobsTokenIsCutDownRenewedAndRevoked(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", `
on: workflow_dispatch
jobs:
  idle:
    runs-on: x
    steps:
      - run: "true"
  long:
    runs-on: x
    permissions:
      contents: write
      packages: write
      pages: write
      id-token: write
    env:
      EARLY: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - run: |
          echo "$EARLY" | tee $ROOT/first
          git push -q origin HEAD:refs/heads/one
          `+sample.AwaitFile("expired")+`
      - run: |
          echo "$EARLY ${{ secrets.GITHUB_TOKEN }}" | tee $ROOT/second
          git push -q origin HEAD:refs/heads/two
  call:
    needs: long
    uses: ./.github/workflows/called.yml
    secrets:
      passed: ${{ secrets.GITHUB_TOKEN }}`,
		"called", `
on:
  workflow_call:
    secrets:
      passed:
jobs:
  b:
    runs-on: x
    steps:
      - run: echo ${{ secrets.passed }} > $ROOT/third`))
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
	expect.Text(t, h.LogOf(h.Succeeds(id).Jobs[1], 0), "*** ***", "!ghs_")
	expect.Text(t, h.Git("branch"), "one", "two")
	h.Until("the live tokens are revoked", func() (done bool) {
		h.hub.With(func(s *fakegithub.State) { done = len(s.Tokens) > 3 && s.Tokens[2].Revoked && s.Tokens[3].Revoked })
		return done
	})
	h.hub.With(func(s *fakegithub.State) {
		tokens := s.Tokens[1:]
		expect.Equal(t, 3, len(tokens))
		expect.Equal(t, tokens[0].Text+"\n", h.Read("first"))
		expect.Equal(t, tokens[1].Text+" "+tokens[1].Text+"\n", h.Read("second"))
		expect.Equal(t, tokens[2].Text+"\n", h.Read("third"))
		expect.Equal(t, []any{float64(fakegithub.RepositoryID)}, tokens[0].Repositories)
		expect.Equal(t, map[string]string{
			"metadata": "read",
			"contents": "write",
			"packages": "read",
		}, tokens[1].Permissions)
		expect.Equal(t, map[string]string{"metadata": "read", "contents": "read", "packages": "read"}, tokens[2].Permissions)
	})
}

func TestChecksArriveWholeThroughOutagesAndRateLimits(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", `
name: CI
on: push
jobs:
  test:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        py: [a, b]
    env:
      TOKEN: ${{ github.token }}
    steps:
      - &noise
        run: for i in $(seq 10); do echo "::warning file=a.py,line=$i,col=2::w $i"; echo "::notice::n $i"; done
      - *noise
      - *noise
      - run: |
          if [ ! -e $ROOT/mended ]; then
            for i in $(seq 5); do echo "FAILED t/test_a.py::test_$i - assert @everyone"; done
            exit 3
          fi
  after:
    needs: test
    runs-on: x
    steps:
      - run: "true"`,
		"other", `
name: Other
on: push
jobs:
  after:
    runs-on: x
    steps:
      - run: 'true'`))
	h.Runner("one", "--slots", "2")
	trouble := func(choose func(*http.Request) fakegithub.Trouble) {
		h.hub.With(func(s *fakegithub.State) { s.Trouble = choose })
	}
	trouble(func(*http.Request) fakegithub.Trouble { return fakegithub.Down })
	runs := h.deliver("push", "grace", h.commit("second", nil), "started ci.yml, other.yml")
	expect.Text(t, fmt.Sprint(h.Ended(runs[0].ID).Notices),
		"A step ran without a GITHUB_TOKEN, since GitHub made none: it answered 503")
	h.Succeeds(runs[1].ID)
	expect.Text(t, h.Do("forge", "list"), "503")
	h.Server.Stop()

	troubles := []fakegithub.Trouble{
		fakegithub.PrimaryLimit,
		fakegithub.LostAnswer,
		fakegithub.SecondaryLimit,
		fakegithub.LostAnswer,
		fakegithub.None,
		fakegithub.LostAnswer,
		fakegithub.None,
		fakegithub.LostAnswer,
	}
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
	expect.Equal(t, []string{"after", "test (a)", "test (b)"}, names[1:])
	expect.Text(t, names[0], " / after (push)")
	a := h.check("test (a)", "failure")
	b := h.check("test (b)", "failure")
	expect.Equal(t, []int{55, 55}, []int{len(a.Annotations), len(b.Annotations)})
	expect.Text(t, a.Output.Title+*a.Output.Summary, "code: ", "t/test_a.py::test_5", "("+a.URL+")")
	expect.Equal(t, http.StatusOK, h.Get(a.URL).Status)

	h.Touch("mended")
	pressed := h.hub.Send("check_run", "grace", button("rerequested", a))
	h.deliver("check_run", "grace", button("rerequested", b), "done for grace")
	expect.Equal(t, "done for grace", h.outcome(pressed))
	again := h.Succeeds(runs[0].ID)
	expect.Equal(t, 2, again.Attempt)
	expect.Equal(t, "grace", again.TriggeringActor)
	h.check("test (a)", "success")
	h.deliver("check_suite", "grace", fakegithub.Object{
		"action":      "rerequested",
		"check_suite": fakegithub.Object{"head_sha": a.Commit, "app": fakegithub.Object{"id": fakegithub.AppID}},
	}, "done for grace")
	expect.Equal(t, []int{3, 2}, []int{h.Succeeds(runs[0].ID).Attempt, h.Succeeds(runs[1].ID).Attempt})
}

func TestAPlainTokenSetsStatusesAndFindsPullRequestsByLooking(t *testing.T) {
	testenv.Slow(t)
	workflow := sample.Scripted("pull_request", `test -z "${{ github.token }}"; exit 4`)
	h := newHub(cluster.Parallel(t, "--catch-up", "100ms"), testenv.WorkflowFiles("ci", workflow))
	h.propose(fakegithub.Pull{Number: 1}, "from before", nil)
	testenv.WriteFiles(t, h.Root, map[string]string{"expired": "ghp_expired"})
	h.Fails(1, "401", "forge", "set", "github", "--url", h.hub.URL, "--token-file", "expired")
	expect.Text(t, h.Do("forge", "set", "github", "--url", h.hub.URL, "--token-file", "token"),
		"/api/baton/v1/forges/github/webhook", "Webhook secret: ")
	h.Fails(1, "stays that", "forge", "set", "github", "--url", "https://elsewhere.invalid")
	h.Do("repo", "add", fakegithub.Repository, "--forge", "github")
	h.Runner("one")
	p := h.propose(fakegithub.Pull{Number: 2}, "untold", nil)
	var last fakegithub.Object
	h.Until("the status is there", func() bool {
		h.hub.With(func(s *fakegithub.State) {
			if len(s.Statuses) > 0 {
				last = s.Statuses[len(s.Statuses)-1]
			}
		})
		return last["state"] == "failure"
	})
	expect.Text(t, fmt.Sprint(last), "context:a ", "sha:"+p.Head, "exit code 4", h.URL+"/acme/models/actions/runs/1/job/1")
	expect.Equal(t, 1, len(h.Runs()))
}

func TestWhatPollingFoundAnswersForNoLaterWebhook(t *testing.T) {
	testenv.Slow(t)
	workflow := sample.Scripted("[pull_request, push]", "true")
	h := newHub(cluster.Parallel(t, "--catch-up", "500ms"), testenv.WorkflowFiles("ci", workflow))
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
