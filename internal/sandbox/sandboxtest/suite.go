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

// Request is for a job that has one container.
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

// Run tests the sandboxes that open makes, which need sh. It leaves out the tests named.
func Run(t *testing.T, open func(*testing.T) sandbox.Sandbox, except ...string) {
	for name, test := range map[string]func(box){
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
			b := box{t, opened, sync.OnceFunc(func() {
				if err := opened.Close(); err != nil {
					t.Error(err)
				}
			})}
			defer b.close()
			test(b)
		})
	}
}

type box struct {
	*testing.T
	sandbox.Sandbox
	close func()
}

// capture is read once its process has drained, or has said "ready".
type capture struct {
	bytes.Buffer
	ready chan struct{}
}

func (c *capture) Write(p []byte) (int, error) {
	c.Buffer.Write(p)
	if bytes.Equal(c.Bytes(), []byte("ready\n")) {
		close(c.ready)
	}
	return len(p), nil
}

func (*capture) Close() error { return nil }

func (b box) start(script string, command sandbox.Command) (process sandbox.Process, stdout, stderr *capture) {
	b.Helper()
	stdout = &capture{ready: make(chan struct{})}
	stderr = &capture{}
	command.Program = "sh"
	command.Args = []string{"-c", script}
	command.Dir = b.Layout().Workspace
	command.Stdout = stdout
	command.Stderr = stderr
	process, err := b.Start(b.Context(), command)
	if err != nil {
		b.Fatal(err)
	}
	return process, stdout, stderr
}

func (b box) expect(script string, command sandbox.Command, want string) {
	b.Helper()
	process, stdout, stderr := b.start(script, command)
	exit := <-process.Exited()
	<-process.Drained()
	if exit.Code != 0 || stdout.String() != want {
		b.Errorf("%s: %+v, printed %q, want %q; %s", script, exit, stdout, want, stderr)
	}
}

func testExit(b box) {
	process, stdout, stderr := b.start("cat; yes | head -n 300000; printf end >&2; exit 42", sandbox.Command{})
	exit := <-process.Exited()
	<-process.Drained()
	if exit.Code != 42 || exit.Err != nil || exit.Usage.CPUSeconds <= 0 || exit.Usage.FreeDisk <= 0 || stdout.String() != strings.Repeat("y\n", 300000) || stderr.String() != "end" {
		b.Errorf("%+v, %d bytes on stdout, %q on stderr", exit, stdout.Len(), stderr)
	}
}

func testSamples(b box) {
	process, _, _ := b.start("(i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done); sleep 2.5", sandbox.Command{})
	exit := <-process.Exited()
	cpu := 0.0
	for _, sample := range exit.Samples[:max(len(exit.Samples)-1, 0)] { // the last has the kernel's own sum
		cpu += sample.CPUSeconds
	}
	if len(exit.Samples) < 2 || exit.Samples[0].Memory <= 0 || cpu < exit.Usage.CPUSeconds/4 || cpu > exit.Usage.CPUSeconds+0.05 {
		b.Errorf("%+v", exit)
	}
}

func testEnvironment(b box) {
	command := sandbox.Command{
		Env:   []string{"A=first", "A=two\nlines"},
		Path:  []string{"/new", "/newer"},
		Files: map[string][]byte{path.Join(b.Layout().Temp, "given"): []byte("file")},
	}
	b.expect(`echo "$A"; echo "$PATH" | cut -d: -f1,2; pwd; cat `+b.Layout().Temp+"/given", command, "two\nlines\n/new:/newer\n"+b.Layout().Workspace+"\nfile")
}

func testMissingProgram(b box) {
	_, err := b.Start(b.Context(), sandbox.Command{
		Program: "no-such-program",
		Dir:     b.Layout().Workspace,
		Stdout:  &capture{},
		Stderr:  &capture{},
	})
	if !errors.Is(err, sandbox.ErrNotFound) {
		b.Errorf("got %v", err)
	}
}

func testFiles(b box) {
	from := b.TempDir()
	workspace := b.Layout().Workspace
	testenv.WriteFiles(b, from, map[string]string{"a/b": "copied\n"})
	if err := errors.Join(b.CopyIn(b.Context(), from, path.Join(workspace, "in")), b.WriteFiles(map[string][]byte{path.Join(workspace, "x", "y"): []byte("written\n")})); err != nil {
		b.Fatal(err)
	}
	b.expect("cat in/a/b x/y; echo more >> x/y; echo changed > in/a/b; chmod a-w in/a", sandbox.Command{}, "copied\nwritten\n")
	if data, err := fs.ReadFile(b.FS(workspace), "x/y"); string(data) != "written\nmore\n" {
		b.Errorf("read %q, %v", data, err)
	}
	if sizes, err := b.Sizes(path.Join(workspace, "x", "y"), path.Join(workspace, "none")); !slices.Equal(sizes, []int64{13, -1}) {
		b.Errorf("sizes %v, %v", sizes, err)
	}
	if err := b.Empty(workspace); err != nil {
		b.Fatal(err)
	}
	b.expect("ls -A", sandbox.Command{}, "")
}

func testSignals(b box) {
	process, stdout, _ := b.start(`trap 'echo trapped; exit 3' INT; sh -c 'echo ready; exec sleep 600'`, sandbox.Command{})
	<-stdout.ready
	process.Signal(sandbox.Interrupt)
	exit := <-process.Exited()
	<-process.Drained()
	if exit.Code != 3 || stdout.String() != "ready\ntrapped\n" {
		b.Errorf("%+v, printed %q", exit, stdout)
	}
	process, _, _ = b.start("sleep 600", sandbox.Command{})
	process.Signal(sandbox.Kill)
	if exit := <-process.Exited(); exit.Code != 137 || exit.Signal != "SIGKILL" || exit.MemoryKills != 0 {
		b.Errorf("%+v", exit)
	}
}

func testChildren(b box) {
	process, _, _ := b.start("nohup sleep 600 &", sandbox.Command{})
	<-process.Exited()
	select {
	case <-process.Drained():
		b.Error("the child did not outlive its step")
	default:
	}
	b.close()
	<-process.Drained()
}
