//go:build unix

package node

import (
	"baton/internal/base/download"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/testenv"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func saying(version string) string { return "#!/bin/sh\necho v" + version + "\n" }

// mirror stands in for nodejs.org, with a script for a build.
func mirror(t *testing.T, honest bool) *httptest.Server {
	t.Helper()
	name := fmt.Sprintf("node-v24.1.2-%s-%s", runtime.GOOS, arch())
	build := testenv.Tarball(t, name+"/bin/node", saying("24.1.2"))
	sum := sha256.Sum256(build)
	if !honest {
		build = testenv.Tarball(t, name+"/bin/node", saying("24.6.6"))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/latest-v24.x/SHASUMS256.txt", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%064d  %s.tar.xz\n%x  %s.tar.gz\n", 0, name, sum, name)
	})
	mux.HandleFunc("/v24.1.2/"+name+".tar.gz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(build) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

// install makes PATH hold a Node of each version and nothing else. It returns their paths.
func install(t *testing.T, versions ...string) []string {
	t.Helper()
	var folders, programs []string
	for _, version := range versions {
		folder := t.TempDir()
		program := filepath.Join(folder, "node")
		if err := os.WriteFile(program, []byte(saying(version)), 0o755); err != nil {
			t.Fatal(err)
		}
		folders = append(folders, folder)
		programs = append(programs, program)
	}
	t.Setenv("PATH", strings.Join(folders, ":"))
	return programs
}

func find(t *testing.T, toolCache, mirror string) (job.Program, error) {
	t.Helper()
	finder := New(Config{ToolCache: toolCache, Mirror: mirror, Policy: download.Policy{Tries: 2, Stall: time.Minute}})
	defer finder.Close()
	return finder.Find(t.Context(), 24)
}

func TestTheRightVersionOnPathNeedsNoDownload(t *testing.T) {
	programs := install(t, "26.0.0", "24.3.0")
	if got, err := find(t, t.TempDir(), mirror(t, true).URL); got != (job.Program{Path: programs[1]}) || err != nil {
		t.Error(got, err)
	}
}

func TestADownloadIsKeptInTheToolCache(t *testing.T) {
	install(t, "20.0.0")
	toolCache := t.TempDir()
	server := mirror(t, true)
	want := job.Program{Path: filepath.Join(toolCache, "node/24.1.2", arch(), "bin/node")}
	for range 2 {
		if got, err := find(t, toolCache, server.URL); got != want || err != nil {
			t.Error(got, err)
		}
		server.Close()
	}
}

func TestAWrongChecksumFallsBackOnTheNewestPresent(t *testing.T) {
	programs := install(t, "18.20.0", "22.1.0", "20.9.0")
	toolCache := t.TempDir()
	got, err := find(t, toolCache, mirror(t, false).URL)
	const notice = "ran on Node 22.1.0: the archive does not match its checksum"
	if got.Path != programs[1] || !strings.Contains(got.Notice, notice) || err != nil {
		t.Error(got, err)
	}
	install(t)
	_, err = find(t, toolCache, mirror(t, false).URL)
	if err == nil || !strings.Contains(err.Error(), "Node 24 is not on this machine") {
		t.Error(err)
	}
}

func TestAHalfWrittenFolderIsReplaced(t *testing.T) {
	install(t)
	for _, files := range []map[string]string{
		{arch() + "/bin/node": "cut sh"},
		{arch() + "/README": "", arch() + ".complete": ""},
	} {
		toolCache := t.TempDir()
		testenv.WriteFiles(t, filepath.Join(toolCache, "node/24.1.2"), files)
		got, err := find(t, toolCache, mirror(t, true).URL)
		if program, _ := os.ReadFile(got.Path); string(program) != saying("24.1.2") || err != nil {
			t.Errorf("%v: %q, %v", files, program, err)
		}
	}
}

func TestAFailedDownloadHasItsOwnCause(t *testing.T) {
	install(t)
	empty := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	down := mirror(t, true)
	defer empty.Close()
	causes := map[string]result.Cause{
		mirror(t, false).URL: result.CauseConfig,
		empty.URL:            result.CauseConfig,
		down.URL:             result.CauseNetwork,
	}
	down.Close()
	for address, want := range causes {
		_, err := find(t, t.TempDir(), address)
		if fault, ok := errors.AsType[*result.Fault](err); !ok || fault.Cause != want {
			t.Errorf("want the cause %s: %#v", want, err)
		}
	}
	if got := causeOf(&fs.PathError{Err: syscall.ENOSPC}); got != result.CauseDiskFull {
		t.Error(got)
	}
}
