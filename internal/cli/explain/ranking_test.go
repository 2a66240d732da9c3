package explain_test

import (
	"baton/internal/cli/explain"
	"baton/internal/engine/report"
	"baton/internal/testenv"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// story is what a failed step printed, and what its finding must say after "A step failed with exit code 1".
type story struct {
	name string
	log  string
	want string
}

// brief returns a finding's label and summary, without the words that every summary here starts with.
func brief(f report.Finding) string {
	summary := strings.TrimPrefix(f.Summary, "A step failed with exit code 1")
	return strings.TrimSuffix(f.Label()+": "+strings.TrimPrefix(summary, ": "), ": ")
}

func tell(t *testing.T, stories []story) {
	t.Helper()
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			if got := brief(explainText(t, s.log+exit1).Findings[0]); got != s.want {
				t.Errorf("\n got %s\nwant %s", got, s.want)
			}
		})
	}
}

const (
	traceback = "Traceback (most recent call last):\n  File \"train.py\", line 8, in <module>\n    main()\n"
	launcher  = "W0102 03:04:05.678000 7 torch/distributed/elastic/multiprocessing/api.py:900] " +
		"Sending process 9 closing signal SIGTERM\n" +
		"E0102 03:04:05.678000 7 torch/distributed/elastic/multiprocessing/api.py:874] " +
		"failed (exitcode: 1) local_rank: 1 (pid: 8) of binary: python3\n" +
		"Traceback (most recent call last):\n  File \"/usr/lib/python3/site-packages/torch/run.py\", line 8\n" +
		"torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n" +
		"=====\ntrain.py FAILED\n-----\nFailures:\n  <NO_OTHER_FAILURES>\n" +
		"Root Cause (first observed failure):\n[0]:\n  exitcode  : 1 (pid: 7)\n  error_file: <N/A>\n====="
	cleanUp = "\n+ cleanup\n+ sccache --show-stats\n" +
		"Compile requests      812\nCache read errors      0\nCompilation failures      3\n" +
		"+ docker rm -f job\nError response from daemon: No such container: job\n" +
		"Stopping the monitor\nkill: (81) - No such process"
)

var ownFaults = []story{
	{
		name: "a tool that nobody knows",
		log: "quux 2.1 reading 14 models\nmodel 'small' has no such layer: attn9\nwrote 13 reports\n" +
			"quux: script exited with code 1",
		want: "code (likely): model 'small' has no such layer: attn9",
	},
	{
		name: "a test runner that nobody knows",
		log:  "  ok - parses errors\n  1) sums large numbers:\n     Error: 3 is not 4\n\n1 failing",
		want: "code (likely): Error: 3 is not 4 (sums large numbers)",
	},
	{
		name: "a failed test",
		log: "a.py::test_a FAILED [ 50%]\n___ test_a ___\nE   assert 1 == 2\na.py:3: AssertionError\n" +
			"FAILED a.py::test_a - assert 1 == 2\n=== 1 failed in 0.1s ===",
		want: "code: a.py::test_a failed: assert 1 == 2",
	},
	{
		name: "a compiler's error",
		log:  "a.c:1:2: error: expected ';'\nmake: *** [Makefile:2: a] Error 1",
		want: "code: a.c:1:2: expected ';'",
	},
	{
		name: "a compiler under Python",
		log:  "a.c:1:2: error: expected ';'\n" + traceback + "RuntimeError: Error compiling objects for extension",
		want: "code: a.c:1:2: expected ';'",
	},
	{
		name: "an uncaught exception",
		log:  traceback + "KeyError: 'loss'",
		want: "code: train.py:8: KeyError: 'loss'",
	},
	{
		name: "an exception that proves nothing",
		log:  traceback + "RuntimeError: the shard is empty",
		want: "code (likely): train.py:8: RuntimeError: the shard is empty",
	},
	{
		name: "a second exception",
		log: traceback + "ValueError: 3 rows\n\nDuring handling of the above exception, another exception occurred:\n\n" +
			traceback + "RuntimeError: the worker has stopped",
		want: "code: train.py:8: ValueError: 3 rows",
	},
	{
		name: "a missing program",
		log:  "./step.sh: line 1: nvcc: command not found",
		want: "code (likely): ./step.sh: line 1: nvcc: command not found",
	},
	{
		name: "an assertion that quotes a fault",
		log:  traceback + "AssertionError: expected 'Connection refused' in the log",
		want: "code: train.py:8: AssertionError: expected 'Connection refused' in the log",
	},
	{
		name: "a test that quotes a fault",
		log:  "FAILED a.py::test_a - AssertionError: 'No space left on device' not raised",
		want: "code: a.py::test_a failed: AssertionError: 'No space left on device' not raised",
	},
}

var outsideFaults = []story{
	{
		name: "a download in a pipe",
		log:  "curl: (56) Connection reset by peer\n\ngzip: stdin: unexpected end of file\ntar: Child returned status 1",
		want: "network (likely): A connection broke: curl: (56) Connection reset by peer",
	},
	{
		name: "an index that was not fetched",
		log: "W: Failed to fetch http://deb.example.com/InRelease  Temporary failure resolving 'deb.example.com'\n" +
			"W: Some index files failed to download.\nReading package lists...\nE: Unable to locate package git",
		want: "network (likely): A host's name could not be looked up: W: " +
			"Failed to fetch http://deb.example.com/InRelease  Temporary failure resolving 'deb.example.com'",
	},
	{
		name: "a killed compiler, while others go on",
		log: "g++: fatal error: Killed signal terminated program cc1plus\n[ 45%] Built target util\n" +
			"[31/333] Building CXX object a.o",
		want: "out-of-memory (likely): A process ran out of memory: g++: fatal error: Killed signal terminated program cc1plus",
	},
	{
		name: "a crash with its stack",
		log:  "FATAL ERROR: JavaScript heap out of memory\n17: 00007FF6E0BAE75B v8::internal\nwrapper> took 3 s",
		want: "out-of-memory (likely): A process ran out of memory: FATAL ERROR: JavaScript heap out of memory",
	},
	{
		name: "a compiler on a full disk",
		log:  "a.c:9:1: fatal error: error writing to a.s: No space left on device\ncompilation terminated.",
		want: "disk-full (likely): The disk was full: a.c:9:1: fatal error: error writing to a.s: No space left on device",
	},
	{
		name: "a test that died of its device",
		log:  "FAILED a.py::test_a - RuntimeError: CUDA out of memory.\n=== 1 failed in 0.1s ===",
		want: "accelerator (likely): The accelerator ran out of memory: RuntimeError: CUDA out of memory.",
	},
	{
		name: "a device under a launcher",
		log: traceback + "RuntimeError: CUDA error: uncorrectable ECC error encountered\n" +
			"CUDA kernel errors might be asynchronously reported at some other API call\n" + launcher,
		want: "accelerator (likely): The GPU reported a hardware fault: RuntimeError: CUDA error: " +
			"uncorrectable ECC error encountered",
	},
}

func TestNoWrapperHidesWhatFailed(t *testing.T) {
	prefixes := []string{
		"", "2026-01-02T03:04:05.1234567Z ", "[rank3]: ", "#12 4.103 ", "[gw1] ", "(03:04:05) ", "Nov 07 16:05:57 ", "\x1b[31m",
		"(EngineCore_0 pid=812) ", "2026-01-02T03:04:05.1234567Z #7 61.2 [build] ", "web-1  | ", "@acme/ui:test: ",
	}
	endings := []string{"", "\nError: script exited with code 1", cleanUp}
	noise := "ERROR: pip's dependency resolver does not take all packages into account.\nSuccessfully installed a-1.0\n" +
		"seed is 7\nworld size is 8\n"
	for _, s := range slices.Concat(ownFaults, outsideFaults) {
		for _, prefix := range prefixes {
			for _, ending := range endings {
				log := prefix + strings.ReplaceAll(noise+s.log+ending, "\n", "\n"+prefix)
				if got := brief(explainText(t, log+exit1).Findings[0]); got != s.want {
					t.Errorf("%s, after %q and before %.20q:\n got %s\nwant %s", s.name, prefix, ending, got, s.want)
				}
			}
		}
	}
}

func TestWhatAStepSurvivedIsNotItsCause(t *testing.T) {
	tell(t, []story{
		{
			name: "a reset",
			log:  "curl: (56) Connection reset by peer\naccuracy 0.71 is below 0.85",
			want: "code (likely): accuracy 0.71 is below 0.85",
		},
		{
			name: "a retry",
			log:  "warning: connection reset by peer, retrying",
			want: "code (likely): warning: connection reset by peer, retrying",
		},
		{
			name: "a probe",
			log:  "conftest.c:9:10: fatal error: a.h: No such file\nchecking... no\nValueError: nan",
			want: "code: ValueError: nan",
		},
		{
			name: "a smaller batch",
			log:  "CUDA out of memory; halving the batch\n" + traceback + "ValueError: nan",
			want: "code: train.py:8: ValueError: nan",
		},
		{
			name: "a test that passed later",
			log:  "FAILED a.py::test_a - assert 0\n=== 1 failed in 0.1s ===\n=== 1 passed in 0.1s ===\nKeyError: 3",
			want: "code: KeyError: 3",
		},
		{
			name: "a test that passed again",
			log: "a.py::test_a FAILED [ 50%]\nRetrying single test...\na.py::test_a PASSED [ 50%]\n" +
				"FAILED b.py::test_b - assert 0",
			want: "code: b.py::test_b failed: assert 0",
		},
		{
			name: "an index that answered",
			log: "WARNING: Retrying after 'Connection reset by peer'\n" +
				"ERROR: Could not find a version (from versions: 1.0)\nERROR: No matching distribution found",
			want: "code (likely): ERROR: Could not find a version (from versions: 1.0)",
		},
		{
			name: "output of a test",
			log:  "OSError: No space left on device\nFAILED a.py::test_a - assert 1 == 2\n=== 1 failed in 0.1s ===",
			want: "code: a.py::test_a failed: assert 1 == 2",
		},
		{
			name: "a version stamp",
			log:  "fatal: not a git repository: .git\nCMake Error at CMakeLists.txt:9 (find_package):\n  Could NOT find Vulkan.",
			want: "code (likely): CMakeLists.txt:9: Could NOT find Vulkan.",
		},
	})
}

func TestWhatFollowsAFailureIsNotItsCause(t *testing.T) {
	wrapped := func(prefix, text string) string { return prefix + strings.ReplaceAll(text, "\n", "\n"+prefix) + "\n" }
	tell(t, []story{
		{
			name: "a report's error",
			log:  "FAILED a.py::test_a - assert 0\n=== 1 failed in 0.1s ===\nKeyError: 3",
			want: "code: a.py::test_a failed: assert 0",
		},
		{
			name: "a failed upload",
			log:  "FAILED a.py::test_a - assert 0\n=== 1 failed in 0.1s ===\ncurl: (7) Connection refused",
			want: "code: a.py::test_a failed: assert 0",
		},
		{
			name: "the other ranks",
			log: wrapped("[rank1]: ", traceback+"RuntimeError: the shapes 2x3 and 2x3 cannot be multiplied") +
				wrapped("[rank0]: ", traceback+"RuntimeError: Read error: Connection reset by peer") + launcher,
			want: "code (likely): train.py:8: RuntimeError: the shapes 2x3 and 2x3 cannot be multiplied",
		},
		{
			name: "the runner's word on Docker",
			log: "Error response from daemon: path /w is mounted on / but it is not a shared mount\n" +
				"Error: failed to start containers: 3f2a\n##[error]Docker start fail with exit code 1",
			want: "executor (likely): The container engine failed: Error response from daemon: " +
				"path /w is mounted on / but it is not a shared mount",
		},
		{
			name: "a hook's advice",
			log:  "the docs are out of date\n##[error][hook] Step script exited with code 1. This is not a fault of the machine.",
			want: "code (likely): the docs are out of date",
		},
		{
			name: "a compiler cache's log",
			log: traceback + "RuntimeError: the shard is empty\n+ cache_epilogue\n=== log ===\n" +
				"probe.c:1:2: error: unknown type name 'x'\n+ true",
			want: "code (likely): train.py:8: RuntimeError: the shard is empty",
		},
		{
			name: "a script's tidying",
			log:  "ERROR: the loss is not finite\nCleaning up the cluster\nError: cannot reach the cluster: Connection refused",
			want: "code (likely): ERROR: the loss is not finite",
		},
		{
			name: "a wrapper of pytest",
			log: "FAILED [0.1s] a.py::T::test_a - assert 0\nGot exit code 1\nFAILED CONSISTENTLY: test/a.py::T::test_a\n" +
				traceback + "RuntimeError: a 1/1 failed!",
			want: "code: a.py::T::test_a failed: assert 0",
		},
		{
			name: "a problem matcher's mark",
			log: "Traceback (most recent call last):\n  File \"a.py\", line 3, in f\n" +
				"##[error]    raise ValueError('no rows')\nValueError: no rows",
			want: "code: a.py:3: ValueError: no rows",
		},
		{
			name: "a wrapper's annotation",
			log:  "a.c:1:2: error: expected ';'\n##[error]The build failed with exit code 2",
			want: "code: a.c:1:2: expected ';'",
		},
	})
}

func TestOneTestsFaultSaysNothingOfTheOthers(t *testing.T) {
	tell(t, []story{
		{
			name: "another setting",
			log:  "a.py::test_a FAILED [ 50%]\n=== 1 failed in 0.1s ===\na.py::test_a PASSED [ 50%]\n=== 1 passed in 0.1s ===",
			want: "code: a.py::test_a failed",
		},
		{
			name: "an error that it wanted",
			log:  "--- FAIL: TestWrite (0.00s)\n    a_test.go:9: Write() error = <nil>, want \"no space left on device\"",
			want: "code: TestWrite failed: Write() error = <nil>, want \"no space left on device\"",
		},
		{
			name: "one of two",
			log:  "FAILED a.py::test_b - assert 0\nFAILED a.py::test_a - RuntimeError: CUDA out of memory.",
			want: "code: 2 tests failed, first a.py::test_b: assert 0",
		},
		{
			name: "its own server",
			log:  "FAILED a.py::test_a - ConnectionRefusedError: [Errno 111] Connection refused",
			want: "code (likely): a.py::test_a failed: ConnectionRefusedError: [Errno 111] Connection refused",
		},
		{
			name: "the CI system's words",
			log: "##[error]E   assert 'lost communication with the server' in log\n" +
				"FAILED a.py::test_a - assert 'lost communication with the server' in log",
			want: "code: a.py::test_a failed: assert 'lost communication with the server' in log",
		},
	})
}

// chatter is several times more output than is kept whole.
func chatter() string {
	var text strings.Builder
	for i := range 60_000 {
		fmt.Fprintf(&text, "step %d: the loss is 0.%d, and all the workers are well within their limits\n", i, i)
	}
	return text.String()
}

func TestAnErrorThatTheStepMarkedIsQuotedHoweverMuchFollows(t *testing.T) {
	for _, after := range []string{
		"",
		chatter(),
		chatter() + "ERROR: cannot open the cache: Connection refused",
		"FAILED a.py::test_a - assert 0",
	} {
		f := explainText(t, "reading the schema\n##[error]the column 'age' has drifted\n"+after+exit1).Findings[0]
		const marked = "the column 'age' has drifted"
		if !strings.Contains(f.Summary, "code 1: "+marked) || f.LogLine != 2 || f.Evidence[0] != marked || f.Cause != "code" {
			t.Errorf("before %.30q: %+v", after, f)
		}
	}
}

func TestAMarkedErrorMayLookLikeAVariableOrAKey(t *testing.T) {
	tell(t, []story{
		{
			name: "a variable",
			log:  "##[error]MODEL_PATH=/models/x does not exist",
			want: "code (likely): MODEL_PATH=*** does not exist",
		},
		{
			name: "a long word",
			log:  "error: optional cache not found\n##[error]ChecksumMismatchDetected",
			want: "code (likely): ChecksumMismatchDetected",
		},
	})
}

func TestNoLineThatIsCutShortBreaksTheReading(t *testing.T) {
	testenv.Slow(t)
	lines := []string{
		"=== RUN   TestA",
		"=== CONT  TestA",
		"[ RUN      ] A.B",
		"thread 'a' panicked at 'b', a.rs:1:2",
		"##[error]a",
		"npm ERR! a",
		"\t1 - a (Failed)",
		"  ● a",
		"not ok 1 - a",
		"\x1b[31ma",
		"(a pid=1) [b]: 1: E   c",
		"@@ -1 +1 @@",
		"Usage: a",
		"CMake Error at a:1 (b):",
		"    a_test.go:1: b",
		`{"Time":"1","Action":"a"}`,
	}
	for _, s := range slices.Concat(ownFaults, outsideFaults) {
		lines = append(lines, strings.Split(s.log, "\n")...)
	}
	for _, line := range lines {
		for end := range min(len(line), 40) + 1 {
			if e := explainText(t, "--- FAIL: TestA\n"+line[:end]+"\n"+line[end:]+exit1); len(e.Findings) != 1 {
				t.Errorf("%q, cut at %d, gives %d findings", line, end, len(e.Findings))
			}
		}
	}
}

func TestAnErrorIsFoundFarFromTheEnd(t *testing.T) {
	f := explainText(t, chatter()+"a.c:1:2: error: expected ';'\n"+chatter()+"make: *** [all] Error 2"+exit1).Findings[0]
	if brief(f) != "code: a.c:1:2: expected ';'" || f.LogLine != 60_001 {
		t.Errorf("%s, at line %d", f.Summary, f.LogLine)
	}
}

// compared explains a step's output beside that of its last pass.
func compared(t *testing.T, passed, failed string) string {
	t.Helper()
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{"passed.log": passed})
	passes, err := explain.ReadPasses(filepath.Join(dir, "passed.log"))
	if err != nil {
		t.Fatal(err)
	}
	e, err := explain.Reader{Passes: passes}.Stream("log", strings.NewReader(failed+exit1))
	if err != nil {
		t.Fatal(err)
	}
	return brief(e.Findings[0])
}

func TestWhatTheLastPassPrintedTooIsNoise(t *testing.T) {
	const usual = "FAILED old.py::test_known - assert 0\nthe cache has %d entries\n" +
		"RuntimeError: cannot reach the metrics host 10.0.0.%[1]d after 3.%[1]d s\n"
	for _, news := range []string{"the shard list is stale", "shards on disk 7, shards in the index 9"} {
		failed := news + "\n" + fmt.Sprintf(usual, 7)
		if got := compared(t, fmt.Sprintf(usual, 12), failed); got != "code (likely): "+news {
			t.Errorf("with the pass: %s", got)
		}
		if got := brief(explainText(t, failed+exit1).Findings[0]); !strings.Contains(got, "test_known") {
			t.Errorf("without the pass: %s", got)
		}
	}
}

func TestAStepMayDieOfWhatItsLastPassSurvived(t *testing.T) {
	const lookUp = "curl: (6) Could not resolve host: example.com\n"
	if got := compared(t, lookUp+"fetched it\n", strings.Repeat(lookUp, 3)); !strings.HasPrefix(got, "network (likely)") {
		t.Errorf("with retries: %s", got)
	}
	got := compared(t, "reading\n2 links are broken\n", "reading\n##[error]40 links are broken\nand so to the next page\n")
	if got != "code (likely): 40 links are broken" {
		t.Errorf("with a marked error: %s", got)
	}
}

func TestAStepThatWasToleratedIsNotTheReasonForALaterOne(t *testing.T) {
	const ended = "##[error]Process completed with exit code 1."
	lint := step("ruff check", "##[error]a.py:1:8: F401 `os` imported but unused", ended)
	expect(t, explainText(t, stamped(slices.Concat(lint, step("./train", "ERROR: the loss is not finite", ended))...)),
		"1× code (likely): Step 'Run ./train' failed with exit code 1: ERROR: the loss is not finite",
		"1× notice: Step 'Run ruff check' failed with exit code 1, a")
	expect(t, explainText(t, stamped(slices.Concat(lint, step("docker stop job", "ERROR: the job is gone", ended))...)),
		"1× code (likely): Step 'Run ruff check' failed with exit code 1: a.py:1:8: F401 `os` imported but unused")
}
