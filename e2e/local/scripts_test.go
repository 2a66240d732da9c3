//go:build unix

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestScripts(t *testing.T) {
	testenv.Program(t, "git")
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, testenv.Isolated()...)
			env.Vars = append(env.Vars, "BATON_HOME="+t.TempDir(), "ROOT="+testenv.Root())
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
	if got := testenv.ExitCode(ts.Exec(args[1], args[2:]...)); strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit code %d, want %s", got, args[0])
	}
}

// json FILE EXPR WANT evaluates an expression over the members of a JSON object.
func jsonValue(ts *testscript.TestScript, _ bool, args []string) {
	got, err := expect.EvalJSON(ts.ReadFile(args[0]), args[1])
	ts.Check(err)
	if got != args[2] {
		ts.Fatalf("%s is %q, want %q", args[1], got, args[2])
	}
}

// gone FILE... checks that the process whose id is in each file has ended.
func gone(ts *testscript.TestScript, _ bool, files []string) {
	for _, file := range files {
		if testenv.Alive(ts.ReadFile(file)) {
			ts.Fatalf("the process in %s is still there", file)
		}
	}
}

// needs PROGRAM... skips the script when one is missing.
func needs(ts *testscript.TestScript, _ bool, programs []string) {
	tb, _ := ts.Value("t").(testing.TB)
	for _, program := range programs {
		testenv.Program(tb, program)
	}
}
