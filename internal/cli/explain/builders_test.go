//go:build unix

package explain_test

import (
	"baton/internal/testenv"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// with returns the files and more, which are pairs of name and content.
func with(files map[string]string, more ...string) map[string]string {
	all := maps.Clone(files)
	for i := 0; i < len(more); i += 2 {
		all[more[i]] = more[i+1]
	}
	return all
}

// breakage is a command that fails in a folder of files. Its summary must hold each of want.
type breakage struct {
	name    string
	command string
	files   map[string]string
	want    []string
}

// runBreakages explains each command's output as it is, and as BuildKit would pass it on.
func runBreakages(t *testing.T, breakages []breakage) {
	t.Helper()
	for _, b := range breakages {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			_, output := failing(t, b.command, b.files)
			const buildFailed = `ERROR: failed to solve: process "/bin/sh -c x" did not complete successfully: exit code: 1`
			inBuild := "#9 4.1 " + strings.ReplaceAll(output, "\n", "\n#9 4.2 ") + "\n" + buildFailed
			for _, log := range []string{output, inBuild} {
				f := explainText(t, log+exit1).Findings[0]
				got := brief(f)
				if len(f.Tests) > 0 {
					got += " at " + f.Tests[0].Location
				}
				for _, want := range b.want {
					if !strings.Contains(got, want) {
						t.Fatalf("%q lacks %q:\n%s", got, want, log)
					}
				}
			}
		})
	}
}

// debianPlugin returns the coordinates of a plugin of Maven's in the repository of Debian's packages.
func debianPlugin(t *testing.T, name string) string {
	t.Helper()
	jars, _ := filepath.Glob("/usr/share/maven-repo/org/apache/maven/plugins/" + name + "/*/*.jar") // The pattern is valid.
	if len(jars) == 0 {
		testenv.Absent(t, "needs Debian's "+name)
	}
	return "org.apache.maven.plugins:" + name + ":" + filepath.Base(filepath.Dir(jars[0]))
}

func TestRealJavaBuilds(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	files := map[string]string{
		"pom.xml": `<project><modelVersion>4.0.0</modelVersion>
<groupId>demo</groupId><artifactId>demo</artifactId><version>1</version>
<properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies></project>`,
		"build.gradle": `plugins { id "java" }
dependencies { testImplementation files("/usr/share/java/junit4.jar", "/usr/share/java/hamcrest.jar") }`,
		"src/test/java/SumTest.java": "public class SumTest {\n" +
			"@org.junit.Test public void adds() { org.junit.Assert.assertEquals(3, 4); } }",
	}
	broken := with(files, "src/test/java/Bad.java", "class Bad { int f() { return x; } }")
	maven := "mvn -B -o -Dmaven.repo.local=/usr/share/maven-repo " + debianPlugin(t, "maven-compiler-plugin") +
		":testCompile " + debianPlugin(t, "maven-surefire-plugin") + ":test"
	const gradle = "gradle --offline --no-daemon --gradle-user-home .home test"
	runBreakages(t, []breakage{
		{
			name:    "Maven's tests",
			command: maven,
			files:   files,
			want:    []string{"code: adds(SumTest) failed: java.lang.AssertionError: expected:<3> but was:<4> at SumTest.java:2"},
		},
		{
			name:    "Maven's compiler",
			command: maven,
			files:   broken,
			want:    []string{"code: ", "Bad.java:1: cannot find symbol"},
		},
		{
			name:    "Gradle's tests",
			command: gradle,
			files:   files,
			want:    []string{"code: SumTest > adds failed: java.lang.AssertionError", " at SumTest.java:2"},
		},
		{
			name:    "Gradle's compiler",
			command: gradle,
			files:   broken,
			want:    []string{"code: ", "Bad.java:1: cannot find symbol"},
		},
	})
}

func TestRealJavaScriptRunners(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	programs := filepath.Join(testenv.Root(), "internal", "cli", "explain", "testdata", "runners", "node_modules", ".bin")
	if _, err := os.Stat(programs); err != nil {
		testenv.Absent(t, "needs npm ci in internal/cli/explain/testdata/runners")
	}
	files := map[string]string{
		"package.json": `{"name": "demo", "version": "1.0.0",
  "scripts": {"test": "` + programs + `/jest --cacheDirectory .cache"}}`,
		"sum.test.js": `describe("sum", () => {
  test("logs", () => { console.error("Error: connection refused") })
  test("adds", () => { expect(1 + 1).toBe(3) })
  test("crashes", () => { null.x })
})`,
	}
	const npm = "npm --cache=.npm --no-update-notifier "
	runBreakages(t, []breakage{
		{
			name:    "Jest",
			command: npm + "test",
			files:   files,
			want:    []string{"code: 2 tests failed, first sum › adds: expect(received).toBe(expected)", " at sum.test.js:3:"},
		},
		{
			name:    "Vitest",
			command: "node " + programs + "/vitest run --globals",
			files:   files,
			want: []string{
				"code: 2 tests failed, first sum.test.js > sum > adds: AssertionError: expected 2 to be 3",
				" at sum.test.js:3:",
			},
		},
		{
			name:    "Node's runner",
			command: "node --test --test-reporter=tap",
			files: map[string]string{
				"a.test.js": `require("node:test")("adds", () => { require("assert").strictEqual(1, 2) })`,
			},
			want: []string{"code: adds failed: Expected values to be strictly equal"},
		},
		{
			name:    "Node's assertion",
			command: `node -e 'require("assert").strictEqual("ENOSPC: no space left on device", "ok")'`,
			want:    []string{"code: AssertionError [ERR_ASSERTION]: Expected values"},
		},
		{
			name:    "npm without a script",
			command: npm + "run absent",
			files:   files,
			want:    []string{`Missing script: "absent"`},
		},
		{
			name:    "npm without a lock file",
			command: npm + "ci",
			files:   files,
			want:    []string{"can only install with an existing package-lock.json"},
		},
	})
}

func TestRealNativeBuilds(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	files := map[string]string{
		"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\ninclude(CheckIncludeFile)\n" +
			"check_include_file(absent.h FOUND)\n" +
			"add_executable(a a.c)\nenable_testing()\nadd_test(NAME sums COMMAND a)\n",
		"a.c": "int g(); int main() { return g(); }",
	}
	const ninja = "cmake -B out -G Ninja && ninja -C out"
	crate := map[string]string{"Cargo.toml": "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\""}
	program := with(
		crate,
		"src/main.rs",
		"fn main() { let v: Vec<i32> = vec![]; println!(\"{}\", v[1]); }\n#[test] fn adds() { assert!(1 > 2, \"no sum\"); }",
	)
	testenv.Program(t, "ninja")
	testenv.Program(t, "ld.lld")
	runBreakages(t, []breakage{
		{
			name:    "CMake",
			command: ninja,
			files:   with(files, "CMakeLists.txt", files["CMakeLists.txt"]+"find_package(Absent REQUIRED)"),
			want:    []string{`CMakeLists.txt:8: By not providing "FindAbsent.cmake"`},
		},
		{
			name:    "a compiler under ninja",
			command: ninja,
			files:   with(files, "a.c", "int main() { return x; }"),
			want:    []string{"code: ", "a.c:1:21: 'x' undeclared"},
		},
		{
			name:    "ld under make",
			command: "cmake -B out && cmake --build out",
			files:   files,
			want:    []string{"code: a.c: undefined reference to `g'"},
		},
		{
			name:    "LLD",
			command: "gcc -fuse-ld=lld a.c",
			files:   files,
			want:    []string{"code: undefined symbol: g"},
		},
		{
			name:    "ninja",
			command: "ninja",
			files:   map[string]string{"build.ninja": "rule cc\n  command = gcc $in\nbuild a: cc absent.c\n"},
			want:    []string{"ninja: error: 'absent.c', needed by 'a'"},
		},
		{
			name:    "CTest",
			command: ninja + " && ctest --test-dir out --output-on-failure",
			files:   with(files, "a.c", "#include <assert.h>\nint main() { assert(1 == 2); }"),
			want:    []string{"code: sums failed: ", "Assertion `1 == 2' failed"},
		},
		{
			name:    "a panic",
			command: "cargo run --offline",
			files:   program,
			want:    []string{"code: src/main.rs:1: index out of bounds"},
		},
		{
			name:    "cargo test",
			command: "cargo test --offline",
			files:   program,
			want:    []string{"code: adds failed: no sum at src/main.rs:2"},
		},
		{
			name:    "rustc",
			command: "cargo build --offline",
			files:   with(crate, "src/main.rs", "fn main() { let = }"),
			want:    []string{"code: src/main.rs:1:17: error: expected pattern"},
		},
	})
}

func TestRealInstallers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	files := map[string]string{
		"demo/setup.py": `raise SystemError("this package needs a GPU")`,
		"channel/noarch/repodata.json": `{"packages": {
  "a-1-0.tar.bz2": {"name": "a", "version": "1", "build": "0", "build_number": 0, "depends": ["b >=2"]}}}`,
	}
	const (
		pip    = "pip3 --isolated --disable-pip-version-check download --no-index "
		create = " create --yes --prefix ./env --override-channels --channel ./channel "
	)
	runBreakages(t, []breakage{
		{
			name:    "pip without a version",
			command: pip + "absent",
			files:   files,
			want:    []string{"Could not find a version that satisfies the requirement absent"},
		},
		{
			name:    "pip with a broken build",
			command: pip + "--no-build-isolation ./demo",
			files:   files,
			want:    []string{"SystemError: this package needs a GPU"},
		},
		{
			name:    "uv",
			command: "uv pip install --offline --no-cache --no-config --system --target out absent",
			files:   files,
			want:    []string{"absent was not found"},
		},
		{
			name:    "conda without a package",
			command: "conda" + create + "absent",
			files:   files,
			want:    []string{"not available from current channels: - absent"},
		},
		{
			name:    "conda with a conflict",
			command: "conda" + create + "a",
			files:   files,
			want:    []string{"nothing provides b >=2"},
		},
		{
			name:    "micromamba",
			command: "micromamba" + create + "a",
			files:   files,
			want:    []string{"Could not solve for environment specs", "not installable"},
		},
	})
}

func TestRealGitAndItsHooks(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	files := map[string]string{
		"a.txt": "TODO\n",
		".pre-commit-config.yaml": `repos:
- repo: local
  hooks:
  - {id: fine, name: no errors, entry: "true", language: system}
  - {id: todo, name: nothing left to do, entry: TODO, language: pygrep, files: txt}`,
	}
	const (
		start = "git init -q -b main && git config user.name a && git config user.email a@example.com && " +
			"git add -A && git commit -qm a && "
		diverge = start + "git checkout -qb other && echo 1 > a.txt && git commit -qam b && " +
			"git checkout -q main && echo 2 > a.txt && git commit -qam c && "
	)
	testenv.Program(t, "pre-commit")
	runBreakages(t, []breakage{
		{
			name:    "pre-commit",
			command: start + "PRE_COMMIT_HOME=.home pre-commit run --all-files",
			files:   files,
			want:    []string{"code: nothing left to do failed: a.txt:1:TODO"},
		},
		{
			name:    "a conflict",
			command: diverge + "git merge other",
			files:   files,
			want:    []string{"Merge conflict in a.txt"},
		},
		{
			name:    "a rejected push",
			command: diverge + "git push . main:other",
			files:   files,
			want:    []string{"[rejected]", "non-fast-forward"},
		},
		{
			name:    "a missing ref",
			command: start + "git fetch . absent",
			files:   files,
			want:    []string{"fatal: couldn't find remote ref absent"},
		},
		{
			name:    "a difference",
			command: start + "echo 'error: no such thing' > a.txt && git diff --exit-code",
			files:   files,
			want:    []string{"diff --git a/a.txt b/a.txt"},
		},
	})
}

func TestRealPythonRunners(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	files := map[string]string{"test_a.py": `import unittest
class Model(unittest.TestCase):
    def test_fine(self): pass
    def test_log(self):
        self.assertIn("Connection refused", "")`}
	runBreakages(t, []breakage{
		{
			name:    "unittest",
			command: "python3 -m unittest",
			files:   files,
			want: []string{
				"code: test_a.Model.test_log failed: AssertionError: 'Connection refused' not found",
				"test_a.py:5",
			},
		},
		{
			name:    "xdist",
			command: "pytest -n 2 -v",
			files:   files,
			want: []string{
				"code: test_a.py::Model::test_log failed: AssertionError: 'Connection refused' not found",
				"test_a.py:5",
			},
		},
	})
}
