//go:build unix

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsUsersSaveThem(t *testing.T) {
	testenv.Slow(t)
	files := map[string]string{
		".github/workflows/größe prüfen.yml": `name: Größe
on: push
jobs:
  check:
    name: Prüfung 検査
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: ./my action
      - env: {S: "${{ secrets.WORD }}", PEM: "${{ secrets.PEM }}"}
        run: |
          test "$S" = "$(printf 'g\303\266tter%s' funken)"
          test "$PEM" = "$(printf 'first-%s\nsecond-%s' line line)"
          echo "got $S ${{ github.event.note }}"
`,
		"my action/action.yml": `runs:
  using: composite
  steps:
    - shell: bash
      run: |
        true
        echo 'héllo'
`,
		"my secrets.env": "# note\nWORD=götterfunken\nPEM=\"first-line\nsecond-line\"\n",
		"event.json":     "{\n\"note\": \"ünï\"\n}\n",
	}
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"clean": func(s string) string { return s },
		"BOM":   func(s string) string { return "\ufeff" + s },
		"CRLF":  crlf,
		"UTF-16": func(s string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(s))
			return encoded
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(t.TempDir(), "my prójéct")
			for path, text := range files {
				testenv.WriteFiles(t, dir, map[string]string{path: save(text)})
			}
			cmd := laptop.Command(t, dir, "run", "--secret-file", "my secrets.env", "-e", "event.json")
			cmd.Env = append(cmd.Env, "BATON_HOME="+filepath.Join(t.TempDir(), "my home"))
			stdout, stderr, code := testenv.OutputOf(cmd)
			if code != 0 {
				t.Errorf("exit code %d\n%s%s", code, stdout, stderr)
			}
			expect.Text(t, stdout, "[Prüfung 検査] héllo\n", "[Prüfung 検査] got *** ünï\n")
		})
	}
}

func TestBadFilesGetAPositionACauseAndAWayOut(t *testing.T) {
	testenv.Slow(t)
	const job = "on: push\njobs:\n  a:\n    runs-on: x\n"
	bomb := "on: push\nx0: &x0 [a,a,a,a,a,a,a,a,a,a]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("x%d: &x%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*x%d,", i-1), 10))
	}
	for name, c := range map[string]struct{ text, want string }{
		"tab":            {job + "\tsteps: []\n", `5:1: .*indented with a tab; indent with spaces`},
		"no-break space": {"on:\u00a0push\njobs:\n", `2:5: .*a no-break space follows`},
		"glued value":    {job + "    steps: [run: a]\n    env:\n      A:\u00a0b\n", `7:7: .*a no-break space follows`},
		"misspelt key": {
			"on: push\njobs:\n  a:\n    run-on: x\n    steps: [run: a]\n",
			`4:5: Unexpected value 'run-on'; did you mean 'runs-on'\?`,
		},
		"misspelt step": {job + "    steps:\n      - rnu: a\n", `6:9: Unexpected value 'rnu'; did you mean 'run'\?`},
		"misspelt event": {
			"on: pusg\njobs: {a: {runs-on: x, steps: [run: a]}}",
			`1:5: 'pusg' is not a valid event name; did you mean 'push'\?`,
		},
		"misspelt need": {
			job + "    steps: [run: a]\n  test: {needs: tset, runs-on: x, steps: [run: a]}\n",
			`6:17: .*unknown job 'tset'; did you mean 'test'\?`,
		},
		"cycle":      {job + "    needs: b\n  b: {needs: a, runs-on: x}\n", `3:3: .*cycle a -> b -> a`},
		"alias bomb": {bomb, `7:\d+: Maximum object size exceeded; with its aliases expanded`},
		"alias loop": {"on: &a [*a]\n", `1:9: The alias 'a' is inside the value that it names`},
		"oversized":  {job + strings.Repeat("# padding\n", 1<<20), `1:1: The maximum file size of 1048576 characters`},
		"Latin-1":    {job + "    name: caf\xe9\n", `5:14: .*save the file as plain UTF-8 text`},
		"merge key":  {job + "    <<: {}\n", `5:5: .*no YAML merge keys`},
		"empty":      {"# nothing\n", `1:1: The file is empty`},
		"no steps":   {job, `3:3: Job 'a' has no steps`},
		"bad cron": {
			"on: {schedule: [cron: '61 * * * *']}\njobs: {a: {runs-on: x, steps: [run: a]}}",
			`1:17: Invalid schedule`,
		},
		"calls itself": {"on: [push, workflow_call]\njobs: {a: {uses: ./.github/workflows/ci.yml}}", `2:18: .*calls itself`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := laptop.Repository(t, c.text)
			want := regexp.MustCompile(`^\.github/workflows/ci\.yml:` + c.want + `.*\n$`)
			if stdout, _, code := testenv.OutputOf(laptop.Command(t, dir, "check")); code != 1 || !want.MatchString(stdout) {
				t.Errorf("check: exit code %d, output %q", code, stdout)
			}
			if _, stderr, code := testenv.OutputOf(laptop.Command(t, dir, "run")); code != 2 || !want.MatchString(stderr) {
				t.Errorf("run: exit code %d, output %q", code, stderr)
			}
		})
	}
}
