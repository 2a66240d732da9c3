package check_test

import (
	"baton/internal/cli/check"
	"baton/internal/testenv"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const workflowFile = ".github/workflows/ci.yml"

// withStep returns a workflow whose job `test` has one step, on line 7.
func withStep(step string) string {
	return `on: push
jobs:
  build: {runs-on: x, outputs: {version: v}, steps: [run: a]}
  test:
    {needs: build, runs-on: x, strategy: {matrix: {os: [a]}},
    steps: [
      ` + step + `]}`
}

// diagnose checks a repository, and returns a line for each diagnostic.
func diagnose(t *testing.T, files map[string]string) []string {
	t.Helper()
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, files)
	paths, err := check.Files([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	diagnostics, err := check.Run(paths)
	if err != nil {
		t.Fatal(err)
	}

	var lines []string
	for _, d := range diagnostics {
		lines = append(lines, fmt.Sprintf("%s:%d %s: %s", filepath.Base(d.File), d.Line, d.Severity, d.Message))
	}
	return lines
}

func expect(t *testing.T, got []string, starts ...string) {
	t.Helper()
	if !slices.EqualFunc(got, starts, strings.HasPrefix) {
		t.Errorf("got %q, want lines that start with %q", got, starts)
	}
}

func TestEachMistakeInAStepIsFoundOnce(t *testing.T) {
	for step, want := range map[string]string{
		"run: '${{ needs.build.outputs.versoin }}'": "warning: 'needs.build.outputs.versoin' is not defined here",
		"run: '${{ matrix.arch }}'":                 "warning: 'matrix.arch' is not defined here",
		"run: 'echo ${{ github.head_ref }}'":        "warning: 'github.head_ref' is pasted into the script",
		"run: 'echo ::set-output name=a::b'":        "warning: The script uses a deprecated workflow command",
		"{run: a, if: '${{ false }} && true'}":      "warning: This condition is always true",
		"{run: a, shell: zsh}":                      "warning: The shell 'zsh' is not built in",
		"uses: $/absent":                            "warning: There is no action in '$/absent'",
		"{uses: ./tool, with: {tokne: a}}":          "warning: The action './tool' has no input 'tokne'; did you mean 'token'",
		"run: '${{ nothing }}'":                     "error: Unrecognized named-value: 'nothing'",
	} {
		expect(t, diagnose(t, map[string]string{
			workflowFile:      withStep(step),
			"tool/action.yml": "inputs: {token: {}}\nruns: {using: node24, main: a.js}",
		}), "ci.yml:7 "+want)
	}
}

func TestWhatMayBeRightGetsNoWarning(t *testing.T) {
	for _, step := range []string{
		"run: '${{ needs.BUILD.outputs.Version }} ${{ matrix.os }} ${{ github.event.inputs.title }}'",
		"{run: a, shell: 'zsh {0}'}",
		"uses: ./checked-out-later",
	} {
		expect(t, diagnose(t, map[string]string{workflowFile: withStep(step)}))
	}
}

func TestOutsideGitHubsFolderOnlyTheActionsInUseAreChecked(t *testing.T) {
	expect(t, diagnose(t, map[string]string{
		workflowFile:        withStep("uses: ./used, uses: ./used"),
		"used/action.yml":   "runs: {using: node24}",
		"vendor/action.yml": "not: an action",
	}), "action.yml:1 error: Required property is missing: main")
}

func TestAPolicyGetsItsErrorsAndItsWarnings(t *testing.T) {
	expect(t, diagnose(t, map[string]string{
		workflowFile:        withStep("run: a"),
		".github/baton.yml": "jobs:\n  Build: {cpus: 0}\n  tset: {cpus: 1}",
	}), "baton.yml:2 error: 'cpus' must be from", "baton.yml:3 warning: No workflow here has a job 'tset'")
}

func TestAFolderWithNothingToCheckIsAnError(t *testing.T) {
	if _, err := check.Files([]string{t.TempDir()}); err == nil || !strings.Contains(err.Error(), "holds no workflow") {
		t.Errorf("got %v", err)
	}
}
