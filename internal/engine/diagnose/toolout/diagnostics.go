package toolout

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/result"
	"strings"
)

// diagnostic is a line by which a compiler, a linker or a linter reports an error in the code.
type diagnostic struct {
	form form
	// needsLabel is for a form that warnings share, and which is an error only under a logger's label.
	needsLabel bool
	// doubtful is for a form that also reports what is wrong with the machine or the network.
	doubtful bool
}

// fileAndLine matches a path, which may start with a drive, and the line and column after it.
const fileAndLine = `(?:[A-Za-z]:)?[^\s:(][^:(]*(?::\d+)+`

var diagnostics = []diagnostic{
	{form: form{
		reason:  "gcc, clang, javac, swiftc, GHC and mypy give the place, and then a label.",
		hint:    "error",
		pattern: pattern.Lazy(`^(?P<place>` + fileAndLine + `) ?: (?:fatal )?error(?: \w+)?:(?: (?P<message>.+))?$`),
		example: "src/a.c:3:10: fatal error: b.h: No such file or directory",
	}},
	{form: form{
		reason:  "MSVC, nvcc, tsc and C# put the line in parentheses.",
		hint:    "error",
		pattern: pattern.Lazy(`^(?P<place>\S.*?\(\d+(?:,\d+)?\)) ?: (?:fatal )?error(?: [\w#-]+)? ?: (?P<message>.+)`),
		example: `C:\w\a.cpp(12): error C2065: 'x': undeclared identifier`,
	}},
	{form: form{
		reason:  "tsc --pretty and Pyright put a dash after the place.",
		hint:    " - error",
		pattern: pattern.Lazy(`^(?P<place>\S+:\d+:\d+) - error(?: \w+)?: (?P<message>.+)`),
		example: "a.ts:1:7 - error TS2322: Type 'string' is not assignable to type 'number'.",
	}},
	{form: form{
		reason:  "Go's compiler and vet have no label.",
		hint:    ".go:",
		pattern: pattern.Lazy(`^(?:vet: )?(?P<place>\S+\.go:\d+:\d+): (?P<message>.+)`),
		example: "./a.go:3:2: undefined: x",
	}},
	{form: form{
		reason:  "flake8, Pylint and Ruff give a rule's code.",
		hint:    ".py",
		pattern: pattern.Lazy(`^(?P<place>\S+\.pyi?:\d+:\d+): (?P<message>[A-Z]+\d+:? .+)`),
		example: "a.py:1:8: F401 `os` imported but unused",
	}},
	{form: form{
		reason:  "ESLint gives the file on a line above.",
		hint:    " error ",
		pattern: pattern.Lazy(`^(?P<place>\d+:\d+) +error +(?P<message>.+)`),
		example: "12:5  error  'x' is not defined  no-undef",
	}},
	{form: form{
		reason:  "MSBuild and Microsoft's linker name a file where there is no line.",
		hint:    " : error ",
		pattern: pattern.Lazy(`^(?P<place>\S+) : error (?P<message>(?:CS|NU|MSB|LNK)\d+: .+)`),
		example: "a.obj : error LNK2019: unresolved external symbol g",
	}},
	{form: form{
		reason:  "rustc gives a code, and the place on the next line.",
		hint:    "error[E",
		pattern: pattern.Lazy(`^error(?P<message>\[E\d+\]: .+)`),
		example: "error[E0425]: cannot find value `x` in this scope",
	}},
	{
		doubtful: true,
		form: form{
			reason:  "Before Rust 1.73, a panic gave the message and then the place.",
			hint:    " panicked at '",
			pattern: pattern.Lazy(`^thread '.+?' panicked at '(?P<message>.+)', (?P<place>\S+:\d+):\d+$`),
			example: "thread 'main' panicked at 'no sum', src/main.rs:2:5",
		},
	},
	{
		doubtful: true,
		form: form{
			reason:  "A Rust program that panics gives the place, and the message on the next line.",
			hint:    " panicked at ",
			pattern: pattern.Lazy(`^thread '.+?'(?: \(\d+\))? panicked at (?P<place>[^\s']+:\d+):\d+:$`),
			example: "thread 'main' panicked at src/main.rs:2:5:",
		},
	},
	{
		needsLabel: true,
		form: form{
			reason:  "Maven puts javac's line and column in brackets.",
			hint:    ":[",
			pattern: pattern.Lazy(`^(?P<place>\S+:)\[(?P<place>\d+)(?:,\d+)?\] (?:error: )?(?P<message>.+)`),
			example: "/w/src/A.java:[71,65] cannot find symbol",
		},
	},
	{
		needsLabel: true,
		form: form{
			reason:  "sbt and Maven's checkers leave the label to their logger.",
			hint:    ": ",
			pattern: pattern.Lazy(`^(?P<place>\S+\.(?:scala|java|kt)(?::\d+)+): (?P<message>.+)`),
			example: "/w/src/A.scala:10:8: not found: value x",
		},
	},
	{form: form{
		reason:  "Kotlin's label is a letter.",
		hint:    "e: ",
		pattern: pattern.Lazy(`^e: (?:file://)?(?P<place>\S+\.kts?:\d+:\d+):? (?P<message>.+)`),
		example: "e: file:///w/A.kt:3:5 Unresolved reference: x",
	}},
	{
		doubtful: true,
		form: form{
			reason:  "CMake gives the place, and the message on the next lines.",
			hint:    "CMake Error ",
			pattern: pattern.Lazy(`^CMake Error (?:at|in) (?P<place>.+?)(?: \(\w+\))?:$`),
			example: "CMake Error at CMakeLists.txt:4 (find_package):",
		},
	},
	{form: form{
		reason:  "GNU ld gives the file and the section.",
		hint:    "undefined reference to ",
		pattern: pattern.Lazy(`^(?:\S*ld\S*: )?(?P<place>\S+?):?(?:\(\S+\):)? (?P<message>undefined reference to .+)`),
		example: "a.c:(.text+0xa): undefined reference to `g'",
	}},
	{form: form{
		reason:  "GNU ld names both definitions.",
		hint:    "multiple definition of ",
		pattern: pattern.Lazy(`^(?:\S*ld\S*: )?(?P<place>\S+?):?(?:\(\S+\):)? (?P<message>multiple definition of .+)`),
		example: "b.c:(.text+0x0): multiple definition of `g'; a.o:a.c:(.text+0x0): first defined here",
	}},
	{form: form{
		reason:  "LLD and mold name the symbol.",
		hint:    " symbol: ",
		pattern: pattern.Lazy(`^\S+: error: (?P<message>(?:undefined|duplicate)(?: hidden)? symbol: .+)`),
		example: "ld.lld: error: undefined symbol: g",
	}},
	{form: form{
		reason:  "Apple's linker lists the symbols below a heading.",
		hint:    "Undefined symbols",
		pattern: pattern.Lazy(`^(?P<message>Undefined symbols for architecture \w+:)$`),
		example: "Undefined symbols for architecture arm64:",
	}},
}

// Diagnostic is an error that a compiler, a linker or a linter has found. Its
// message is empty, or ends with a colon, if it goes on in the next line.
type Diagnostic struct {
	Problem result.Problem
	// Proof says that only the code can be at fault.
	Proof bool
}

// ReadDiagnostic reads a line without its logger's preamble. Labelled says that the logger called it an error.
func ReadDiagnostic(line string, labelled bool) (Diagnostic, bool) {
	for _, d := range diagnostics {
		if d.needsLabel && !labelled {
			continue
		}
		if found, ok := d.form.match(line); ok {
			problem := result.Problem{Location: found.place, Message: found.message}
			return Diagnostic{Problem: problem, Proof: !d.doubtful}, true
		}
	}
	return Diagnostic{}, false
}

// frames are the lines that say where an error was raised.
var frames = []form{
	{
		reason:  "Python gives the file and the line apart.",
		hint:    `File "`,
		pattern: pattern.Lazy(`^File "(?P<place>[^"<]+)", line (?P<line>\d+)`),
		example: `File "train.py", line 12, in main`,
	},
	{
		reason:  "rustc and Ruff point an arrow at the place, and Vitest a chevron.",
		hint:    ":",
		pattern: pattern.Lazy(`^(?:-->|❯) (?:\S+ )?(?P<place>\S+:\d+:\d+)$`),
		example: "--> src/main.rs:2:5",
	},
	{
		reason:  "Node.js and the JVM put the place in parentheses.",
		hint:    "at ",
		pattern: pattern.Lazy(`^at .*\((?:file://)?(?P<place>[^\s()]+\.\w+(?::\d+)+)\)$`),
		example: "at demo.SumTest.adds(SumTest.java:6)",
	},
	{
		reason:  "Node.js has no parentheses outside a function, and Gradle puts the place after the exception.",
		hint:    "at ",
		pattern: pattern.Lazy(`(?:^|\w )at (?:file://)?(?P<place>[^\s()]+\.\w+(?::\d+)+)$`),
		example: "java.lang.AssertionError at SumTest.java:6",
	},
}

// libraries are the marks of frames that are not in the user's code.
var libraries = []string{
	"node_modules", "node:", "site-packages", "dist-packages", "/lib/python", `\Lib\`, "/rustc/",
	"at java.", "at jdk.", "at sun.", "org.junit.", "junit.framework.", "org.assertj.", "org.hamcrest.", "org.testng.",
}

// Place returns the file and line that a frame of a stack names, or "" if it is no frame of the user's code.
func Place(line string) string {
	for _, mark := range libraries {
		if strings.Contains(line, mark) {
			return ""
		}
	}
	for _, f := range frames {
		found, ok := f.match(line)
		if ok && found.line != "" {
			return found.place + ":" + found.line
		}
		if ok {
			return found.place
		}
	}
	return ""
}
