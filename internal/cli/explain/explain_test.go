package explain_test

import (
	"archive/zip"
	"baton/internal/cli/explain"
	"baton/internal/engine/report"
	"baton/internal/testenv"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func explainText(t testing.TB, text string) report.Explanation {
	t.Helper()
	e, err := new(explain.Reader).Stream("log", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// outline has a line for each finding, and one for each notice.
func outline(e report.Explanation) []string {
	var lines []string
	for _, f := range e.Findings {
		lines = append(lines, fmt.Sprintf("%d× %s: %s", len(f.Jobs), f.Label(), f.Summary))
	}
	for _, n := range e.Notices {
		lines = append(lines, fmt.Sprintf("%d× notice: %.48s", len(n.Jobs), n.Summary))
	}
	return lines
}

func expect(t *testing.T, e report.Explanation, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, outline(e)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// expectStarts is expect for summaries that go on to quote other people's text.
func expectStarts(t *testing.T, e report.Explanation, want ...string) {
	t.Helper()
	if got := outline(e); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("(-want +got):\n%s", cmp.Diff(want, got))
	}
}

func shared(t *testing.T, elem ...string) string {
	t.Helper()
	text, err := os.ReadFile(testenv.Shared(t, elem...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheReferencePagesInEveryForm(t *testing.T) {
	renamed := strings.NewReplacer(
		"run-pytest-cuda", "gpu suite", "run-pytest-cpu", "unit", "Pytest C", "Go C", "windows-x86", "big", "linux-x86", "rack",
		"TPU test", "e2e", "jaxlib", "lib", "Staging Release", "ship-it", "cpu)", "plain)", "Complete job", "Finish",
		"oneflow", "zeta", "Oneflow", "Zeta")
	forms := map[string]func(string) string{
		"as copied":    func(page string) string { return page },
		"other names":  renamed.Replace,
		"CRLF and BOM": func(page string) string { return "\ufeff" + strings.ReplaceAll(page, "\n", "\r\n") },
		"blank lines":  func(page string) string { return "\n" + strings.ReplaceAll(page, "\n", " \n\n") },
		"no bars":      func(page string) string { return regexp.MustCompile(`(?m)^\|\n`).ReplaceAllString(page, "") },
		"from the counts on": func(page string) string {
			_, rest, _ := strings.Cut(page, "Annotations\n")
			return rest
		},
		"with a footer": func(page string) string { return page + "\nArtifacts\nProduced during runtime\nFooter\n" },
		"UTF-16": func(page string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(page)
			return encoded
		},
	}
	for run, want := range map[string][]string{
		"jax-wheels": {
			"5× code (likely): A step failed with exit code 2", "1× out-of-memory: The runner ran out of memory: Out of memory",
			"1× out-of-memory (likely): The runner stopped answering, as that of another leg did when it ran out of memory",
			"3× notice: An earlier step failed with exit code 1, and the",
		},
		"jax-tpu": {
			"2× code (likely): A step failed with exit code 2",
			"3× code (likely): A step failed with exit code 1",
			"3× cancelled: Cancelled by @maintainer",
		},
		"maxtext": {
			"1× code (likely): Step 'Run Tests' failed with exit code 1",
			"1× notice: A connection was refused (ECONNREFUSED) in step ",
			"1× notice: Node 20 and older are deprecated, and GitHub run",
		},
		"oneflow": {"1× network: The runner could not download an action", "3× notice: Passed after an inner retry"},
	} {
		for form, change := range forms {
			t.Run(run+" "+form, func(t *testing.T) {
				e := explainText(t, change(shared(t, "reference-runs", run, "run-page.txt")))
				expectStarts(t, e, want...)
				if all, _ := json.Marshal(e); bytes.Contains(all, []byte("INPUT_")) {
					t.Error("it shows an environment")
				}
				first := e.Findings[0]
				if run == "jax-tpu" && !strings.HasSuffix(first.Legs, "lib=nightly+oldest_supported_libtpu") {
					t.Errorf("the legs are wrong in %+v", first)
				}
				if run == "oneflow" && !regexp.MustCompile(`\((cpu|plain)\)$`).MatchString(first.Jobs[0]) {
					t.Errorf("the job is wrong in %+v", first)
				}
			})
		}
	}
}

func TestEachSampleMessageAloneGivesItsCause(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(shared(t, "failure-messages.tsv")), "\n")[1:]
	for _, row := range rows {
		fields := strings.Split(row, "\t")
		if e := explainText(t, fields[0]); len(e.Findings) != 1 || string(e.Findings[0].Cause) != fields[1] {
			t.Errorf("%s: %v", row, outline(e))
		}
	}
	if len(rows) < 20 {
		t.Errorf("only %d rows", len(rows))
	}
}

func TestTextWithNothingInItSaysSo(t *testing.T) {
	for _, text := range []string{
		"",
		"\n\n",
		"\x00\x01\xff",
		"Annotations\nnone\nat all",
		`{"findings": 3}`,
		"The quick brown fox fails to jump, in error.",
		"test_out_of_memory.py::test_no_space PASSED\nok  example.com/errors 0.1s\n0 errors, 0 failed\ntimeout-minutes: 5",
		"WARNING: Retrying after connection broken by 'Connection reset by peer'\nSuccessfully installed numpy-2.0",
		"curl: (6) Could not resolve host: example.com\nDone, from the mirror", "Reason: Evicted\n5 passed in 1.0s",
	} {
		if e := explainText(t, text); e.Recognised || len(e.Findings) > 0 {
			t.Errorf("%q: %v", text, outline(e))
		}
	}
}

const exit1 = "\n##[error]Process completed with exit code 1.\n"

func TestWhatAJobPrintsIsNoVerdictOfTheCISystem(t *testing.T) {
	expect(t, explainText(t, "Reason: OOMKilled\n--- FAIL: TestX (0.1s)"), "1× code: TestX failed")
	expect(t, explainText(t, "Reason: OOMKilled"), "1× out-of-memory (likely): The pod was killed for memory: Reason: OOMKilled")
	expect(t, explainText(t, "##[error]Reason: OOMKilled"), "1× out-of-memory: The pod was killed for memory: Reason: OOMKilled")
}

func TestAnActionFailsWithoutAnExitCode(t *testing.T) {
	log := slices.Concat(
		step("actions/checkout@v5", "##[error]Resource not accessible by integration"),
		step("cat out.log", "cat: out.log: No such file", strings.TrimSpace(exit1)),
	)
	expect(t, explainText(t, stamped(log...)), "1× config (likely): Step 'Run actions/checkout@v5': "+
		"A permission or a credential is missing: Resource not accessible by integration")
}

func TestLegsThatFailDifferentlyInOneStepAreNotMerged(t *testing.T) {
	legs := func(outputs ...string) report.Explanation {
		var log strings.Builder
		for i, output := range outputs {
			fmt.Fprintf(&log, "t (%d)\tTest\t%st (%[1]d)\tTest\t%[3]s", i, stamped(output), stamped(strings.TrimSpace(exit1)))
		}
		return explainText(t, log.String())
	}
	const failed = "× code: Step 'Test' failed with exit code 1: "
	mixed := legs("a.c:1:2: error: no", "FAILED a.py::x", "ValueError: 3 rows", "FAILED a.py::y", "ValueError: 17 rows",
		"a.c:1:2: error: not so", "FAILED a.py::x")
	expect(t, mixed,
		"2"+failed+"a.c:1:2: no", "2"+failed+"a.py::x failed", "2"+failed+"ValueError: 3 rows", "1"+failed+"a.py::y failed")
	shards := legs("FAILED a.py::w", "FAILED a.py::x", "KeyError: 1", "FAILED a.py::y", "FAILED a.py::z")
	expect(t, shards, "4"+failed+"4 tests failed, first a.py::w", "1"+failed+"KeyError: 1")
}

func TestTheEndOfAVeryNoisyStepIsStillRead(t *testing.T) {
	log := strings.Repeat("no FAILURE yet\n", 250_000) + "FAILED a.py::test_a" + exit1
	expect(t, explainText(t, log), "1× code: A step failed with exit code 1: a.py::test_a failed")
}

func TestTestRunnersAndCompilersThatAreNotAtHand(t *testing.T) {
	for _, c := range []struct{ log, want string }{
		{
			log: "test net::dial ... FAILED\n\n---- net::dial stdout ----\n" +
				"thread 'net::dial' (77) panicked at src/net.rs:12:5:\nassertion `left == right` failed\n  left: 1\n" +
				"test result: FAILED. 3 passed; 1 failed",
			want: "net::dial src/net.rs:12: assertion `left == right` failed",
		},
		{
			log:  "error[E0425]: cannot find value `x` in this scope\n --> src/main.rs:2:5\n  |\nerror: could not compile `demo`",
			want: " src/main.rs:2:5: [E0425]: cannot find value `x` in this scope",
		},
		{
			log: "FAIL: //jax/tests:api_test (see /x/test.log)\n//jax/tests:api_test      FAILED in 3.2s\n" +
				"//jax/tests:ok_test       PASSED in 1s\nExecuted 2 out of 2 tests: 1 test passes and 1 fails locally.",
			want: "//jax/tests:api_test ",
		},
		{
			log: "ERROR: /w/BUILD:3:10: Compiling a.cc failed: (Exit 1)\nIn file included from a.cc:1:\n" +
				"./a.h:4:3: error: unknown type name 'foo'\n//:a_test FAILED TO BUILD",
			want: " ./a.h:4:3: unknown type name 'foo'",
		},
		{
			log:  "\x1b[1ma.cpp:7:10: \x1b[0m\x1b[0;1;31mfatal error: \x1b[0m'b.h' file not found\n1 error generated.",
			want: " a.cpp:7:10: 'b.h' file not found",
		},
		{
			log: "--- FAIL: TestA (0.00s)\n    a_test.go:9: \n        \tError Trace:\t/w/a_test.go:9\n" +
				"        \tError:      \tShould be true",
			want: "TestA a_test.go:9: Should be true",
		},
		{
			log:  "C:\\w\\a.cpp(12): error C2065: 'x': undeclared identifier",
			want: " C:\\w\\a.cpp(12): 'x': undeclared identifier",
		},
		{
			log:  "[  FAILED  ] Matrix.Inverts (3 ms)\n[  FAILED  ] 1 test, listed below:\n[  FAILED  ] Matrix.Inverts",
			want: "Matrix.Inverts ",
		},
		{
			log:  "[gw3] [ 40%] FAILED tests/a.py::T::test_x[a - b] \nFAILED tests/a.py::T::test_x[a - b] - KeyError: 3",
			want: "tests/a.py::T::test_x[a - b] KeyError: 3",
		},
	} {
		f := explainText(t, c.log).Findings[0]
		if all := slices.Concat(f.Tests, f.Errors); len(all) != 1 || all[0].Name+" "+all[0].Detail() != c.want {
			t.Errorf("got %+v, want %s", all, c.want)
		}
	}
}

// stamped gives lines GitHub's times.
func stamped(lines ...string) string {
	return "\ufeff2026-01-02T03:04:05.1234567Z " + strings.Join(lines, "\r\n2026-01-02T03:04:05.1234567Z ") + "\r\n"
}

func step(script string, output ...string) []string {
	return append(
		[]string{
			"##[group]Run " + script,
			"\x1b[36;1m" + script + "\x1b[0m",
			"env:",
			"  DB_URL: unmasked-in-env",
			"##[endgroup]",
		},
		output...,
	)
}

func TestAnArchiveInEachOfItsLayouts(t *testing.T) {
	const end = "Cleaning up orphan processes"
	test := step(
		"pytest || echo 'No space left on device'",
		"FAILED a.py::test_a - assert 0",
		"##[error]Process completed with exit code 1.",
	)
	upload := step("actions/upload-artifact@v4", "##[error]No files were found with the provided path: dist")
	red := stamped(append(append(test, upload...), end)...)
	green := stamped(append(step("pytest", "E   OSError: No space left on device", "3 passed in 1s"), end)...)
	lost := stamped(
		step(
			"make",
			"c++: fatal error: Killed signal terminated program cc1plus",
			"##[error]The runner has received a shutdown signal.",
			"##[error]The operation was canceled.",
		)...,
	)
	for layout, files := range map[string]map[string]string{
		"jobs": {
			"0_t (a, 1).txt":      red,
			"1_t (a, 2).txt":      red,
			"2_t (b, 1).txt":      green,
			"3_build.txt":         lost,
			"t (a, 1)/system.txt": "x",
		},
		"packed": {
			"logs/0_t (a, 1).txt":     red,
			"logs/1_t (a, 2).txt":     red,
			"logs/2_t (b, 1).txt":     green,
			"logs/3_build.txt":        lost,
			"__MACOSX/logs/._0_t.txt": "x",
		},
		"steps": {
			"0_t (a, 1).txt":         red,
			"t (a, 1)/2_Test.txt":    stamped(test...),
			"t (a, 1)/10_Upload.txt": stamped(upload...),
			"t (a, 2)/2_Test.txt":    stamped(test...),
			"t (b, 1)/2_Test.txt":    green,
			"3_build.txt":            lost,
		},
	} {
		var packed bytes.Buffer
		archive := zip.NewWriter(&packed)
		for name, content := range files {
			file, _ := archive.Create(name)
			_, _ = file.Write([]byte(content))
		}
		_ = archive.Close()
		e := explainText(t, packed.String())
		name := "Run pytest || echo 'No space left on device'"
		if layout == "steps" {
			name = "Test"
		}
		expect(t, e, "2× code: Step '"+name+"' failed with exit code 1: a.py::test_a failed: assert 0",
			"1× out-of-memory (likely): Step 'Run make': A process ran out of memory: "+
				"c++: fatal error: Killed signal terminated program cc1plus")
		if e.Findings[0].Legs != "both legs with a" {
			t.Errorf("%s: %q", layout, e.Findings[0].Legs)
		}

		firstHalf := packed.Bytes()[:packed.Len()/2]
		_, err := new(explain.Reader).Stream("cut", bytes.NewReader(firstHalf))
		if err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Error(err)
		}
	}
}

func TestWhatGhPrintsHasJobsAndSteps(t *testing.T) {
	var log strings.Builder
	for _, row := range [][3]string{
		{"lint", "Vet", "./a.go:3:2: undefined: x"},
		{"lint", "Vet", "##[error]Process completed with exit code 1."},
		{"train", "Fit", "epoch 3"},
		{"train", "Fit", "##[error]Process completed with exit code 137."},
		{"slow", "Fit", "##[error]The operation was canceled."},
	} {
		fmt.Fprintf(&log, "%s\t%s\t%s", row[0], row[1], stamped(row[2]))
	}
	expect(t, explainText(t, log.String()), "1× code: Step 'Vet' failed with exit code 1: ./a.go:3:2: undefined: x",
		"1× out-of-memory (likely): Step 'Fit': The process was killed, as the kernel does when memory runs out",
		"1× cancelled (likely): Cancelled")
}

func TestNoSecretAndNoEnvironmentIsRepeated(t *testing.T) {
	const secret = "Zq9xLeakedValue77"
	for _, line := range []string{
		"HF_TOKEN=%s",
		"export db=%s",
		"declare -x ANYTHING=\"%s\"",
		"  SOME_URL: %s",
		"+ env A_B=1 CDE=%s FGH=3 ./x",
		`{"PATH": "/bin", "HOME": "/%s", "USER": "x"}`,
		"environ({'PATH': '/bin', 'WHO': '%s', 'LANG': 'C'})",
		"git clone https://bot:%s@example.com/a",
		"GET https://example.com/a?sig=%s failed",
		"Authorization: Bearer %s",
		"curl -u bot:%s x",
		"docker login -u a -p %s",
		"twine --password %s",
		`{"api_key": "%s"}`,
		"password: %s",
		"client_secret='%s'",
		"using ghp_%s0123456789",
		"ERROR at hf_%s",
		"-----BEGIN RSA PRIVATE KEY-----\n" + strings.Repeat("A", 47) + "%s",
		"::add-mask::%s\nsaw %[1]s here",
		"ValueError: bad token=%s",
		"FAILED a.py::test[ghp_%s012] - token=%[1]s",
		"##[warning]retried with token=%s", "##[group]Run deploy --token %s\n##[endgroup]\nno", "gh\x1b[1mp_%s0123",
		"##[error]DATABASE_DSN=%s",
		"##[warning]DATABASE_DSN=%s",
		"::add-mask::%s\n##[error]Unable to resolve action %[1]s/x",
		"got {'SECRET_KEY_BASE': '%s'}",
		"with GITHUB_TOKEN_2=%s",
		"#5 0.2 MY_SIGNING=%s",
		"  INPUT_FOO: hello %s",
		"POST https://hooks.slack.com/services/T0/B0/%s",
		"mysql -u a -p%s",
		"password:%s",
		"<password>%s</password>",
		"error: the environment is:\n  SOME_URL: %s",
		"error: this key is wrong:\n" + strings.Repeat("A", 64) + "\n%s=",
		"1) adds\n  export db=%s\n  Error: no",
		"FAIL: test_a (a.T)\n  INPUT_FOO: not found %s",
		"[rank0]: export db=%s",
		"#5 0.2   SOME_URL: invalid %s",
		"::add-mask::%s\nerror: no\n  cause: %[1]s is bad",
		"___ test_a ___\nE   ValueError: the key is wrong:\nE   " + strings.Repeat("A", 47) + "%s\nFAILED a.py::test_a",
		"___ test_a ___\nE   ValueError: the setting is wrong:\nE   DB_CONN: %s\nFAILED a.py::test_a",
		"[ERROR] cannot read this key\n[ERROR] -----BEGIN RSA PRIVATE KEY-----\n[ERROR] " + strings.Repeat("A", 47) +
			"%s\n[ERROR] %[1]s=",
		"Cookie: a=b; c=%s", strings.Repeat("A", 64) + "\n%s=\n-----END PRIVATE KEY-----",
	} {
		e := explainText(t, fmt.Sprintf(line, secret)+exit1)
		if all, _ := json.Marshal(e); len(e.Findings) != 1 || strings.Contains(string(all)+e.Markdown(), secret) {
			t.Errorf("%s: %s", line, all)
		}
	}
	for _, line := range []string{
		"a.py:3: expected token ')'", "tokenizer: gpt2", "KeyError: 'api_key'", "loss=0.3 lr=1e-4 step=7",
		"https://example.com/a", "E   assert CUDA == 12",
	} {
		if got := explainText(t, line+exit1).Findings[0].Evidence; got[0] != line {
			t.Errorf("%q became %q", line, got)
		}
	}
}

func TestMarkdownKeepsAJobsTextAsText(t *testing.T) {
	page := "Triggered via push\nAnnotations\n1 error\n`a` <b>\n@all see #1 [x](https://example.com) <img src=x> ```\n"
	want := "## 1 finding\n\n" +
		"### code (likely): \\@&#8288;all see \\#&#8288;1 \\[x\\](https\\:&#8288;//example.com) \\<img src=x\\> \\`\\`\\`\n\n" +
		"- **Jobs:** `` `a` <b> ``\n\n````text\n@all see #1 [x](https://example.com) <img src=x> ```\n````\n"
	if diff := cmp.Diff(want, explainText(t, page).Markdown()); diff != "" {
		t.Error(diff)
	}
}

func TestAPageWithMessagesOfSeveralLines(t *testing.T) {
	expect(t, explainText(t, `Triggered via push
Status Failure
Annotations
4 errors and 1 warning
test (3.11): tests/a.py#L7
test_a
AssertionError: assert 1 == 2
 +  where 1 = f()
Show more
test (3.11)
Process completed with exit code 1.
test (3.12)
The job was canceled because "_3_11" failed.
test (3.12)
The operation was canceled.
docs
The cache is nearly full.`),
		"1× code: A step failed with exit code 1: AssertionError: assert 1 == 2",
		"1× cancelled: Cancelled by fail-fast, because another leg failed",
		"1× notice: Warning: The cache is nearly full.")
}

func FuzzStream(f *testing.F) {
	f.Add("Annotations\n2 errors\n|\na (1\nOut of memory.\n|\n|\nb\n")
	f.Add(
		stamped(
			step(
				"x",
				"thread 'a' panicked at a.rs:1:1:",
				"",
				"___ a ___",
				"E   x",
				"--- FAIL: T",
				"    a_test.go:1: x",
				"##[error]x",
			)...,
		),
	)
	f.Add(`<testsuite><testcase name="a"><failure/></testcase>`)
	f.Add("a\tb\t2026-01-02T03:04:05Z ##[error]Process completed with exit code 2.")
	f.Fuzz(func(t *testing.T, text string) {
		e, _ := new(explain.Reader).Stream("log", strings.NewReader(text))
		for _, finding := range e.Findings {
			if finding.Cause == "" || len(finding.Jobs) == 0 || finding.Evidence == nil {
				t.Errorf("%+v", finding)
			}
		}
	})
}
