//go:build unix

// Package cluster runs a real server and real runners on loopback, for tests and benchmarks.
package cluster

import (
	"baton/internal/protocol/restclient"
	"baton/internal/testenv"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience bounds every wait, so that a test fails with the logs rather than hangs.
func patience() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("BATON_TEST_PATIENCE"))
	return cmp.Or(given, 2*time.Minute)
}

// Cluster is a server, and what is needed to use it. Its methods end the test when they fail.
type Cluster struct {
	// TB makes a cluster usable wherever a test is, as in testenv.WriteFiles.
	testing.TB
	// Endpoint makes it a client of the REST API, with the administrator's token unless it comes from As.
	restclient.Endpoint
	// Baton is the program that commands run. Changing it upgrades what starts from then on.
	Baton string
	// Root holds Data, and all else that belongs to the cluster.
	Root, Data string
	Env        []string
	Server     *Daemon
	// PostgresURL is the server's database if BATON_TEST_POSTGRES is set, and otherwise empty.
	PostgresURL string

	flags  []string
	listen string
	// memoryCap is 0 unless the server runs under a limit.
	memoryCap int64

	runnerToken string
}

// New starts a server that has no built-in runner, unless the flags say so.
func New(tb testing.TB, baton string, flags ...string) *Cluster {
	tb.Helper()
	c := Prepare(tb, baton)
	c.Serve(flags...)
	return c
}

// ShortLease is the server's flag for a lease that is as short as a loaded test machine can keep.
const ShortLease = "--lease=4s"

// Parallel marks a test as parallel, and starts a server of the baton on PATH.
func Parallel(t *testing.T, flags ...string) *Cluster {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "git")
	return New(t, "baton", flags...)
}

// Prepare returns a cluster whose server has not started.
func Prepare(tb testing.TB, baton string) *Cluster {
	tb.Helper()
	root, err := os.MkdirTemp("", "baton") // The path of the built-in runner's socket must be short.
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = os.RemoveAll(root) })
	c := &Cluster{TB: tb, Baton: baton, Root: root, Data: filepath.Join(root, "data"), listen: Loopback() + ":0"}
	c.Transport = &http.Transport{MaxIdleConnsPerHost: 16, ExpectContinueTimeout: patience()}
	c.Env = append(os.Environ(), testenv.Isolated()...)
	c.Env = append(c.Env, "BATON_HOME="+filepath.Join(root, "home"), "ROOT="+root)
	if onPostgres() {
		c.PostgresURL = testenv.StartPostgres(tb, Loopback()).URL
		c.Env = append(c.Env, "BATON_DATABASE="+c.PostgresURL)
	}
	return c
}

// Loopback returns an address of its own where the system has many, so that no connection takes a port while its server is down.
func Loopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1"
	}
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
}

// Serve starts the server, at the address and with the flags that it had before, if any.
func (c *Cluster) Serve(flags ...string) {
	c.Helper()
	c.flags = append(c.flags, flags...)
	args := []string{"serve", "--data", c.Data, "--listen", c.listen, "--local-runner=false", "--retry-delay", "10ms"}
	c.Server = c.startServer(append(args, c.flags...))
	address := c.Server.Await(`msg=serving .*url=(\S+)`)[1]

	token, _ := os.ReadFile(filepath.Join(c.Data, "admin-token")) // A restored or second server writes none.
	_, c.listen, _ = strings.Cut(address, "://")
	if c.URL != address {
		c.URL = address
		c.Token = cmp.Or(strings.TrimSpace(string(token)), c.Token)
	}
}

// Sibling starts another server, in a folder of its own, with the same flags and key.
func (c *Cluster) Sibling(name string) *Cluster {
	c.Helper()
	other := c.As(c.Token)
	other.Data = filepath.Join(c.Root, name)
	other.listen = Loopback() + ":0"
	other.flags = slices.Clone(c.flags)
	other.Serve("--secret-key-file", filepath.Join(c.Data, "secret-key"))
	return other
}

// Command returns a baton command that addresses the server with the cluster's token.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(c.Baton, args...) //nolint:noctx // Start's clean-up ends what lasts
	cmd.Dir = c.Root
	cmd.Env = append(slices.Clip(c.Env), "BATON_SERVER="+c.URL, "BATON_TOKEN="+c.Token)
	return cmd
}

// As returns the cluster as the holder of another token sees it.
func (c *Cluster) As(token string) *Cluster {
	other := *c
	other.Token = token
	return &other
}

// NewToken makes a token with a role, and returns it.
func (c *Cluster) NewToken(role, name string) string {
	return c.Do("token", "create", "--role", role, "--name", name)
}

// RunnerToken returns the token that the cluster's runners use, and makes it if need be.
func (c *Cluster) RunnerToken() string {
	if c.runnerToken == "" {
		c.runnerToken = c.NewToken("runner", "runners")
	}
	return c.runnerToken
}

// Do runs a command that must succeed, and returns its standard output.
func (c *Cluster) Do(args ...string) string {
	c.Helper()
	return c.Feed("", args...)
}

// Feed is Do with a standard input.
func (c *Cluster) Feed(input string, args ...string) string {
	c.Helper()
	var diagnostics strings.Builder
	cmd := c.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &diagnostics
	out, err := cmd.Output()
	if err != nil {
		c.Fatalf("baton %s: %v\n%s%s", strings.Join(args, " "), err, out, &diagnostics)
	}
	return strings.TrimSpace(string(out))
}

// Fails runs a command that must exit with a code and print a text. It must not print the raw JSON of an error.
func (c *Cluster) Fails(code int, says string, args ...string) {
	c.Helper()
	cmd := c.Command(args...)
	out, err := cmd.CombinedOutput()
	showsRawJSON := strings.Contains(string(out), `{"message"`)
	if testenv.ExitCode(err) != code || !strings.Contains(string(out), says) || showsRawJSON {
		c.Errorf("baton %s: %v, want exit code %d and %q:\n%s", strings.Join(args, " "), cmd.ProcessState, code, says, out)
	}
}

// Until waits for something that another process brings about.
func (c *Cluster) Until(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience()); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatal("gave up waiting until " + what)
		}
	}
}

// Runner starts a runner with the label x, and waits until it has registered.
func (c *Cluster) Runner(name string, flags ...string) *Daemon {
	c.Helper()
	d := c.StartRunner(name, c.URL, flags...)
	d.Await("ready for jobs")
	return d
}

// StartRunner starts a runner that reaches the server at a URL, and does not wait for it.
func (c *Cluster) StartRunner(name, url string, flags ...string) *Daemon {
	c.Helper()
	return c.startRunner(name, url, append([]string{"--labels", "x"}, flags...)...)
}

func (c *Cluster) startRunner(name, url string, flags ...string) *Daemon {
	c.Helper()
	env, args := c.runnerCommand(name, url, flags)
	return c.Start(name, env, args...)
}

func (c *Cluster) runnerCommand(name, url string, flags []string) (env, args []string) {
	env = []string{"BATON_SERVER=" + url, "BATON_TOKEN=" + c.RunnerToken()}
	args = []string{"runner", "--name", name, "--min-free-disk", "0", "--work-dir", filepath.Join(c.Root, name)}
	return env, append(args, flags...)
}

// UseRunnerToken makes Runner use a token that the server has already, as it does after a restore.
func (c *Cluster) UseRunnerToken(token string) { c.runnerToken = token }
