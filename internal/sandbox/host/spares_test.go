//go:build linux

package host_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"baton/internal/testenv"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// describeTree gives all that a job can see of each entry, but for its inode.
func describeTree(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := path[len(dir):]
		tree[name] = info.Mode().String()
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(path)
			tree[name] += fmt.Sprint(info.ModTime(), string(content))
			return err
		}
		target, _ := os.Readlink(path)
		tree[name] += target
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func largeTree(t *testing.T) string {
	dir := t.TempDir()
	files := map[string]string{"top": "top", "a/same": "from a", "b/same": "from b"}
	for i := range 1000 {
		files[fmt.Sprintf("d%d/f%d", i%10, i)] = fmt.Sprint("file ", i)
	}
	testenv.WriteFiles(t, dir, files)
	return dir
}

// checkOut begins a job, and returns its workspace.
func checkOut(t *testing.T, e *host.Executor, source string) (sandbox.Sandbox, string) {
	box, err := e.Open(t.Context(), sandbox.Request{Repository: "repo"})
	if err != nil {
		t.Fatal(err)
	}
	if err := box.CopyIn(t.Context(), source, box.Layout().Workspace); err != nil {
		t.Fatal(err)
	}
	return box, box.Layout().Workspace
}

func TestAContainerThatOutlivesItsJobCannotReachTheNext(t *testing.T) {
	testenv.Slow(t)
	image := testenv.Image(t)
	source := largeTree(t)
	e := &host.Executor{WorkDir: t.TempDir(), ReuseCopies: true}
	docker := func(args ...string) string {
		out, err := exec.CommandContext(context.WithoutCancel(t.Context()), "docker", args...).Output()
		if err != nil {
			t.Fatal(args, err)
		}
		return strings.TrimSpace(string(out))
	}
	first, dir := checkOut(t, e, source)
	id := docker("run", "--detach", "--volume", dir+"/d0:/folder", "--volume", dir+"/d1/f1:/file", image, "sleep", "600")
	defer docker("rm", "--force", id)
	if err := first.Close(); err != nil {
		t.Error(err)
	}
	second, dir := checkOut(t, e, source)
	docker("exec", id, "sh", "-c", "echo late > /folder/log; echo late > /file")
	if diff := cmp.Diff(describeTree(t, source), describeTree(t, dir)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if err := errors.Join(second.Close(), e.Close()); err != nil {
		t.Error(err)
	}
}

func TestAJobGetsWhatAnEarlierOneLeftUntouchedAndNothingElse(t *testing.T) {
	source := largeTree(t)
	outside := t.TempDir()
	testenv.WriteFiles(t, outside, map[string]string{"repo/mine": "the user's"})
	shell := func(dir, script string) {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script, "sh", outside)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
	}
	shell(source, "ln -s top link; touch -r a/same b/same")
	want := describeTree(t, source)
	outsideWas := describeTree(t, outside)

	e := &host.Executor{WorkDir: t.TempDir(), ReuseCopies: true}
	var earlier fs.FileInfo
	for _, job := range []struct {
		script string
		reuses bool
	}{
		{script: `touch -r d1/f1 ../time; echo "FILE 1" | tr -d '\n' >d1/f1; touch -r ../time d1/f1
			chmod +x d2/f2; rm d3/f3; echo new >d4/new; mkdir -p build/x; chmod 500 build`},
		{reuses: true, script: `mv a c; mv b a; mv c b; chmod 700 d5; ln -sfn d1 link; rm top; mkdir top
			rm -r d6; ln -s "$1/repo" d6; ln d7/f7 ../hard`},
		{reuses: true, script: `cd ../..; rm -r repo; ln -s "$1" repo`},
		{script: `cd ..; mv repo moved; ln -s "$1/repo" repo`},
		{script: `true`},
	} {
		box, dir := checkOut(t, e, source)
		if diff := cmp.Diff(want, describeTree(t, dir)); diff != "" {
			t.Fatalf("the job of %q found (-want +got):\n%s", job.script, diff)
		}
		held, err := os.Open(filepath.Join(dir, "d0", "f0")) // While it is open, no other file gets its inode.
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = held.Close() })
		now, _ := held.Stat()
		if os.SameFile(earlier, now) != job.reuses {
			t.Errorf("the job of %q: reuse is %v", job.script, !job.reuses)
		}
		earlier = now
		shell(dir, job.script)
		if err := box.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if err := e.Close(); err != nil {
		t.Error(err)
	}
	if left, err := os.ReadDir(e.WorkDir); err != nil || len(left) > 0 {
		t.Errorf("left behind %v: %v", left, err)
	}
	if diff := cmp.Diff(outsideWas, describeTree(t, outside)); diff != "" {
		t.Errorf("a folder outside changed:\n%s", diff)
	}
}
