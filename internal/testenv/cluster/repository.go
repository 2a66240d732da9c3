//go:build unix

package cluster

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Repository decorates a cluster with one git repository that its server mirrors.
type Repository struct {
	*Cluster
	FullName, Dir string
}

// Workflow is the path of the file that Add makes of its text.
const Workflow = ".github/workflows/ci.yml"

// Add makes a repository with one workflow, and more files if any are given. It is polled only if the flags say so.
func (c *Cluster) Add(name, workflow string, files map[string]string, flags ...string) *Repository {
	c.Helper()
	r := &Repository{Cluster: c, FullName: name, Dir: filepath.Join(c.Root, "git", name)}
	testenv.WriteFiles(c, r.Dir, map[string]string{Workflow: workflow})
	r.Git("init", "-qb", "main")
	r.Commit("first", files)
	c.Do(append([]string{"repo", "add", name, r.Dir, "--poll", "0"}, flags...)...)
	return r
}

// Git runs git in the repository, and returns its output.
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

// Commit writes files, and commits every change.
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

// Runs lists the repository's runs, the oldest first.
func (r *Repository) Runs() []store.Run {
	r.Helper()
	filter := map[string][]string{"repository": {r.FullName}}
	runs, err := restclient.List[store.Run](r.Context(), r.Endpoint, restclient.V1+"/runs", "runs", filter, 0)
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

// Dispatch starts the workflow as TryDispatch does, and returns the run's id. It ends the test on an error.
func (r *Repository) Dispatch(inputs ...string) int64 {
	r.Helper()
	id, err := r.TryDispatch(inputs...)
	if err != nil {
		r.Fatal(err)
	}
	return id
}

// Actions returns the path under which GitHub's Actions routes for this repository lie.
func (r *Repository) Actions() string { return restclient.V3 + "/repos/" + r.FullName + "/actions" }
