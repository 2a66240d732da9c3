//go:build unix

package triggers_test

import (
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/inprocess"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	repository = "/api/baton/v1/repos/acme/models"
	actions    = "/api/v3/repos/acme/models/actions"
)

// fixture is a server with the repository acme/models.
type fixture struct {
	t      *testing.T
	server *inprocess.Server
	origin *inprocess.Origin
	// seen counts the runs that expectStarted has checked.
	seen int
}

func newFixture(t *testing.T, workflows map[string]string) *fixture {
	f := &fixture{t: t, server: inprocess.New(t), origin: inprocess.NewOrigin(t, workflows)}
	f.server.Add("acme/models", f.origin)
	return f
}

func (f *fixture) sync() { f.server.Do("POST "+repository+"/sync", "") }

// expectStarted checks which runs have begun since it was last called, each as "FILE EVENT REF". It returns them.
func (f *fixture) expectStarted(want ...string) []store.Run {
	f.t.Helper()
	runs := f.server.Runs()[f.seen:]
	f.seen += len(runs)
	var got []string
	for _, run := range runs {
		got = append(got, fmt.Sprint(strings.TrimSuffix(path.Base(run.Path), ".yml"), " ", run.Event, " ", run.Ref))
	}
	if !slices.Equal(want, got) {
		f.t.Fatalf("started %q, want %q", got, want)
	}
	return runs
}

// pass lets some time go by in a synctest bubble, and waits for what has become due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestEachMoveOfARefStartsItsRunsOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"all": inprocess.Workflow("[push, create, delete]")})
	f.sync()
	f.expectStarted()

	commit := f.origin.Commit("second", nil)
	f.sync()
	f.sync()
	run := f.expectStarted("all push refs/heads/main")[0]
	expect.Equal(t, commit, run.Head.ID)

	f.origin.Git("tag", "v1")
	f.sync()
	f.expectStarted("all create refs/tags/v1", "all push refs/tags/v1")

	f.origin.Git("tag", "-d", "v1")
	f.sync()
	f.expectStarted("all delete refs/heads/main")
}

func TestAPushIsFilteredByItsPathsAndItsMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"docs": inprocess.Workflow("{push: {paths: ['docs/**']}}")})

	f.origin.Commit("code", map[string]string{"main.go": "1"})
	f.sync()
	f.expectStarted()

	f.origin.Commit("a typo [Skip CI]", map[string]string{"docs/a.md": "1"})
	f.sync()
	f.expectStarted()

	// A new branch is compared with where it left the default branch, and not with nothing.
	f.origin.Git("checkout", "-qb", "topic")
	f.origin.Commit("more code", map[string]string{"main.go": "2"})
	f.origin.Git("checkout", "-q", "main") // The origin's HEAD names its default branch.
	f.sync()
	f.expectStarted()

	f.origin.Git("checkout", "-q", "topic")
	f.origin.Commit("the manual", map[string]string{"docs/a.md": "2"})
	f.origin.Git("checkout", "-q", "main")
	f.sync()
	f.expectStarted("docs push refs/heads/topic")
}

func TestAnInvalidWorkflowFailsItsPushAndADisabledOneStartsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"broken": "on: push\njobs: 7\n", "off": inprocess.Workflow("push")})
	f.server.Do("PUT "+actions+"/workflows/off.yml/disable", "")

	f.origin.Commit("second", nil)
	f.sync()
	run := f.expectStarted("broken push refs/heads/main")[0]
	expect.Equal(t, result.Failure, run.Conclusion)
}

func TestAMistakeUnderOnFailsEachPushAndEachEventThatTheFileListensFor(t *testing.T) {
	t.Parallel()
	on := "{repository_dispatch: {types: [ping]}, schedule: [cron: 'nightly']}"
	f := newFixture(t, map[string]string{"typo": "name: Nightly\n" + inprocess.Workflow(on)})

	f.origin.Commit("second", nil)
	f.sync()
	f.server.Do("POST /api/v3/repos/acme/models/dispatches", `{"event_type": "other"}`)
	f.server.Do("POST /api/v3/repos/acme/models/dispatches", `{"event_type": "ping"}`)
	for _, run := range f.expectStarted("typo push refs/heads/main", "typo repository_dispatch refs/heads/main") {
		expect.Equal(t, result.Failure, run.Conclusion)
		expect.Equal(t, "Nightly", run.Name)
	}
}

func TestAPushThatFailsIsToldToSyncAndCountsAsPartOfTheNext(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"docs": inprocess.Workflow("{push: {paths: ['docs/**']}}")})
	// The server cannot list a folder that has such a name.
	unreadable := ".github/workflows/" + strings.Repeat("a", 70_000)
	f.origin.Commit("the manual", map[string]string{"docs/a.md": "1"})
	f.origin.Git("update-index", "--add", "--cacheinfo", "100644,"+f.origin.Git("rev-parse", "HEAD:docs/a.md")+","+unreadable)
	f.origin.Git("commit", "-qm", "a long name")
	for range 2 {
		f.server.Refuses("POST "+repository+"/sync", "", http.StatusUnprocessableEntity, "cannot act on a push to acme/models")
	}
	f.expectStarted()

	f.origin.Git("update-index", "--force-remove", unreadable)
	mended := f.origin.Commit("no long name", nil)
	f.sync()
	expect.Equal(t, mended, f.expectStarted("docs push refs/heads/main")[0].Head.ID)
	expect.Equal(t, "0", expect.Query(t, f.server.Do("GET "+repository+"/deliveries/stuck", ""), "total_count"))
}

func TestADispatchSaysWhyItCannotStartARun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{
		"manual": inprocess.Workflow("{workflow_dispatch: {inputs: {size: {type: choice, options: [s, l], required: true}}}}"),
		"pushed": inprocess.Workflow("{push: {branches: [none]}}"),
	})
	dispatch := func(file string) string { return "POST " + actions + "/workflows/" + file + "/dispatches" }
	const refused = http.StatusUnprocessableEntity

	f.server.Refuses(dispatch("manul.yml"), `{"ref": "main"}`, http.StatusNotFound, "manual.yml")
	f.server.Refuses(dispatch("pushed.yml"), `{"ref": "main"}`, refused, "does not have 'workflow_dispatch'")
	f.server.Refuses(dispatch("manual.yml"), `{"ref": "nowhere"}`, refused, "no branch or tag 'nowhere'")
	f.server.Refuses(dispatch("manual.yml"), `{"ref": "main", "inputs": {"size": "xl"}}`, refused, "size")
	f.expectStarted()

	// The dispatch fetches first, and a branch wins over a tag of the same name.
	f.origin.Git("branch", "next")
	f.origin.Git("tag", "next")
	f.server.Do(dispatch("manual.yml"), `{"ref": "next", "inputs": {"size": "l"}}`)
	expect.Equal(t, "admin", f.expectStarted("manual workflow_dispatch refs/heads/next")[0].Actor)
}

func TestADispatchSettlesForTheMirrorIfTheRepositoryIsGone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"listener": inprocess.Workflow("{repository_dispatch: {types: [ping]}}")})
	expect.NoError(t, os.RemoveAll(filepath.Join(f.origin.Dir, ".git")))

	f.server.Do("POST /api/v3/repos/acme/models/dispatches", `{"event_type": "other"}`)
	f.server.Do("POST /api/v3/repos/acme/models/dispatches", `{"event_type": "ping"}`)
	run := f.expectStarted("listener repository_dispatch refs/heads/main")[0]
	expect.Text(t, strings.Join(run.Notices, ""), "could not be fetched")
	expect.Text(t, f.server.Do("GET "+repository, ""), `"problem"`)
}

func TestARepositoryIsPolledAsOftenAsItsSettingSays(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]string{"ci": inprocess.Workflow("push")})
		f.server.Do("PATCH "+repository, `{"poll_seconds": 10}`)
		f.server.StartTriggers()
		pass(time.Second)

		f.origin.Commit("second", nil)
		pass(8 * time.Second)
		f.expectStarted()
		pass(2 * time.Second)
		f.expectStarted("ci push refs/heads/main")
	})
}

func TestOneRunMakesUpForTheTicksOfAnOutage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { // The bubble's clock starts at midnight in UTC.
		f := newFixture(t, map[string]string{"often": inprocess.Workflow("{schedule: [{cron: '*/5 * * * *'}]}")})
		pass(time.Hour - 10*time.Second)
		f.server.StartTriggers()
		pass(5 * time.Second)
		late := f.expectStarted("often schedule refs/heads/main")[0]
		expect.Text(t, strings.Join(late.Notices, ""), "was due at 2000-01-01T00:05:00Z")

		pass(10 * time.Second)
		punctual := f.expectStarted("often schedule refs/heads/main")[0]
		expect.Equal(t, 0, len(punctual.Notices))
	})
}

func TestAScheduleEndsWhenItLeavesTheDefaultBranch(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]string{"often": inprocess.Workflow("{schedule: [{cron: '*/5 * * * *'}]}")})
		f.origin.Commit("nightly", map[string]string{
			".github/workflows/often.yml": inprocess.Workflow("{schedule: [{cron: '0 3 * * *'}]}"),
		})
		f.sync()

		pass(time.Hour)
		f.server.StartTriggers()
		pass(2 * time.Second)
		f.expectStarted()
	})
}

func TestRunsFollowRunsToADepthOfThree(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		on := "{workflow_dispatch: {}, workflow_run: {workflows: [echo], types: [requested]}}"
		f := newFixture(t, map[string]string{"echo": "name: echo\n" + inprocess.Workflow(on)})
		f.server.StartTriggers()
		f.server.Do("POST "+actions+"/workflows/echo/dispatches", `{"ref": "main"}`)

		pass(20 * time.Second)
		const follower = "echo workflow_run refs/heads/main"
		runs := f.expectStarted("echo workflow_dispatch refs/heads/main", follower, follower, follower)
		expect.Equal(t, 3, runs[3].Depth)
	})
}

func TestPollingStartsNothingForMoreThanThreeTagsUnlessAnOperatorAsks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"ci": inprocess.Workflow("[push, delete]")})
	for _, tag := range []string{"a", "b", "c"} {
		f.origin.Git("tag", tag)
	}
	f.sync()
	f.expectStarted("ci push refs/tags/a", "ci push refs/tags/b", "ci push refs/tags/c")

	for _, tag := range []string{"d", "e", "f", "g"} {
		f.origin.Git("tag", tag)
	}
	f.origin.Commit("second", nil)
	f.sync()
	f.expectStarted("ci push refs/heads/main")
	stuck, err := f.server.Parts.Triggers.CountStuckDeliveries(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, 0, stuck) // An alert on this must not go off for a push of tags.
	newest := expect.Query(t, f.server.Do("GET "+repository+"/deliveries/stuck", ""), "deliveries[0].id")
	f.server.Do("POST "+repository+"/deliveries/"+newest+"/retry", "")
	f.sync()
	f.expectStarted("ci push refs/tags/g")

	f.origin.Git("tag", "-d", "a", "b", "c", "d")
	f.sync()
	f.expectStarted()
}

func TestARefThatIsTooLongForAFileStopsNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"ci": inprocess.Workflow("push")})
	commit := f.origin.Commit("second", nil)
	var packed strings.Builder
	for _, ref := range []string{"heads/" + strings.Repeat("a", 300), "tags/" + strings.Repeat("b/", 2500) + "c"} {
		fmt.Fprintf(&packed, "%s refs/%s\n", commit, ref)
	}
	expect.NoError(t, os.WriteFile(filepath.Join(f.origin.Dir, ".git", "packed-refs"), []byte(packed.String()), 0o600))
	f.sync()
	f.expectStarted("ci push refs/heads/main")
}
