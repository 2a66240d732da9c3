// Package sandboxtest is the suite that every executor passes.
package sandboxtest

import (
	"baton/internal/sandbox"
	"baton/internal/testenv"
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Request returns the request of a job that has one container.
func Request(t *testing.T, image string, options ...string) sandbox.Request {
	log := func(text string) { t.Log(text) }
	return sandbox.Request{
		Repository: "repo",
		Log:        log,
		Notice:     log,
		Waiting:    log,
		Containers: func(sandbox.Layout) (sandbox.Containers, error) {
			return sandbox.Containers{Job: &sandbox.Container{Image: image, Options: options}}, nil
		},
	}
}

// Run tests the sandboxes that open makes, which must have sh. It leaves out the tests that are named in except.
func Run(t *testing.T, open func(*testing.T) sandbox.Sandbox, except ...string) {
	for name, test := range map[string]func(*testing.T, box){
		"exit code and streams":         testExit,
		"samples":                       testSamples,
		"environment":                   testEnvironment,
		"missing program":               testMissingProgram,
		"files":                         testFiles,
		"signals":                       testSignals,
		"children end with the sandbox": testChildren,
	} {
		if slices.Contains(except, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			opened := open(t)
			closeOnce := sync.OnceFunc(func() {
				if err := opened.Close(); err != nil {
					t.Error(err)
				}
			})
			defer closeOnce()
			test(t, box{Sandbox: opened, close: closeOnce})
		})
	}
}

// box is a sandbox under test.
type box struct {
	sandbox.Sandbox
	// close closes the sandbox the first time that it is called.
	close func()
}

// capture collects a stream. It may be read once its process has drained, or has said "ready".
type capture struct {
	text  bytes.Buffer
	ready chan struct{}
}

func (c *capture) String() string { return c.text.String() }

func (c *capture) Write(p []byte) (int, error) {
	c.text.Write(p)
	if bytes.Equal(c.text.Bytes(), []byte("ready\n")) {
		close(c.ready)
	}
	return len(p), nil
}

func (*capture) Close() error { return nil }

func (b box) start(t *testing.T, script string, command sandbox.Command) (process sandbox.Process, stdout, stderr *capture) {
	t.Helper()
	stdout = &capture{ready: make(chan struct{})}
	stderr = &capture{}
	command.Program = "sh"
	command.Args = []string{"-c", script}
	command.Dir = b.Layout().Workspace
	command.Stdout = stdout
	command.Stderr = stderr
	process, err := b.Start(t.Context(), command)
	if err != nil {
		t.Fatal(err)
	}
	return process, stdout, stderr
}

func (b box) expect(t *testing.T, script string, command sandbox.Command, want string) {
	t.Helper()
	process, stdout, stderr := b.start(t, script, command)
	exit := <-process.Exited()
	<-process.Drained()
	if exit.Code != 0 || stdout.String() != want {
		t.Errorf("%s: %+v, printed %q, want %q; %s", script, exit, stdout, want, stderr)
	}
}

func testExit(t *testing.T, b box) {
	process, stdout, stderr := b.start(t, "cat; yes | head -n 300000; printf end >&2; exit 42", sandbox.Command{})
	exit := <-process.Exited()
	<-process.Drained()
	if exit.Code != 42 || exit.Err != nil || exit.Usage.CPUSeconds <= 0 || exit.Usage.FreeDisk <= 0 {
		t.Errorf("%+v", exit)
	}
	if stdout.String() != strings.Repeat("y\n", 300000) || stderr.String() != "end" {
		t.Errorf("%d bytes on stdout, %q on stderr", stdout.text.Len(), stderr)
	}
}

func testSamples(t *testing.T, b box) {
	process, _, _ := b.start(t, "(i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done); sleep 2.5", sandbox.Command{})
	exit := <-process.Exited()
	cpu := 0.0
	// The last sample is left out, since it has the kernel's own sum.
	for _, sample := range exit.Samples[:max(len(exit.Samples)-1, 0)] {
		cpu += sample.CPUSeconds
	}
	if len(exit.Samples) < 2 || exit.Samples[0].Memory <= 0 || cpu < exit.Usage.CPUSeconds/4 || cpu > exit.Usage.CPUSeconds+0.05 {
		t.Errorf("%+v", exit)
	}
}

func testEnvironment(t *testing.T, b box) {
	command := sandbox.Command{
		Env:   []string{"A=first", "A=two\nlines"},
		Path:  []string{"/new", "/newer"},
		Files: map[string][]byte{path.Join(b.Layout().Temp, "given"): []byte("file")},
	}
	script := `echo "$A"; echo "$PATH" | cut -d: -f1,2; pwd; cat ` + b.Layout().Temp + "/given"
	b.expect(t, script, command, "two\nlines\n/new:/newer\n"+b.Layout().Workspace+"\nfile")
}

func testMissingProgram(t *testing.T, b box) {
	_, err := b.Start(t.Context(), sandbox.Command{
		Program: "no-such-program",
		Dir:     b.Layout().Workspace,
		Stdout:  &capture{},
		Stderr:  &capture{},
	})
	if !errors.Is(err, sandbox.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func testFiles(t *testing.T, b box) {
	from := t.TempDir()
	workspace := b.Layout().Workspace
	testenv.WriteFiles(t, from, map[string]string{"a/b": "copied\n"})
	if err := b.CopyIn(t.Context(), from, path.Join(workspace, "in")); err != nil {
		t.Fatal(err)
	}
	if err := b.WriteFiles(map[string][]byte{path.Join(workspace, "x", "y"): []byte("written\n")}); err != nil {
		t.Fatal(err)
	}
	b.expect(t, "cat in/a/b x/y; echo more >> x/y; echo changed > in/a/b; chmod a-w in/a", sandbox.Command{}, "copied\nwritten\n")
	if data, err := fs.ReadFile(b.FS(workspace), "x/y"); string(data) != "written\nmore\n" {
		t.Errorf("read %q, %v", data, err)
	}
	sizes, err := b.Sizes(path.Join(workspace, "x", "y"), path.Join(workspace, "none"))
	if !slices.Equal(sizes, []int64{13, -1}) {
		t.Errorf("sizes %v, %v", sizes, err)
	}
	if err := b.Empty(workspace); err != nil {
		t.Fatal(err)
	}
	b.expect(t, "ls -A", sandbox.Command{}, "")
}

func testSignals(t *testing.T, b box) {
	process, stdout, _ := b.start(t, `trap 'echo trapped; exit 3' INT; sh -c 'echo ready; exec sleep 600'`, sandbox.Command{})
	<-stdout.ready
	process.Signal(sandbox.Interrupt)
	exit := <-process.Exited()
	<-process.Drained()
	if exit.Code != 3 || stdout.String() != "ready\ntrapped\n" {
		t.Errorf("%+v, printed %q", exit, stdout)
	}
	process, _, _ = b.start(t, "sleep 600", sandbox.Command{})
	process.Signal(sandbox.Kill)
	if exit := <-process.Exited(); exit.Code != 137 || exit.Signal != "SIGKILL" || exit.MemoryKills != 0 {
		t.Errorf("%+v", exit)
	}
}

func testChildren(t *testing.T, b box) {
	process, _, _ := b.start(t, "nohup sleep 600 &", sandbox.Command{})
	<-process.Exited()
	select {
	case <-process.Drained():
		t.Error("the child did not outlive its step")
	default:
	}
	b.close()
	<-process.Drained()
}
