package toolout

import "baton/internal/base/pattern"

// Details says where a test framework prints why a test failed.
type Details int

const (
	// Known details are on the verdict's own line, or in a section that Tests reads.
	Known Details = iota
	// Below means that they follow the verdict.
	Below
	// Elsewhere means that the test is a whole program, whose output may be anywhere in the step.
	Elsewhere
)

// verdict is a line by which a test framework says that a test has failed.
type verdict struct {
	form    form
	details Details
}

// These are parts of the line with which pytest lists a failure.
const (
	// pytestID is a file, which a test and its parameters may follow, as in a.py::T::test_x[1].
	pytestID = `\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)?`
	// pytorchRemark is what PyTorch may put before that.
	pytorchRemark = `(?:\[[\d.]+s\] |CONSISTENTLY: )?`
)

// These are parts of the lines with which Bazel reports a failed test.
const (
	bazelTarget = `@*[\w.-]*//\S*:\S+`
	// bazelFailure is the start of what follows the target.
	bazelFailure = `(?:FAILED in|\(see |\(Exit|\(shard)`
)

// verdicts are matched against a line without its logger's preamble. Tests.Read says which lines are tried at all.
var verdicts = []verdict{
	{
		details: Known,
		form: form{
			reason:  "pytest lists failures at its end, and PyTorch adds each one's time, or its verdict after retries.",
			hint:    ".py",
			pattern: pattern.Lazy(`^(?:FAILED|ERROR) ` + pytorchRemark + `(?P<name>` + pytestID + `)(?: - (?P<message>.*))?\s*$`),
			example: "FAILED [0.03s] a.py::T::test_x[a - b] - KeyError: 3",
		},
	},
	{
		details: Known,
		form: form{
			reason:  "pytest -v gives each result as it comes.",
			hint:    ".py::",
			pattern: pattern.Lazy(`^(?P<name>\S+\.py::.+?)(?: <- \S+)? (?:FAILED|ERROR)\b`),
			example: "a.py::test_x FAILED [ 50%]",
		},
	},
	{
		details: Below,
		form: form{
			reason:  "unittest and absltest put a heading above each traceback.",
			hint:    " (",
			pattern: pattern.Lazy(`^(?:FAIL|ERROR)(?: \[[\d.]+s\])?: (?P<method>\w+) \((?P<name>\w+\.[\w.]+)\)`),
			example: "FAIL: test_x (tests.a.T.test_x)",
		},
	},
	{
		details: Known,
		form: form{
			reason:  "go test indents the verdict of a subtest.",
			hint:    "--- FAIL: ",
			pattern: pattern.Lazy(`^\s*--- FAIL: (?P<name>\S+)`),
			example: "    --- FAIL: TestSum/large (0.00s)",
		},
	},
	{
		details: Known,
		form: form{
			reason:  "cargo test gives each result after three dots.",
			hint:    " ... FAILED",
			pattern: pattern.Lazy(`^test (?P<name>.+?) \.\.\. FAILED`),
			example: "test net::dial ... FAILED",
		},
	},
	{
		details: Known,
		form: form{
			reason:  "cargo nextest gives the crate and the test.",
			hint:    "FAIL [",
			pattern: pattern.Lazy(`^\s+FAIL \[ *[\d.]+s\] (?:\( *\d+/\d+\) )?\S+ (?P<name>\S+)$`),
			example: "        FAIL [   0.004s] demo net::dial",
		},
	},
	{
		details: Known,
		form: form{
			reason:  "GoogleTest gives the suite and the test.",
			hint:    "[  FAILED  ] ",
			pattern: pattern.Lazy(`^\[  FAILED  \] (?P<name>[\w/]+\.[\w/.]+)`),
			example: "[  FAILED  ] Matrix.Inverts (3 ms)",
		},
	},
	{
		details: Elsewhere,
		form: form{
			reason:  "Bazel names a target as it fails, and again at its end.",
			hint:    "//",
			pattern: pattern.Lazy(`^(?:FAIL: )?(?P<name>` + bazelTarget + `) +(?:\(cached\) )?` + bazelFailure),
			example: "//jax/tests:api_test      FAILED in 3.2s",
		},
	},
	{
		details: Elsewhere,
		form: form{
			reason:  "CTest lists failures at its end.",
			hint:    " - ",
			pattern: pattern.Lazy(`^\s+\d+ - (?P<name>\S.*?) \((?:Failed|SEGFAULT|ILLEGAL|(?:Subprocess|Child) \w+)\)`),
			example: "\t  2 - sums (Failed)",
		},
	},
	{
		details: Elsewhere,
		form: form{
			reason:  "LLVM's lit gives the suite, the file and a count.",
			hint:    " :: ",
			pattern: pattern.Lazy(`^FAIL: (?P<name>.+ :: .+) \(\d+ of \d+\)`),
			example: "FAIL: MLIR :: Dialect/a.mlir (3 of 90)",
		},
	},
	{
		details: Below,
		form: form{
			reason:  "Maven's Surefire. The line for a whole class starts with \"Tests run\".",
			hint:    "<<< ",
			pattern: pattern.Lazy(`^(?P<name>[\w.$]+(?:[({\[].*[)}\]])?) +(?:-- )?Time elapsed: .*<<< (?:FAILURE|ERROR)!`),
			example: "adds(demo.SumTest)  Time elapsed: 0.004 s  <<< FAILURE!",
		},
	},
	{
		details: Below,
		form: form{
			reason:  "Gradle gives the class and the method.",
			hint:    " > ",
			pattern: pattern.Lazy(`^(?P<name>\w\S*(?: \S+)* > .+) FAILED$`),
			example: "SumTest > adds() FAILED",
		},
	},
	{
		details: Below,
		form: form{
			reason:  "Jest puts a bullet above each failure.",
			hint:    "● ",
			pattern: pattern.Lazy(`^  ● (?P<name>.+)`),
			example: "  ● sum › adds",
		},
	},
	{
		details: Below,
		form: form{
			reason:  "Vitest gives the file, the suite and the test.",
			hint:    " FAIL  ",
			pattern: pattern.Lazy(`^ FAIL  +(?:\|\S+\| )?(?P<name>\S+ > .+|\S+)(?: \[ \S+ \])?$`),
			example: " FAIL  sum.test.js > sum > adds",
		},
	},
	{
		details: Below,
		form: form{
			reason:  "Node's test module and bats speak TAP, in which a # marks a failure that was expected.",
			hint:    "not ok ",
			pattern: pattern.Lazy(`^\s*not ok \d+ (?:- )?(?P<name>[^#]+)$`),
			example: "not ok 1 - adds",
		},
	},
	{
		details: Below,
		form: form{
			reason:  "pre-commit fills the line after a hook's name with dots.",
			hint:    ".Failed",
			pattern: pattern.Lazy(`^(?P<name>\S.*?)\.{3,}Failed$`),
			example: "ruff check.......................Failed",
		},
	},
}

// notTests are headings that Jest gives the same bullet as a failed test.
var notTests = []string{"Console", "Deprecation Warning:", "Validation Warning:", "Validation Error:"}
