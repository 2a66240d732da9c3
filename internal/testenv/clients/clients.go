//go:build unix

// Package clients lets a workflow under test call GitHub's own JavaScript clients for artifacts, caches and identity tokens.
// It gives a repository the action `$/js`, which runs its input `script` with the clients at hand.
package clients

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/laptop"
	"os"
	"path/filepath"
	"testing"
)

const manifest = `
inputs:
  script: {}
runs:
  using: node24
  main: main.mjs`

const program = `
import * as core from '@actions/core'
import * as cache from '@actions/cache'
import artifact from '@actions/artifact'
import old from '@actions/artifact-2'

const AsyncFunction = (async () => {}).constructor
const script = new AsyncFunction('core', 'cache', 'artifact', 'artifact2', core.getInput('script'))
await script(core, cache, artifact, old.default)`

// Action returns the files of the action. Node must find the clients in a folder above it; see Link.
func Action() map[string]string {
	return map[string]string{"js/action.yml": manifest, "js/main.mjs": program}
}

// Modules returns the folder in which npm has installed the clients.
func Modules(tb testing.TB) string {
	tb.Helper()
	testenv.Program(tb, "node")
	modules := filepath.Join(testenv.Root(), "internal", "testenv", "clients", "testdata", "node_modules")
	if !testenv.Exists(modules) {
		testenv.Absent(tb, "needs GitHub's clients: run 'npm ci --ignore-scripts' in internal/testenv/clients/testdata")
	}
	return modules
}

// Link lets every action below a folder import the clients.
func Link(tb testing.TB, dir string) {
	tb.Helper()
	if err := os.Symlink(Modules(tb), filepath.Join(dir, "node_modules")); err != nil {
		tb.Fatal(err)
	}
}

// NewSite makes a local repository that has the action.
func NewSite(t *testing.T, workflow string) *laptop.Site {
	t.Helper()
	// A proxy that answers nothing shows that the clients reach Baton directly.
	s := laptop.NewSite(t, workflow, "HTTP_PROXY=http://127.0.0.1:1", "NO_PROXY=", "no_proxy=")
	testenv.WriteFiles(t, s.Dir, Action())
	Link(t, s.Dir)
	return s
}

// Add gives a server a repository that has the action. It can be called once for a cluster.
func Add(t *testing.T, c *cluster.Cluster, name, workflow string) *cluster.Repository {
	t.Helper()
	Link(t, c.Root) // The folders of the runners are below it.
	return c.Add(name, workflow, Action())
}
