//go:build unix

package explain_test

import (
	"baton/internal/cli/explain"
	"baton/internal/testenv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// failing runs a command line that must fail, and returns its folder and its output.
func failing(t *testing.T, command string, files map[string]string) (dir, output string) {
	t.Helper()
	testenv.Program(t, strings.Fields(command)[0])
	dir = t.TempDir()
	testenv.WriteFiles(t, dir, files)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(),
		"LC_ALL=C", "no_proxy=*", "NO_PROXY=*", "CI=", "GOFLAGS=", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_TERMINAL_PROMPT=0")
	out, err := cmd.CombinedOutput()
	if err == nil {
		t.Fatalf("it passed:\n%s", out)
	}
	return dir, string(out)
}

var (
	goFiles = map[string]string{
		"go.mod": "module demo\ngo 1.24",
		"a_test.go": `package demo
import "testing"
func TestFine(t *testing.T) { t.Log("connection reset by peer") }
func TestSum(t *testing.T) {
	t.Run("small", func(t *testing.T) {})
	t.Run("large one", func(t *testing.T) { t.Log("adding"); t.Errorf("got %d", 3) })
}
func TestCrash(t *testing.T) { var m map[int]int; m[0] = 1 }`,
	}
	pythonFiles = map[string]string{"test_a.py": `import pytest
def test_fine(): print("OSError: No space left on device")
class TestModel:
    @pytest.mark.parametrize("size", ["1.5", "a - b"])
    def test_a_rather_long_name_that_leaves_no_room(self, size):
        assert size == "1.5", "the size is wrong"
@pytest.fixture
def broken(): raise KeyError("gone")
def test_needs(broken): pass`}
)

func TestRealRunsGiveTheRightTestOrLine(t *testing.T) {
	testenv.Slow(t)
	goTests := []string{
		"TestSum/large_one a_test.go:6: got 3",
		"TestCrash panic: assignment to entry in nil map [recovered, repanicked]",
	}
	pyTests := []string{
		"test_a.py::TestModel::test_a_rather_long_name_that_leaves_no_room[a - b] test_a.py:6: AssertionError: the size is wrong",
		"test_a.py::test_needs test_a.py:8: KeyError: 'gone'",
	}
	for command, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"go test":       {goFiles, goTests},
		"go test -v":    {goFiles, goTests},
		"go test -json": {goFiles, goTests},
		"go test -timeout 1s": {map[string]string{
			"go.mod":    "module demo",
			"a_test.go": "package demo\nimport (\"testing\"; \"time\")\nfunc TestHang(t *testing.T) { time.Sleep(time.Hour) }",
		}, []string{"TestHang panic: test timed out after 1s"}},
		"go test ./...": {map[string]string{
			"go.mod":    "module demo",
			"a_test.go": "package demo\nfunc f() { g() }",
		}, []string{" ./a_test.go:2:12: undefined: g"}},
		"pytest":                {pythonFiles, pyTests},
		"pytest -v --color=yes": {pythonFiles, pyTests},
		"pytest -q": {
			map[string]string{"test_b.py": "import absent_module"},
			[]string{"test_b.py ModuleNotFoundError: No module named 'absent_module'"},
		},
		"gcc -Wall a.c": {
			map[string]string{"a.c": "int main() {\n  int unused;\n  return x;\n}\nint f() { return y; }"},
			[]string{
				" a.c:3:10: 'x' undeclared (first use in this function)",
				" a.c:5:18: 'y' undeclared (first use in this function)",
			},
		},
		"gcc -fdiagnostics-color a.c": {
			map[string]string{"a.c": "#include <absent.h>"},
			[]string{" a.c:1:10: absent.h: No such file or directory"},
		},
		"gcc a.c": {
			map[string]string{"a.c": "int g(); int main() { return g(); }"},
			[]string{" a.c: undefined reference to `g'"},
		},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			wantLabel := "code"
			if strings.Contains(command, "-timeout") {
				wantLabel = "timeout (likely)"
			}
			_, output := failing(t, command, c.files)
			for _, log := range []string{output, output + exit1} {
				f := explainText(t, log).Findings[0]
				var got []string
				for _, p := range append(f.Tests, f.Errors...) {
					got = append(got, p.Name+" "+p.Detail())
				}
				diff := cmp.Diff(c.want, got)
				if diff != "" || f.Label() != wantLabel || len(f.Evidence) == 0 || f.LogLine == 0 {
					t.Errorf("%s at line %d:\n%s\n%s", f.Label(), f.LogLine, diff, output)
				}
			}
		})
	}
}

func TestARealJUnitReport(t *testing.T) {
	testenv.Slow(t)
	dir, _ := failing(t, "pytest --junitxml=report.xml", pythonFiles)
	e, err := new(explain.Reader).File(filepath.Join(dir, "report.xml"))
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, e, "1× code: 2 tests failed, first test_a.TestModel.")
	const want = "test_a.TestModel.test_a_rather_long_name_that_leaves_no_room[a - b] " +
		"test_a.py:6: AssertionError: the size is wrong"
	if test := e.Findings[0].Tests[0]; test.Name+" "+test.Detail() != want {
		t.Errorf("%+v", test)
	}
}

func TestAJUnitReportPastItsLimitIsRefused(t *testing.T) {
	testenv.Slow(t)
	_, err := new(explain.Reader).Stream("report.xml", strings.NewReader("<testsuite><system-out>"+strings.Repeat("x", 65<<20)))
	if err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Error(err)
	}
}

func TestRealToolsAgainstRealFaults(t *testing.T) {
	testenv.Slow(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var status int
		if _, err := fmt.Sscanf(r.URL.Path, "/%d", &status); err == nil {
			w.WriteHeader(status)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.Close()
		}
	}))
	t.Cleanup(server.Close)
	const (
		pip = "pip3 --isolated --disable-pip-version-check download --retries 1 --index-url URL%s demo"
		npm = "npm view --fetch-retries=0 --no-update-notifier --cache=. --registry=URL%s demo"
	)
	for command, want := range map[string]string{
		"git clone URL/429/a":    "rate-limit",
		"git clone URL/503/a":    "server-error",
		"git clone URL/403/a":    "permission",
		"git clone URL/401/a":    "permission",
		"git clone URL/cut/a":    "reset",
		fmt.Sprintf(pip, "/cut"): "reset",
		fmt.Sprintf(npm, "/cut"): "reset",
		fmt.Sprintf(npm, "/429"): "rate-limit",
		fmt.Sprintf(npm, "/503"): "server-error",
		"python3 -c 'import urllib.request as u; u.urlopen(\"URL/cut\")'":   "reset",
		"python3 -c 'bytearray(1 << 60)'":                                   "memory",
		"node --max-old-space-size=16 -e 'for (const a = [];;) a.push({})'": "memory",
		"gcc -S -xc -o /dev/full /dev/null":                                 "disk",
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			if _, err := os.Stat("/dev/full"); err != nil && want == "disk" {
				testenv.Absent(t, "needs /dev/full")
			}
			_, output := failing(t, strings.ReplaceAll(command, "URL", server.URL), nil)
			if f := explainText(t, output+exit1).Findings[0]; f.Signature != want {
				t.Errorf("got %q, want %q:\n%s", f.Signature, want, output)
			}
		})
	}
}
