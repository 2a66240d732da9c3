//go:build unix

package upgrade_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// releasedCommit is the last release. .ci/run reads this line, to download the modules of that commit.
const releasedCommit = "7c1f629"

// building lets one test at a time look for the released program, and build it.
var building sync.Mutex

// releasedBaton returns the program of releasedCommit. It is built from this repository's history, once, into the user's cache.
// The build inherits GOFLAGS, so it reuses the dependencies that are compiled already.
func releasedBaton(t *testing.T) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	cache, err := os.UserCacheDir()
	expect.NoError(t, err)
	dir := filepath.Join(cache, "baton-test", releasedCommit)
	program := filepath.Join(dir, "baton")
	if testenv.Exists(program) {
		return program
	}

	expect.NoError(t, os.MkdirAll(dir, 0o755))
	source, err := os.MkdirTemp(dir, "source")
	expect.NoError(t, err)
	defer func() { _ = os.RemoveAll(source) }()
	run := func(dir string, argv ...string) error {
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%.1000s", cmd, err, out)
		}
		return nil
	}

	archive := filepath.Join(source, "source.tar")
	if err := run(testenv.Root(), "git", "archive", "--output", archive, releasedCommit); err != nil {
		testenv.Absent(t, "needs the whole git history: "+err.Error())
	}
	expect.NoError(t, run(source, "tar", "-xf", archive))
	if err := run(source, "go", "list", "-buildvcs=false", "-deps", "./cmd/baton"); err != nil {
		testenv.Absent(t, "needs the Go modules of the released commit: "+err.Error())
	}
	expect.NoError(t, run(source, "go", "build", "-buildvcs=false", "-ldflags", "-s -w", "-o", "built", "./cmd/baton"))

	// The rename keeps a test in another process from finding half a program.
	expect.NoError(t, os.Rename(filepath.Join(source, "built"), program))
	return program
}

// expectKept checks that what today's Baton prints still has all that the released one printed.
// Objects in JSON may have gained members, and the summary of a finding may say more. Any other output must be the same.
func expectKept(t *testing.T, what, before, after string) {
	t.Helper()
	var old, current any
	if json.Unmarshal([]byte(before), &old) != nil {
		if before != after {
			t.Errorf("%s was:\n%.3000s\nand is now:\n%.3000s", what, before, after)
		}
		return
	}
	expect.NoError(t, json.Unmarshal([]byte(after), &current))
	expectMembersKept(t, what+": ", old, current)
}

func expectMembersKept(t *testing.T, where string, old, current any) {
	t.Helper()
	switch old := old.(type) {
	case map[string]any:
		members, _ := current.(map[string]any)
		for name, value := range old {
			expectMembersKept(t, where+"."+name, value, members[name])
		}
	case []any:
		items, _ := current.([]any)
		if len(items) != len(old) {
			t.Errorf("%s had %d items, and now has %d", where, len(old), len(items))
			return
		}
		for i := range old {
			expectMembersKept(t, fmt.Sprintf("%s[%d]", where, i), old[i], items[i])
		}
	case string:
		text, _ := current.(string)
		saysMore := strings.HasSuffix(where, ".summary") && strings.HasPrefix(text, old)
		if text != old && !saysMore {
			t.Errorf("%s was %q, and is now %q", where, old, text)
		}
	default:
		if old != current {
			t.Errorf("%s was %v, and is now %v", where, old, current)
		}
	}
}
