//go:build linux

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"path/filepath"
	"testing"
)

func TestPowerShellStepsFailAsOnGitHubAndKeepTheirCode(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "pwsh")
	const workflow = `
on: push
defaults:
  run:
    shell: pwsh
jobs:
  a:
    runs-on: x
    steps:
      - id: s0
        continue-on-error: true
        run: '"out=ünï" >> $env:GITHUB_OUTPUT'
      - continue-on-error: true
        run: sh -c "exit 7"
      - continue-on-error: true
        run: Get-Item absent; Write-Output went-on
      - continue-on-error: true
        run: sh -c "exit 7"; sh -c "exit 0"
      - shell: sh
        run: echo @${{ steps.s0.outputs.out }}`
	s := laptop.NewSite(t, workflow, "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	s.Env = append(s.Env, "BATON_HOME="+filepath.Join(t.TempDir(), "O'Brien"))
	stdout, stderr, code := testenv.OutputOf(s.Command("run", "--report", "r.json"))
	expect.Equal(t, 0, code)
	expect.Text(t, stdout+stderr, "@ünï\n", "![a] went-on")
	expect.Queries(t, testenv.ReadFile(t, s.Dir, "r.json"), map[string]string{"join(jobs[0].steps.*.exit_code)": "0,7,1,0,0"})
}
