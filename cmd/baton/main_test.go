//go:build unix

package main

import (
	"baton/internal/testenv"
	"baton/internal/workflow/expr"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this test binary on PATH as baton, so that the race detector covers it.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"baton": main}) }

// isolated keeps the user's own git configuration, and the network, out of a test.
var isolated = []string{
	"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "BATON_OFFLINE=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1",
	"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@localhost", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@localhost",
}

func TestScripts(t *testing.T) {
	testenv.Program(t, "git")
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, isolated...), "BATON_HOME="+t.TempDir(), "ROOT="+testenv.Root())
			env.Values["t"] = env.T()
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": status,
			"json":   jsonValue,
			"gone":   gone,
			"needs":  needs,
		},
	})
}

// status N PROGRAM ARGS... runs a program that must exit with code N.
func status(ts *testscript.TestScript, _ bool, args []string) {
	if got := exitCode(ts.Exec(args[1], args[2:]...)); strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit code %d, want %s", got, args[0])
	}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

// json FILE EXPR WANT evaluates an expression over the members of a JSON object.
func jsonValue(ts *testscript.TestScript, _ bool, args []string) {
	got, err := evalJSON(ts.ReadFile(args[0]), args[1])
	ts.Check(err)
	if got != args[2] {
		ts.Fatalf("%s is %q, want %q", args[1], got, args[2])
	}
}

func evalJSON(document, source string) (string, error) {
	v, err := expr.ParseJSON(document)
	if err != nil {
		return "", err
	}
	parsed, err := expr.Parse(source, expr.Vocabulary{Contexts: v.Object().Keys()})
	if err != nil {
		return "", err
	}
	v, err = parsed.Eval(expr.Contexts{Object: v.Object()}, expr.DefaultMemory)
	return v.String(), err
}

// gone FILE... checks that the process whose id is in each file has ended.
func gone(ts *testscript.TestScript, _ bool, files []string) {
	for _, file := range files {
		if alive(ts.ReadFile(file)) {
			ts.Fatalf("the process in %s is still there", file)
		}
	}
}

func alive(pidText string) bool {
	pid, err := strconv.Atoi(strings.TrimSpace(pidText))
	state, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	return err != nil || syscall.Kill(pid, 0) == nil && !bytes.Contains(state, []byte("State:\tZ"))
}

// needs PROGRAM... skips the script when one is missing.
func needs(ts *testscript.TestScript, _ bool, programs []string) {
	tb, _ := ts.Value("t").(testing.TB)
	for _, program := range programs {
		testenv.Program(tb, program)
	}
}

// baton returns a command with a home of its own.
func baton(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "baton", args...)
	cmd.Dir = dir
	cmd.Env = append(append(os.Environ(), isolated...), "BATON_HOME="+t.TempDir())
	return cmd
}

// outputOf runs a command and returns what it printed, with its exit code.
func outputOf(cmd *exec.Cmd) (stdout, stderr string, code int) {
	var out, diagnostics strings.Builder
	cmd.Stdout = &out
	cmd.Stderr = &diagnostics
	code = exitCode(cmd.Run())
	return out.String(), diagnostics.String(), code
}

// repository makes a folder with one workflow.
func repository(t *testing.T, workflow string) string {
	t.Helper()
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{".github/workflows/ci.yml": workflow})
	return dir
}
