//go:build linux

package trouble_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/fakeorigin"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// standInForSSH serves a repository of this machine. The file "mode" makes it hang, or break off in the middle of a pack.
const standInForSSH = `#!/bin/sh
echo $$ >"$ROOT/ssh.pid"
case $(cat "$ROOT/mode" 2>/dev/null) in
silent) exec sleep 600 ;;
break) sh -c "$2" | stdbuf -o0 head -c 100000 ;;
stall) sh -c "$2" | stdbuf -o0 head -c 100000 | tee "$ROOT/sent"; [ "$(wc -c <"$ROOT/sent")" -lt 100000 ] || exec sleep 600 ;;
*) exec sh -c "$2" ;;
esac`

const checksOut = "on: [push, workflow_dispatch]\njobs: {a: {runs-on: x, steps: [uses: actions/checkout@v4, run: cat word]}}"

// paths returns what matches a pattern under the cluster's folder.
func paths(c *cluster.Cluster, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(c.Root, pattern)) // The patterns are valid.
	return found
}

// backdate makes files and folders look as if they had last been touched some days ago.
func backdate(c *cluster.Cluster, days int, paths ...string) {
	c.Helper()
	then := time.Now().AddDate(0, 0, -days)
	for _, path := range paths {
		if err := os.Chtimes(path, then, then); err != nil {
			c.Fatal(err)
		}
	}
}

func TestAFetchThatFailsOrHangsLeavesNoFileAndNoProcess(t *testing.T) {
	c := cluster.Capped(t)
	c.Env = append(c.Env, "GIT_SSH_VARIANT=simple", "GIT_SSH="+writeProgram(c, "ssh", standInForSSH))
	c.Serve()
	bystander := c.AddBystander(nil)
	r := c.Add("wild/origin", "on: workflow_dispatch\njobs: {a: {runs-on: x, steps: [run: 'true']}}", nil)
	url := "ssh://localhost" + r.Dir
	c.Do("repo", "set", r.FullName, "--url", url)
	files := map[string]string{}
	for i := range 200 {
		for range 100 {
			files[fmt.Sprint(i)] += rand.Text()
		}
	}
	r.Commit("large", files)
	const partialPacks = "data/mirrors/*/objects/pack/tmp_*"
	setMode := func(mode string) { testenv.WriteFiles(t, c.Root, map[string]string{"mode": mode, "ssh.pid": ""}) }
	sshHasEnded := func() bool { return !testenv.Alive(c.Read("ssh.pid")) }

	setMode("break")
	c.Fails(1, "git fetch", "repo", "sync", r.FullName)
	if left := paths(c, partialPacks); len(left) > 0 {
		t.Errorf("a failed fetch has left %v", left)
	}

	setMode("silent")
	client := c.Start("client", nil, "repo", "add", "wild/silent", url)
	c.Until("ssh has started", func() bool { return c.Read("ssh.pid") != "" })
	client.Kill()
	c.Until("the ssh of a request that was given up has ended", sshHasEnded)

	setMode("stall")
	c.Start("client", nil, "repo", "sync", r.FullName)
	c.Until("a pack is half written", func() bool { return len(paths(c, partialPacks)) > 0 })
	bystander.Passes()
	c.Server.Kill()
	c.Until("the ssh of a killed server has ended", sshHasEnded)
	setMode("silent")
	c.Serve()
	c.Until("the half of the pack is gone", func() bool { return len(paths(c, partialPacks)) == 0 })
	bystander.Passes()
}

func TestARunnerRemovesTheMirrorsUnusedLongestButNotThatOfARunningJob(t *testing.T) {
	c, bystander := serve(t)
	testenv.WriteFiles(t, c.Root, map[string]string{
		"small/mirrors/old/one-9.git/objects/pack/tmp_pack_x": "of a runner that was killed",
		"small/actions/a/b/c.partial/action.yml":              "",
		"small/tools/node/24.0.0/x64.download":                "",
	})
	c.Runner("small", "--slots", "2", "--mirror-quota", "1K")
	for _, pattern := range []string{"small/*/*/*/*/*/tmp_*", "small/*/*/*/*.partial", "small/*/*/*/*.download"} {
		c.Until(pattern+" is gone", func() bool { return len(paths(c, pattern)) == 0 })
	}

	const waits = `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v4
      - run: echo waiting; until [ -e "$ROOT/go" ]; do sleep 0.05; done; git show HEAD`
	running := c.Add("busy/long", waits, nil).Dispatch()
	c.Logged(running, "waiting")
	first := c.Add("idle/first", checksOut, map[string]string{"word": "one"})
	c.Succeeds(first.Dispatch())
	c.Succeeds(c.Add("idle/second", checksOut, map[string]string{"word": "two"}).Dispatch())
	c.Until("the first mirror is gone", func() bool { return len(paths(c, "small/mirrors/idle/first-*.git")) == 0 })

	bystander.Passes()
	c.Touch("go")
	c.Succeeds(running)
	c.Succeeds(first.Dispatch())
}

func TestTheServerRemovesTheActionsUnusedLongestAndCanFetchThemAgain(t *testing.T) {
	origin := fakeorigin.New(t)
	c, bystander := serve(t, "--offline=false", "--actions-origin", origin.URL, "--action-quota", "1K")
	c.Runner("small", "--slots", "2", "--action-quota", "1K")
	uses := func(name, then string) *cluster.Repository {
		origin.Publish("acme/"+name, fakeorigin.Greeter(name))
		const workflow = "on: workflow_dispatch\njobs: {a: {runs-on: x, steps: [uses: acme/%s/sub@v1, run: '%s']}}"
		return c.Add("uses/"+name, fmt.Sprintf(workflow, name, then), nil)
	}
	stored := func(name string) []string { return paths(c, "data/actions/*/acme/"+name+"/"+strings.Repeat("?", 40)) }

	running := uses("running", `echo waiting; until [ -e "$ROOT/go" ]; do sleep 0.05; done`).Dispatch()
	c.Logged(running, "waiting")
	old := uses("old", "true")
	c.Succeeds(old.Dispatch())
	c.Succeeds(uses("new", "true").Dispatch())
	c.Until("the runner has removed the old action", func() bool { return len(paths(c, "small/actions/acme/old/*")) == 0 })

	backdate(c, 3, stored("running")...)
	backdate(c, 2, stored("old")...)
	backdate(c, 1, stored("new")...)
	restart(c)
	c.Until("the server has removed the old action", func() bool { return len(stored("old")) == 0 })
	if len(stored("running")) != 1 || len(stored("new")) != 1 {
		t.Error("the action of a run in progress is gone, or the one used last")
	}
	bystander.Passes()
	c.Touch("go")
	c.Succeeds(running)
	c.Succeeds(old.Dispatch())
}

func TestTheServersMirrorDropsOnlyTheCommitsThatNoRunNeeds(t *testing.T) {
	c, bystander := serve(t)
	r := c.Add("wild/rewritten", strings.Replace(checksOut, "push, ", "", 1), map[string]string{"word": "kept"})
	id := r.Dispatch()
	var unneeded string
	for _, word := range []string{"unneeded", "current"} {
		unneeded = r.Git("rev-parse", "HEAD")
		rewrite(r, word)
		r.Sync()
	}

	c.Server.Kill()
	backdate(c, 8, paths(c, "data/mirrors/*/HEAD")...)
	backdate(c, 8, paths(c, "data/mirrors/*/objects/*/*")...)
	c.Serve()
	c.Until("the unneeded commit is gone", func() bool {
		return len(paths(c, "data/mirrors/*/objects/"+unneeded[:2]+"/"+unneeded[2:])) == 0
	})
	bystander.Passes()
	c.Runner("late")
	c.Succeeds(id)
	c.Logged(id, "kept")
}

// rewrite replaces a repository's last commit, as a force-push does, and makes the repository forget it.
func rewrite(r *cluster.Repository, word string) {
	r.Helper()
	testenv.WriteFiles(r, r.Dir, map[string]string{"word": word})
	r.Git("commit", "--amend", "-qam", word)
	r.Git("reflog", "expire", "--expire=now", "--all")
	r.Git("gc", "--quiet", "--prune=now")
}

func TestASecondServerGetsACommitThatTheOriginHasLost(t *testing.T) {
	first := cluster.Capped(t)
	first.PostgresURL = testenv.StartPostgres(t, cluster.Loopback()).URL
	first.Serve("--database", first.PostgresURL, "--blobs", filepath.Join(first.Root, "blobs"))
	r := first.Add("wild/rewritten", checksOut, map[string]string{"word": "one"})
	r.Commit("second", map[string]string{"word": "two"})
	base := r.Sync()[0].ID

	// That run now stands for one that was queued before an upgrade, whose commit the server stores when it starts.
	first.Server.Kill()
	first.EditDatabase("DELETE FROM shared_commits")
	first.Serve()
	packs := "blobs/commits/*/*/" + r.Git("rev-parse", "HEAD") + "-*"
	first.Until("the commit is stored again", func() bool { return len(paths(first, packs)) == 2 })

	r.Commit("third", map[string]string{"word": "three"})
	lost := r.Sync()[0].ID
	rewrite(r, "four")

	first.RunnerToken()
	second := first.Sibling("second")
	first.Server.Kill()
	bystander := second.AddBystander(nil)
	second.Runner("late")
	bystander.Passes()
	for id, word := range map[int64]string{base: "two", lost: "three"} {
		second.Succeeds(id)
		second.Logged(id, word)
	}

	// A third server has no mirror, and now the origin is gone as a whole.
	if err := os.RemoveAll(r.Dir); err != nil {
		t.Fatal(err)
	}
	third := first.Sibling("third")
	second.Server.Kill()
	third.Do("runners", "drain", "late")
	third.Runner("later")
	third.Do("runs", "rerun", fmt.Sprint(lost))
	third.Succeeds(lost)
}

func TestARunnerRemovesOnlyTheImagesThatItPulled(t *testing.T) {
	testenv.Image(t)
	c, bystander := serve(t)
	docker := c.As(c.Token)
	docker.Baton = "docker"
	nameOf := func(role string) string { return os.Getenv("TESTBED_REGISTRY") + "/quota-" + role + ":1" }
	has := func(role string) bool { return docker.Do("images", "-q", nameOf(role)) != "" }
	c.Runner("small", "--image-quota", "1", "--offline=false")
	// The images are tiny, and have no shell. So the job only pulls one.
	const workflow = `
on: {workflow_dispatch: {inputs: {image: {}}}}
jobs: {a: {runs-on: x, container: '${{ inputs.image }}', steps: [{if: false, run: 'true'}]}}`
	r := c.Add("wild/images", workflow, nil)

	for _, role := range []string{"users", "old", "new"} {
		docker.Feed(string(testenv.Tarball(t, "role", role)), "import", "-", nameOf(role))
		if role != "users" {
			docker.Do("push", "-q", nameOf(role))
			docker.Do("rmi", nameOf(role))
		}
		backdate(c, 1, paths(c, "small/images/*")...)
		c.Succeeds(r.Dispatch("image=" + nameOf(role)))
	}
	c.Until("the old image is gone", func() bool { return !has("old") })
	if !has("users") || !has("new") {
		t.Error("the user's own image is gone, or the one used last")
	}
	bystander.Passes()
}
