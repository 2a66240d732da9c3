//go:build unix

package pages_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"bufio"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
)

func post(c *cluster.Cluster, path, form string, headers ...string) cluster.Answer {
	return c.Request(http.MethodPost, path, form, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func TestPagesShowStrangersOnlyWhatIsPublic(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	const script = `echo "::error::pri""vate"; echo "pri""vate" > $GITHUB_STEP_SUMMARY; echo "ValueError: pri""vate"; exit 1`
	r := c.Add("acme/models", sample.OneJob(script), nil)
	other := c.Add("acme/closed", sample.OneJob(script), nil)
	c.Ended(r.Dispatch())
	c.Ended(other.Dispatch())
	run := r.RunPath(1)
	runs := []string{"/", run, run + "/attempts/1"}
	logs := []string{run + "/job/1", run + "/job/1/lines", run + "/job/1/search?q=pri", run + "/job/1/log.txt", run + "/job/1/follow"}
	never := []string{"/fleet", "/insights", "/settings", "/dispatch", "/?repository=acme/closed", other.RunPath(2), other.RunPath(2) + "/job/2", "/acme/absent/actions/runs/1", run + "/job/2/log.txt", r.RunPath(2)}
	for _, public := range []string{"nothing", "runs", "logs"} {
		c.Do("repo", "set", r.FullName, "--public", public)
		for shown, paths := range map[string][]string{"runs logs": runs, "logs": logs, "": never} {
			for _, path := range paths {
				answer := c.As("").Request(http.MethodGet, path, "")
				if (answer.Status == http.StatusOK) != strings.Contains(shown, public) || strings.Contains(answer.Body, ">acme/closed") || public != "logs" && strings.Contains(answer.Body, "private") {
					t.Errorf("with --public %s, %s answers %d:\n%s", public, path, answer.Status, answer.Body)
				}
			}
		}
	}
	for _, path := range append(logs, run) {
		answer := c.Request(http.MethodGet, path, "")
		expect.Text(t, answer.Body+answer.Header.Get("Content-Security-Policy"), "private", "default-src 'none'", "!unsafe-")
	}
	expect.Equal(t, http.StatusUnauthorized, post(c.As(""), "/-/do/rerun", "repository=acme/models&run=1").Status)
}

func TestAFindingLeadsToItsOwnJobAndNamesItsPlace(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", "on: workflow_dispatch\njobs:\n  a: {name: same, runs-on: x, steps: [run: echo a; exit 1]}\n  b: {name: same, runs-on: x, steps: [run: seq 50; exit 2]}", nil)
	c.Ended(r.Dispatch())
	expect.Text(t, c.Request(http.MethodGet, r.RunPath(1), "").Body, "/job/1?line=", "/job/2?line=", "ci.yml:4:")
	r.Commit("broken", map[string]string{cluster.Workflow: "on: push\njobs:\n  a: {runs-on: x, steps: 3}"})
	expect.Text(t, c.Request(http.MethodGet, r.RunPath(r.Sync()[0].ID), "").Body, "ci.yml:3:26", "!Re-run")
}

func browse(t *testing.T, client *http.Client, address, claims string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	request.Header.Set("X-Claims", claims)
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func withCookies() *http.Client {
	jar, _ := cookiejar.New(nil)
	return &http.Client{Jar: jar}
}

func TestLocalRunsHaveTheSamePagesBehindAKey(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, "on: push\njobs:\n  a: {runs-on: x, steps: [run: 'true']}\n  b: {needs: a, runs-on: x, steps: [run: 'seq 900; echo KeyError: 3; exit 1']}")
	s.Expect(1, nil, "run")
	ui := s.Command("ui")
	out, _ := ui.StdoutPipe()
	if err := ui.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = ui.Process.Kill()
		_ = ui.Wait()
	})
	printed, _ := bufio.NewReader(out).ReadString('\n')
	address, _ := url.Parse(strings.TrimSpace(printed))
	root, client := "http://"+address.Host, withCookies()
	expect.Text(t, browse(t, client, root+"/runs/1?key=guess", ""), "with its key", "!KeyError")
	expect.Text(t, browse(t, client, address.String(), ""), `href="/runs/1"`, "!Settings")
	expect.Text(t, browse(t, client, root+"/runs/1", ""), "KeyError: 3", `class="edge"`, "/runs/1/job/2?line=", "!Re-run")
	expect.Text(t, browse(t, client, root+"/runs/1/job/2", ""), ">KeyError: 3<", `!id="L1"`)
}
