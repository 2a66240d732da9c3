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
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait, so that a test fails with the logs rather than hangs.
func patience() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("BATON_TEST_PATIENCE"))
	return cmp.Or(given, 2*time.Minute)
}

// Cluster is a server, and what is needed to use it.
type Cluster struct {
	testing.TB
	// Endpoint has the administrator's token.
	restclient.Endpoint
	Baton string
	// Root holds Data, and all else that belongs to the cluster.
	Root, Data string
	Env        []string
	Server     *Daemon
	// PostgresURL is the server's database if BATON_TEST_POSTGRES is set, and otherwise empty.
	PostgresURL string

	flags  []string
	listen string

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
	root, err := os.MkdirTemp("", "baton") // short, for the built-in runner's socket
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
	c.Server = c.Start("server", nil, slices.Concat([]string{"serve", "--data", c.Data, "--listen", c.listen, "--local-runner=false", "--retry-delay", "10ms"}, c.flags)...)
	address := c.Server.Await(`msg=serving .*url=(\S+)`)[1]
	token, _ := os.ReadFile(filepath.Join(c.Data, "admin-token"))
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

// Command returns one that acts as the administrator.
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

// NewToken makes one.
func (c *Cluster) NewToken(role, name string) string {
	return c.Do("token", "create", "--role", role, "--name", name)
}

// RunnerToken is the one that Runner uses.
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

// Fails runs a command that must exit with a code, and say something.
func (c *Cluster) Fails(code int, says string, args ...string) {
	c.Helper()
	cmd := c.Command(args...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), says) || strings.Contains(string(out), `{"message"`) {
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

// Runner starts one with the label x, and waits until it has registered.
func (c *Cluster) Runner(name string, flags ...string) *Daemon {
	c.Helper()
	d := c.StartRunner(name, c.URL, flags...)
	d.Await("ready for jobs")
	return d
}

// StartRunner starts one that reaches the server at a URL.
func (c *Cluster) StartRunner(name, url string, flags ...string) *Daemon {
	c.Helper()
	return c.Start(name, []string{"BATON_SERVER=" + url, "BATON_TOKEN=" + c.RunnerToken()},
		append([]string{"runner", "--name", name, "--labels", "x", "--min-free-disk", "0", "--work-dir", filepath.Join(c.Root, name)}, flags...)...)
}

// Daemon is a process that runs beside the test.
type Daemon struct {
	*exec.Cmd
	cluster *Cluster
	log     string
	ended   chan struct{}
}

// Start runs a command until the test ends. If that fails, it shows the end of the command's output.
func (c *Cluster) Start(name string, env []string, args ...string) *Daemon {
	c.Helper()
	file, err := os.CreateTemp(c.Root, name+"-*.log")
	if err != nil {
		c.Fatal(err)
	}
	defer file.Close()
	d := &Daemon{Cmd: c.Command(args...), cluster: c, log: file.Name(), ended: make(chan struct{})}
	d.Env = append(d.Env, env...)
	d.Stdout = file
	d.Stderr = file
	if err := d.Start(); err != nil {
		c.Fatal(err)
	}
	go func() {
		defer close(d.ended)
		_ = d.Wait() // Exit tells
	}()
	c.Cleanup(func() {
		d.Signal(syscall.SIGCONT)
		d.Signal(syscall.SIGQUIT)
		d.Exit()
		output := d.Output()
		if strings.Contains(output, "DATA RACE") || strings.Contains(output, "\ngoroutine ") {
			c.Errorf("%s crashed:\n%s", name, output)
		} else if c.Failed() {
			c.Logf("%s said:\n%s", name, output[max(len(output)-3000, 0):])
		}
	})
	return d
}

// Output is all that it has printed.
func (d *Daemon) Output() string {
	text, _ := os.ReadFile(d.log)
	return string(text)
}

// Await returns the first match of a pattern in its output.
func (d *Daemon) Await(pattern string) (match []string) {
	d.cluster.Helper()
	compiled := regexp.MustCompile(pattern)
	d.cluster.Until("the output has "+pattern, func() bool {
		ended := d.Ended()
		match = compiled.FindStringSubmatch(d.Output())
		if match == nil && ended {
			d.cluster.Fatalf("%s ended without saying %s", d, pattern)
		}
		return match != nil
	})
	return match
}

// Signal does nothing to one that has ended.
func (d *Daemon) Signal(signal syscall.Signal) { _ = d.Process.Signal(signal) }

// Ended reports whether it has.
func (d *Daemon) Ended() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// Exit waits for its end, and returns its exit code.
func (d *Daemon) Exit() int {
	d.cluster.Helper()
	select {
	case <-d.ended:
	case <-time.After(patience()):
		d.cluster.Errorf("%s did not end", d)
		d.Kill()
	}
	return d.ProcessState.ExitCode()
}

// Kill is kill -9.
func (d *Daemon) Kill() {
	d.Signal(syscall.SIGKILL)
	<-d.ended
}

// UseRunnerToken makes Runner use a token that the server has already, as it does after a restore.
func (c *Cluster) UseRunnerToken(token string) { c.runnerToken = token }
