//go:build unix

package forges_test

import (
	"baton/internal/server/api"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// startGitea starts a real Gitea. The requests of the result go to it, with the token of its administrator, ada.
func startGitea(t *testing.T, c *cluster.Cluster) *cluster.Cluster {
	program := testenv.Program(t, "gitea")
	dir := filepath.Join(c.Root, "gitea")
	address := testenv.FreeAddress(t, cluster.Loopback())
	host, port, _ := strings.Cut(address, ":")
	testenv.WriteFiles(t, dir, map[string]string{"app.ini": fmt.Sprintf(`
		I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
		[server]
		HTTP_ADDR = %s
		HTTP_PORT = %s
		ROOT_URL = http://%s/
		DISABLE_SSH = true
		OFFLINE_MODE = true
		[database]
		DB_TYPE = sqlite3
		[security]
		INSTALL_LOCK = true
		[webhook]
		ALLOWED_HOST_LIST = loopback
		[actions]
		ENABLED = false
		[cron.update_checker]
		ENABLED = false
		[api]
		MAX_RESPONSE_ITEMS = 2`, host, port, address)})
	command := func(args ...string) *exec.Cmd {
		common := []string{"--work-path", dir, "--config", filepath.Join(dir, "app.ini")}
		cmd := exec.CommandContext(t.Context(), program, append(common, args...)...)
		cmd.Env = append(slices.Clip(c.Env), "HOME="+dir, "GIT_CONFIG_GLOBAL="+filepath.Join(dir, "gitconfig"))
		return cmd
	}
	run := func(args string) string {
		out, err := command(strings.Fields(args)...).CombinedOutput()
		if err != nil {
			t.Fatalf("gitea %s: %v\n%s", args, err, out)
		}
		return string(out)
	}

	run("migrate")
	created := run(`admin user create --admin --username ada --email ada@example.com
		--random-password --must-change-password=false --access-token --access-token-scopes all`)
	_, token, _ := strings.Cut(created, "Access token was successfully created... ")
	testenv.Serve(t, command("web"), address)

	site := c.As(strings.Fields(token)[0])
	site.URL = "http://" + address
	return site
}

func TestARealGiteaStartsRunsAndShowsTheirStatuses(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	gitea := startGitea(t, c)
	call := func(method, path, body string, headers ...string) string {
		t.Helper()
		answer := gitea.Request(method, "/api/v1"+path, body, headers...)
		if answer.Status/100 != 2 {
			t.Fatalf("%s %s: %+v", method, path, answer)
		}
		return answer.Body
	}
	call(http.MethodPost, "/user/repos", `{"name": "models", "private": true}`)
	r := &cluster.Repository{Cluster: c, FullName: "ada/models", Dir: filepath.Join(c.Root, "clone")}
	testenv.WriteFiles(t, r.Dir, testenv.WorkflowFiles("ci", `
name: CI
on:
  push:
    branches: [main]
  pull_request:
    paths: [z.py]
jobs:
  test:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: |
          echo "@$GITHUB_REF ${{ github.event.action }} [${{ secrets.KEY }}]"
          test ! -e broken`))
	r.Git("init", "-qb", "main")
	r.Git("remote", "add", "origin", strings.Replace(gitea.URL, "//", "//ada:"+gitea.Token+"@", 1)+"/ada/models.git")
	push := func(refspec string, files map[string]string) string {
		r.Commit("to "+refspec, files)
		r.Git("push", "-q", "origin", "HEAD:"+refspec)
		return r.Git("rev-parse", "HEAD")
	}
	push("refs/heads/main", nil)

	testenv.WriteFiles(t, c.Root, map[string]string{"token": gitea.Token})
	testenv.WriteFiles(t, c.Root, map[string]string{"wrong": strings.Repeat("0", 40)})
	c.Fails(1, "--kind gitea", "forge", "set", "home", "--url", gitea.URL, "--token-file", "token")
	c.Fails(1, "401", "forge", "set", "home", "--kind", "gitea", "--url", gitea.URL, "--token-file", "wrong")
	var connected api.ConnectedForge
	printed := c.Do("forge", "set", "home", "--kind", "gitea", "--url", gitea.URL, "--token-file", "token", "--format", "json")
	expect.NoError(t, json.Unmarshal([]byte(printed), &connected))
	c.Fails(1, "cannot see ada/absent", "repo", "add", "ada/absent", "--forge", "home")
	c.Do("repo", "add", r.FullName, "--forge", "home", "--poll", "0")
	c.Feed("hunter22", "secret", "set", r.FullName, "KEY")
	const webhook = `{
		"type": "gitea",
		"active": true,
		"events": ["push", "pull_request"],
		"config": {"url": %q, "secret": %q, "content_type": "json"}
	}`
	call(http.MethodPost, "/repos/ada/models/hooks", fmt.Sprintf(webhook, connected.WebhookURL, connected.WebhookSecret))

	c.Runner("one")
	shows := func(commit, event, state, line string) {
		t.Helper()
		var status string
		c.Until("the status is "+state, func() bool {
			status = call(http.MethodGet, "/repos/ada/models/commits/"+commit+"/status", "")
			return strings.HasPrefix(status, `{"state":"`+state+`"`)
		})
		run := r.Runs()[len(r.Runs())-1]
		expect.Text(t, status, `"context":"CI / test (`+event+`)"`, fmt.Sprint(c.URL, "/ada/models/actions/runs/", run.ID))
		expect.Text(t, c.LogOf(c.View(run.ID).Jobs[0], 0), line)
	}
	shows(push("refs/heads/main", nil), "push", "success", "@refs/heads/main  [***]")

	head := push("refs/heads/patch", map[string]string{
		"a":      "a",
		"b":      "b",
		"c":      "c",
		"broken": "",
		"z.py":   "the third page",
	})
	call(http.MethodPost, "/repos/ada/models/pulls", `{"title": "Patch", "head": "patch", "base": "main"}`)
	shows(head, "pull_request", "failure", "@refs/pull/1/head opened [***]")
	r.Git("rm", "-q", "broken")
	shows(push("refs/heads/patch", nil), "pull_request", "success", "@refs/pull/1/head synchronize [***]")

	// Whoever can read a repository can push a pull request in this way, with no fork.
	head = push("refs/for/main/stranger", nil)
	var last int64
	c.Until("it waits", func() bool {
		last = int64(len(r.Runs()))
		return c.View(last).Unapproved
	})
	c.Do("runs", "approve", fmt.Sprint(last))
	c.Succeeds(last)
	shows(head, "pull_request", "success", "@refs/pull/2/head opened []")

	// Two workflows of one name must not share a status, and a stranger's code gets no secrets by way of pull_request_target.
	const target = `
name: Label
on: pull_request_target
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.%s.sha }}`
	push("refs/heads/main", testenv.WorkflowFiles("unsafe", fmt.Sprintf(target, "head"), "usual", fmt.Sprintf(target, "base")))
	head = push("refs/for/main/again", nil)
	var statuses string
	c.Until("both have ended", func() bool {
		statuses = call(http.MethodGet, "/repos/ada/models/commits/"+head+"/status", "")
		return strings.Contains(statuses, `"status":"success"`) && strings.Contains(statuses, `"status":"failure"`)
	})
	expect.Text(t, statuses, "stranger's pull request", "Label / a (pull_request_target) [")
	last = int64(len(r.Runs()))

	// The repository is renamed, and a new one takes its name. Only the forge's id tells them apart.
	call(http.MethodPatch, "/repos/ada/models", `{"name": "renamed"}`)
	call(http.MethodPost, "/user/repos", `{"name": "models", "private": true}`)
	push("refs/heads/main", nil)
	expect.Equal(t, 0, len(r.Sync()))
	expect.Text(t, c.Do("repo", "list"), "/ada/renamed.git", "home (as ada/renamed)")
	r.Git("remote", "set-url", "origin", strings.Replace(r.Git("remote", "get-url", "origin"), "/models.git", "/renamed.git", 1))
	head = push("refs/heads/main", nil)
	c.Until("the renamed repository has the status", func() bool {
		return strings.HasPrefix(call(http.MethodGet, "/repos/ada/renamed/commits/"+head+"/status", ""), `{"state":"success"`)
	})
	last++

	forged := c.As("").Request(http.MethodPost, connected.WebhookURL, `{"repository": {"full_name": "ada/models"}}`,
		"X-Gitea-Event", "push", "X-Gitea-Delivery", "1", "X-Gitea-Signature", "00")
	expect.Equal(t, http.StatusUnauthorized, forged.Status)
	expect.Equal(t, int(last), len(r.Runs()))
}
