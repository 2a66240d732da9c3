//go:build linux

package platforms_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// elsewhere runs another platform's build, or another program, in a repository.
func elsewhere(t *testing.T, dir string, env []string, code int, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = slices.Concat(os.Environ(), testenv.Isolated(), env)
	stdout, stderr, got := testenv.OutputOf(cmd)
	if got != code {
		t.Fatalf("%s: exit code %d, want %d\n%s%s", cmd, got, code, stdout, stderr)
	}
	return stdout + stderr
}

// unoptimised saves a third of the time of compiling for another platform. .ci/run builds with the same flags.
var unoptimised = "GOFLAGS=" + os.Getenv("GOFLAGS") + " '-gcflags=all=-N -l -dwarf=false'"

func TestTheARM64BuildRunsTheExampleUnderQEMU(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	qemu := testenv.Program(t, "qemu-aarch64-static")
	// Without G_SLICE, a child that qemu forks can hang on a lock of glib's: https://gitlab.com/qemu-project/qemu/-/issues/285
	env := []string{"BATON_HOME=" + t.TempDir(), "G_SLICE=always-malloc"}
	program := testenv.BuildBaton(t, "GOARCH=arm64", unoptimised)
	expect.Text(t, elsewhere(t, testenv.Root(), env, 0, qemu, program, "run", "-C", "examples/ml-pipeline"), "success: ")
	dir := laptop.Repository(t, `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - run: |
          setsid flock $LOCK sleep 60 & until ! flock -n $LOCK true; do :; done
          echo @$RUNNER_ARCH
          exit 42`)
	lock := filepath.Join(t.TempDir(), "lock")
	expect.Text(t, elsewhere(t, dir, append(env, "LOCK="+lock), 1, qemu, program, "run"), "@ARM64\n", "exit code 42")
	elsewhere(t, dir, nil, 0, "flock", "--wait", "5", lock, "true") // The lock is free once the job's orphan has ended.
}

func TestTheWindowsBuildRunsJobsUnderWine(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	wine := testenv.Program(t, "wine")
	linker := testenv.Program(t, "x86_64-w64-mingw32-ld")
	prefix := t.TempDir()
	program := testenv.BuildBaton(t, "GOOS=windows", "GOARCH=amd64", unoptimised)
	env := []string{"WINEPREFIX=" + prefix, "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree=;mshtml=", "DISPLAY="}
	// Wine 8 lacks the library that Go takes random numbers from.
	const exports = "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
	testenv.WriteFiles(t, filepath.Dir(program), map[string]string{"random.def": exports})
	elsewhere(t, prefix, env, 0, wine, "wineboot", "--init")
	library := filepath.Join(prefix, "drive_c/windows/system32/bcryptprimitives.dll")
	elsewhere(t, filepath.Dir(program), nil, 0, linker, "--shared", "--entry", "0", "random.def", "-o", library)
	defer elsewhere(t, prefix, env, 0, "sh", "-c", "wineserver --kill; wineserver --wait")

	dir := laptop.Repository(t, `
on: push
defaults:
  run:
    shell: cmd
jobs:
  a:
    runs-on: windows-latest
    env:
      Mixed: first
    steps:
      - id: one
        run: |
          echo MIXED=second>> "%GITHUB_ENV%"
          echo out=value>> "%GITHUB_OUTPUT%"
          mkdir "my tools"
          echo @echo from the tool> "my tools\tool.cmd"
          echo %GITHUB_WORKSPACE%\my tools>> "%GITHUB_PATH%"
      - run: >-
          echo [%RUNNER_OS% %mixed% ${{ env.mixed }} ${{ steps.one.outputs.out }}
          ${{ hashFiles('my tools/*.cmd') != '' }} ${{ secrets.KEY }}]& call tool
      - working-directory: my tools
        run: cd
      - working-directory: \windows
        run: echo [${{ hashFiles('my tools/*.CMD') != '' }}]& cd
      - shell: cmd /s /c "echo "a & b" & call "{0}""
        run: echo custom
      - run: for /l %%i in (100,1,300) do (echo ::add-mask::late%%iz& echo late%%iz 1>&2)
      - run: exit 42
  tree:
    runs-on: windows-latest
    steps:
      - run: |
          start /b cmd /c C:\forever.cmd > nul 2> nul
          :wait
          if not exist C:\kept goto wait
      - run: echo next
  boxed:
    runs-on: windows-latest
    container: alpine
    steps:
      - run: echo`)
	testenv.WriteFiles(t, prefix, map[string]string{"drive_c/forever.cmd": ":again\r\necho x> C:\\kept\r\ngoto again\r\n"})
	out := elsewhere(t, dir, env, 1, wine, program, "run", "-s", "KEY=hunter22", "--memory", "1G", "--report", "r.json")
	expect.Text(t, out,
		"[a] [Windows second second value true ***]\n",
		"[a] from the tool\n",
		`\my tools`+"\n",
		"exit code 42",
		"[tree] next\n",
		"Baton on Windows runs no containers")
	expect.Text(t, out, "[a] [true]\n", `:\windows`+"\n", `[a] "a & b"`, "[a] custom\n", "![a] late")
	expect.Queries(t, testenv.ReadFile(t, dir, "r.json"), map[string]string{"jobs[0].steps[6].exit_code": "42"})
	elsewhere(t, prefix, env, 0, "timeout", "60", "wineserver", "--wait") // It returns when the last process has ended.
}
