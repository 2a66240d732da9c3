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
			inBuild := "#9 4.1 " + strings.ReplaceAll(output, "\n", "\n#9 4.2 ") + "\nERROR: failed to solve: process \"/bin/sh -c x\" did not complete successfully: exit code: 1"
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
	t.Parallel()
	files := map[string]string{
		"pom.xml": `<project><modelVersion>4.0.0</modelVersion><groupId>demo</groupId><artifactId>demo</artifactId><version>1</version>
<properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies></project>`,
		"build.gradle": `plugins { id "java" }
dependencies { testImplementation files("/usr/share/java/junit4.jar", "/usr/share/java/hamcrest.jar") }`,
		"src/test/java/SumTest.java": "public class SumTest {\n@org.junit.Test public void adds() { org.junit.Assert.assertEquals(3, 4); } }",
	}
	broken := with(files, "src/test/java/Bad.java", "class Bad { int f() { return x; } }")
	maven := "mvn -B -o -Dmaven.repo.local=/usr/share/maven-repo " + debianPlugin(t, "maven-compiler-plugin") + ":testCompile " + debianPlugin(t, "maven-surefire-plugin") + ":test"
	const gradle = "gradle --offline --no-daemon --gradle-user-home .home test"
	runBreakages(t, []breakage{
		{"Maven's tests", maven, files, []string{"code: adds(SumTest) failed: java.lang.AssertionError: expected:<3> but was:<4> at SumTest.java:2"}},
		{"Maven's compiler", maven, broken, []string{"code: ", "Bad.java:1: cannot find symbol"}},
		{"Gradle's tests", gradle, files, []string{"code: SumTest > adds failed: java.lang.AssertionError", " at SumTest.java:2"}},
		{"Gradle's compiler", gradle, broken, []string{"code: ", "Bad.java:1: cannot find symbol"}},
	})
}

func TestRealJavaScriptRunners(t *testing.T) {
	t.Parallel()
	programs := filepath.Join(testenv.Root(), "internal", "cli", "explain", "testdata", "runners", "node_modules", ".bin")
	if _, err := os.Stat(programs); err != nil {
		testenv.Absent(t, "needs npm ci in internal/cli/explain/testdata/runners")
	}
	files := map[string]string{
		"package.json": `{"name": "demo", "version": "1.0.0", "scripts": {"test": "` + programs + `/jest --cacheDirectory .cache"}}`,
		"sum.test.js": `describe("sum", () => {
  test("logs", () => { console.error("Error: connection refused") })
  test("adds", () => { expect(1 + 1).toBe(3) })
  test("crashes", () => { null.x })
})`,
	}
	const npm = "npm --cache=.npm --no-update-notifier "
	runBreakages(t, []breakage{
		{"Jest", npm + "test", files, []string{"code: 2 tests failed, first sum › adds: expect(received).toBe(expected)", " at sum.test.js:3:"}},
		{"Vitest", "node " + programs + "/vitest run --globals", files, []string{"code: 2 tests failed, first sum.test.js > sum > adds: AssertionError: expected 2 to be 3", " at sum.test.js:3:"}},
		{
			"Node's runner", "node --test --test-reporter=tap",
			map[string]string{"a.test.js": `require("node:test")("adds", () => { require("assert").strictEqual(1, 2) })`},
			[]string{"code: adds failed: Expected values to be strictly equal"},
		},
		{"Node's assertion", `node -e 'require("assert").strictEqual("ENOSPC: no space left on device", "ok")'`, nil, []string{"code: AssertionError [ERR_ASSERTION]: Expected values"}},
		{"npm without a script", npm + "run absent", files, []string{`Missing script: "absent"`}},
		{"npm without a lock file", npm + "ci", files, []string{"can only install with an existing package-lock.json"}},
	})
}

func TestRealNativeBuilds(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\ninclude(CheckIncludeFile)\ncheck_include_file(absent.h FOUND)\n" +
			"add_executable(a a.c)\nenable_testing()\nadd_test(NAME sums COMMAND a)\n",
		"a.c": "int g(); int main() { return g(); }",
	}
	const ninja = "cmake -B out -G Ninja && ninja -C out"
	crate := map[string]string{"Cargo.toml": "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\""}
	program := with(crate, "src/main.rs", "fn main() { let v: Vec<i32> = vec![]; println!(\"{}\", v[1]); }\n#[test] fn adds() { assert!(1 > 2, \"no sum\"); }")
	testenv.Program(t, "ninja")
	testenv.Program(t, "ld.lld")
	runBreakages(t, []breakage{
		{"CMake", ninja, with(files, "CMakeLists.txt", files["CMakeLists.txt"]+"find_package(Absent REQUIRED)"), []string{`CMakeLists.txt:8: By not providing "FindAbsent.cmake"`}},
		{"a compiler under ninja", ninja, with(files, "a.c", "int main() { return x; }"), []string{"code: ", "a.c:1:21: 'x' undeclared"}},
		{"ld under make", "cmake -B out && cmake --build out", files, []string{"code: a.c: undefined reference to `g'"}},
		{"LLD", "gcc -fuse-ld=lld a.c", files, []string{"code: undefined symbol: g"}},
		{"ninja", "ninja", map[string]string{"build.ninja": "rule cc\n  command = gcc $in\nbuild a: cc absent.c\n"}, []string{"ninja: error: 'absent.c', needed by 'a'"}},
		{
			"CTest", ninja + " && ctest --test-dir out --output-on-failure", with(files, "a.c", "#include <assert.h>\nint main() { assert(1 == 2); }"),
			[]string{"code: sums failed: ", "Assertion `1 == 2' failed"},
		},
		{"a panic", "cargo run --offline", program, []string{"code: src/main.rs:1: index out of bounds"}},
		{"cargo test", "cargo test --offline", program, []string{"code: adds failed: no sum at src/main.rs:2"}},
		{"rustc", "cargo build --offline", with(crate, "src/main.rs", "fn main() { let = }"), []string{"code: src/main.rs:1:17: error: expected pattern"}},
	})
}

func TestRealInstallers(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"demo/setup.py":                `raise SystemError("this package needs a GPU")`,
		"channel/noarch/repodata.json": `{"packages": {"a-1-0.tar.bz2": {"name": "a", "version": "1", "build": "0", "build_number": 0, "depends": ["b >=2"]}}}`,
	}
	const (
		pip    = "pip3 --isolated --disable-pip-version-check download --no-index "
		create = " create --yes --prefix ./env --override-channels --channel ./channel "
	)
	runBreakages(t, []breakage{
		{"pip without a version", pip + "absent", files, []string{"Could not find a version that satisfies the requirement absent"}},
		{"pip with a broken build", pip + "--no-build-isolation ./demo", files, []string{"SystemError: this package needs a GPU"}},
		{"uv", "uv pip install --offline --no-cache --no-config --system --target out absent", files, []string{"absent was not found"}},
		{"conda without a package", "conda" + create + "absent", files, []string{"not available from current channels: - absent"}},
		{"conda with a conflict", "conda" + create + "a", files, []string{"nothing provides b >=2"}},
		{"micromamba", "micromamba" + create + "a", files, []string{"Could not solve for environment specs", "not installable"}},
	})
}

func TestRealGitAndItsHooks(t *testing.T) {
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
		start   = "git init -q -b main && git config user.name a && git config user.email a@example.com && git add -A && git commit -qm a && "
		diverge = start + "git checkout -qb other && echo 1 > a.txt && git commit -qam b && git checkout -q main && echo 2 > a.txt && git commit -qam c && "
	)
	testenv.Program(t, "pre-commit")
	runBreakages(t, []breakage{
		{"pre-commit", start + "PRE_COMMIT_HOME=.home pre-commit run --all-files", files, []string{"code: nothing left to do failed: a.txt:1:TODO"}},
		{"a conflict", diverge + "git merge other", files, []string{"Merge conflict in a.txt"}},
		{"a rejected push", diverge + "git push . main:other", files, []string{"[rejected]", "non-fast-forward"}},
		{"a missing ref", start + "git fetch . absent", files, []string{"fatal: couldn't find remote ref absent"}},
		{"a difference", start + "echo 'error: no such thing' > a.txt && git diff --exit-code", files, []string{"diff --git a/a.txt b/a.txt"}},
	})
}

func TestRealPythonRunners(t *testing.T) {
	t.Parallel()
	files := map[string]string{"test_a.py": `import unittest
class Model(unittest.TestCase):
    def test_fine(self): pass
    def test_log(self):
        self.assertIn("Connection refused", "")`}
	runBreakages(t, []breakage{
		{"unittest", "python3 -m unittest", files, []string{"code: test_a.Model.test_log failed: AssertionError: 'Connection refused' not found", "test_a.py:5"}},
		{"xdist", "pytest -n 2 -v", files, []string{"code: test_a.py::Model::test_log failed: AssertionError: 'Connection refused' not found", "test_a.py:5"}},
	})
}
