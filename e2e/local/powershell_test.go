//go:build linux

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestPowerShellStepsFailAsOnGitHubAndKeepTheirCode(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "pwsh")
	steps := ""
	for _, script := range []string{`"out=ünï" >> $env:GITHUB_OUTPUT`, `sh -c "exit 7"`, `Get-Item absent; Write-Output went-on`, `sh -c "exit 7"; sh -c "exit 0"`} {
		steps += fmt.Sprintf("\n      - {id: s%d, continue-on-error: true, run: '%s'}", strings.Count(steps, "\n"), script)
	}
	workflow := "on: push\ndefaults: {run: {shell: pwsh}}\njobs:\n  a:\n    runs-on: x\n    steps:" + steps + "\n      - {shell: sh, run: 'echo @${{ steps.s0.outputs.out }}'}"
	s := laptop.NewSite(t, workflow, "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	s.Env = append(s.Env, "BATON_HOME="+filepath.Join(t.TempDir(), "O'Brien"))
	stdout, stderr, code := testenv.OutputOf(s.Command("run", "--report", "r.json"))
	expect.Equal(t, 0, code)
	expect.Text(t, stdout+stderr, "@ünï\n", "![a] went-on")
	expect.Queries(t, testenv.ReadFile(t, s.Dir, "r.json"), map[string]string{"join(jobs[0].steps.*.exit_code)": "0,7,1,0,0"})
}
