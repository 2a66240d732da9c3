// Package testenv gives tests what lies outside the repository. A test skips
// when its prerequisite is absent, unless BATON_TEST_NO_SKIP is set, as in CI.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Absent skips the test, or fails it where skipping is forbidden.
func Absent(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("BATON_TEST_NO_SKIP") != "" {
		tb.Fatalf("may not skip: %s", reason)
	}
	tb.Skip(reason)
}

// firstDir is the package's own folder, which a test may leave.
var firstDir, _ = os.Getwd()

// Root returns the repository's top folder.
func Root() string {
	for dir := firstDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil || dir == filepath.Dir(dir) {
			return dir
		}
	}
}

// Shared returns a path in the third-party test data beside the repository.
func Shared(tb testing.TB, elem ...string) string {
	tb.Helper()
	path := filepath.Join(append([]string{Root(), "..", "shared"}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		Absent(tb, "needs the test data in "+path)
	}
	return path
}

// Program returns the path of a program that the test needs.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Absent(tb, "needs "+name+" on PATH")
	}
	return path
}

// BuildBaton builds the static binary that a release would hold, and returns its path. Env can name another platform.
func BuildBaton(tb testing.TB, env ...string) string {
	tb.Helper()
	dir := tb.TempDir()
	build := exec.CommandContext(tb.Context(), "go", "build", "-buildvcs=false", "-ldflags", "-s -w", "-o", dir, "./cmd/baton")
	build.Dir = Root()
	build.Env = slices.Concat(os.Environ(), env, []string{"CGO_ENABLED=0"})
	if out, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building Baton: %v\n%s", err, out)
	}
	built, _ := filepath.Glob(filepath.Join(dir, "baton*")) // For Windows its name ends in .exe.
	return built[0]
}

// Slow leaves a test out of `go test -short`. It is for one that takes seconds, or starts a server, an engine or a browser.
func Slow(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("too slow for -short")
	}
}
