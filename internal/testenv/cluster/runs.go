//go:build unix

package cluster

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Repository is a git repository that the server mirrors.
type Repository struct {
	*Cluster
	FullName, Dir string
}

// Workflow is the path of the file that Add makes of its text.
const Workflow = ".github/workflows/ci.yml"

// Add makes a repository with one workflow, and more files if any are given. It is polled only if the flags say so.
func (c *Cluster) Add(name, workflow string, files map[string]string, flags ...string) *Repository {
	c.Helper()
	r := &Repository{c, name, filepath.Join(c.Root, "git", name)}
	testenv.WriteFiles(c, r.Dir, map[string]string{Workflow: workflow})
	r.Git("init", "-qb", "main")
	r.Commit("first", files)
	c.Do(append([]string{"repo", "add", name, r.Dir, "--poll", "0"}, flags...)...)
	return r
}

// Git runs a command there.
func (r *Repository) Git(args ...string) string {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), "git", args...)
	cmd.Dir = r.Dir
	cmd.Env = r.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("git %s: %s", args[0], out)
	}
	return strings.TrimSpace(string(out))
}

// Commit writes files, and commits all.
func (r *Repository) Commit(message string, files map[string]string) {
	r.Helper()
	testenv.WriteFiles(r, r.Dir, files)
	r.Git("add", "--all")
	r.Git("commit", "--allow-empty", "-qm", message)
}

// Sync has the server look for pushes, and returns the runs that this started, the oldest first.
func (r *Repository) Sync() []store.Run {
	r.Helper()
	before := len(r.Runs())
	r.Do("repo", "sync", r.FullName)
	return r.Runs()[before:]
}

// Runs lists the repository's, the oldest first.
func (r *Repository) Runs() []store.Run {
	r.Helper()
	runs, err := restclient.List[store.Run](r.Context(), r.Endpoint, restclient.V1+"/runs", "runs", map[string][]string{"repository": {r.FullName}}, 0)
	if err != nil {
		r.Fatal(err)
	}
	slices.Reverse(runs)
	return runs
}

// TryDispatch starts the workflow on main, with inputs of the form NAME=VALUE.
func (r *Repository) TryDispatch(inputs ...string) (int64, error) {
	in := githubjson.Dispatch[string]{Ref: "main", Inputs: map[string]string{}, Details: true}
	out := githubjson.Dispatched{}
	for _, input := range inputs {
		name, value, _ := strings.Cut(input, "=")
		in.Inputs[name] = value
	}
	err := r.Call(r.Context(), http.MethodPost, r.Actions()+"/workflows/ci.yml/dispatches", in, &out)
	return out.RunID, err
}

// Dispatch is TryDispatch that must succeed.
func (r *Repository) Dispatch(inputs ...string) int64 {
	r.Helper()
	id, err := r.TryDispatch(inputs...)
	if err != nil {
		r.Fatal(err)
	}
	return id
}

// Actions is the start of the repository's routes among GitHub's.
func (r *Repository) Actions() string { return restclient.V3 + "/repos/" + r.FullName + "/actions" }

// View returns a run as it stands.
func (c *Cluster) View(id int64) query.Run {
	c.Helper()
	run, err := restclient.Get[query.Run](c.Context(), c.Endpoint, fmt.Sprint(restclient.V1, "/runs/", id))
	if err != nil {
		c.Fatal(err)
	}
	return run
}

// Ended waits for a run's end.
func (c *Cluster) Ended(id int64) (run query.Run) {
	c.Helper()
	c.Until(fmt.Sprint("the end of run ", id), func() bool {
		run = c.View(id)
		return run.Status == store.Completed
	})
	return run
}

// Succeeds waits for a run that must be green.
func (c *Cluster) Succeeds(id int64) query.Run {
	c.Helper()
	run := c.Ended(id)
	if run.Conclusion != "success" {
		c.Fatalf("%s\n%s", c.Do("runs", "view", fmt.Sprint(id)), c.Do("logs", fmt.Sprint(id)))
	}
	return run
}

// Waits returns once some job of a run gives a reason.
func (c *Cluster) Waits(id int64, reason string) {
	c.Helper()
	c.Until(fmt.Sprintf("a job of run %d says: %s", id, reason), func() bool {
		return slices.ContainsFunc(c.View(id).Jobs, func(job report.Job) bool {
			return strings.Contains(job.Reason, reason)
		})
	})
}

// Logged returns once the server has a line in the log of a run's first job.
func (c *Cluster) Logged(id int64, line string) {
	c.Helper()
	c.Until("the log has "+line, func() bool { return strings.Contains(c.LogOf(c.View(id).Jobs[0], 0), "\n"+line+"\n") })
}

// LogOf returns the text of one try at a job, or with 0 of the last.
func (c *Cluster) LogOf(job report.Job, attempt int) string {
	c.Helper()
	var text strings.Builder
	_, err := c.ReadLog(c.Context(), job.JobID, attempt, 0, func(block []byte) {
		for line := range bytes.Lines(block) {
			text.Write(logs.Text(line))
		}
	})
	if err != nil {
		c.Fatal(err)
	}
	return text.String()
}

// Touch makes a file in Root, which jobs know as $ROOT.
func (c *Cluster) Touch(name string) { testenv.WriteFiles(c, c.Root, map[string]string{name: ""}) }

// Read returns a file in Root, or "".
func (c *Cluster) Read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.Root, name))
	return string(text)
}

// Answer is the response to a Request.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Request sends one with the cluster's token, if it has one, and follows no redirect. Headers come as name, value.
func (c *Cluster) Request(method, path, body string, headers ...string) Answer {
	c.Helper()
	request, err := http.NewRequestWithContext(c.Context(), method, c.URL+strings.TrimPrefix(path, c.URL), strings.NewReader(body))
	if err != nil {
		c.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if len(body) > 1<<20 { // as curl does, so that a refusal does not come while the body is being sent
		request.Header.Set("Expect", "100-continue")
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		c.Fatal(method, path, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		c.Fatal(method, path, err)
	}
	return Answer{response.StatusCode, response.Header, string(text)}
}
