//go:build unix

package hookserver

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"baton/internal/testenv"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestReadRequest(t *testing.T) {
	for text, valid := range map[string]bool{
		`{"command": "cleanup_job"}`:                                   true,
		"\xef\xbb\xbf{\n\"command\": \"prepare_job\"\n}":               true,
		`{"command": "run_script_step", "args": {"entryPoint": "sh"}}`: true,
		`{"command": "run_script_step"}`:                               false,
		`{"command": "dance"}`:                                         false,
		`{`:                                                            false,
	} {
		if _, err := ReadRequest(strings.NewReader(text)); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// podInFolder keeps a pod's files in a folder of this machine, and records the files that it is sent.
type podInFolder struct {
	sandbox.Sandbox
	root     string
	received []string
}

func (p *podInFolder) Layout() sandbox.Layout { return sandbox.ContainerLayout("repo", host.Arch()) }
func (p *podInFolder) FS(dir string) fs.FS    { return os.DirFS(filepath.Join(p.root, dir)) }

func (p *podInFolder) CopyIn(_ context.Context, from, dir string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			p.received = append(p.received, dir+"/"+name)
		}
		return err
	})
}

func TestTheMirrorSendsEachChangeOnceAndNothingBack(t *testing.T) {
	work := t.TempDir()
	pod := &podInFolder{root: t.TempDir()}
	files := newMirror(pod, map[string]string{sandbox.WorkMount: work})
	expectSent := func(want ...string) {
		t.Helper()
		pod.received = nil
		if err := files.send(t.Context(), "sh"); err != nil || !slices.Equal(pod.received, want) {
			t.Errorf("sent %q, %v; want %q", pod.received, err, want)
		}
	}

	testenv.WriteFiles(t, work, map[string]string{"_temp/step.sh": "one", "_tool/huge": "x", "repo/repo/file": "x"})
	expectSent("/__w/_temp/step.sh")
	expectSent()
	testenv.WriteFiles(t, work, map[string]string{"_temp/step.sh": "another"})
	expectSent("/__w/_temp/step.sh")

	const outputs = "_temp/_runner_file_commands/outputs"
	testenv.WriteFiles(t, pod.root, map[string]string{"__w/" + outputs: "a=b"})
	if err := files.fetch(); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(work, outputs)); string(got) != "a=b" {
		t.Errorf("fetched %q, %v", got, err)
	}
	expectSent()
}
