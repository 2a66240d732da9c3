package workflow

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"slices"
	"testing"
)

func TestEachRuleOfScriptsMatchesItsExample(t *testing.T) {
	if err := slices.Concat(notCommands, reachesOut, failingEnds).Check(); err != nil {
		t.Error(err)
	}
}

func runStep(script string) *Step {
	return &Step{Kind: RunStep, Run: &schema.Node{Literal: expr.String(script)}}
}

func TestAStepOnlyJudgesIfItRunsNothingElse(t *testing.T) {
	for script, want := range map[string]bool{
		`test "$RESULTS" = "success success"`:                                                       true,
		"# Don't make it green.\nif [[ $A != success || ( $B == x ) ]]; then exit 1; fi":            true,
		"bad=$(echo \"$N\" | jq -r 'to_entries[] | select(.value.result != \"x\")')\n[ -z $bad ]":   true,
		"check() {\n  [ \"$2\" = success ] || { echo \"$1; make\" >&2; n=$((n+1)); }\n}\ncheck a b": true,
		"case \"$R\" in\n  success|skipped) echo ok ;;\n  *) exit 1 ;;\nesac":                       true,
		"all=(a b)\nfor r in \"${all[@]}\"; do\n  test $r = success\ndone":                          true,
		"python3 - <<'PY'\nimport json, os\nassert all(json.loads(os.environ['N']))\nPY":            true,
		"cat <<EOF >> \"$GITHUB_STEP_SUMMARY\"\nmake it so\nEOF\nexit 1":                            true,
		"{ echo a; echo b; } >> \"$GITHUB_OUTPUT\"":                                                 true,
		"echo 'Pull requests need green checks'; exit 1":                                            true,

		"make test":                             false,
		computed:                                false,
		`echo "$R"; ./notify`:                   false,
		`echo "it is $(curl -sf example.test)"`: false,
		"echo `date; make`":                     false,
		`"$TOOL" --check`:                       false,
		"R=$A pytest":                           false,
		"case $R in\n  failure) make clean ;;\nesac":     false,
		"echo $R\ntest -f report.xml":                    false,
		"echo $R\njq -e .ok results.json":                false,
		"python3 check.py":                               false,
		"python3 -c 'import subprocess; subprocess.x()'": false,
		"cat <<EOF\ntext\nEOF\nmake":                     false,
		"jq . <<< text\nmake":                            false,
	} {
		if got := runStep(script).OnlyJudges(); got != want {
			t.Errorf("OnlyJudges is %v for %q, whose commands are %q", got, script, commandsOf(script))
		}
	}
}

func TestAStepAlwaysFailsOnlyIfNothingGuardsItsEnd(t *testing.T) {
	for script, want := range map[string]bool{
		"./notify\nexit 1\n":            true,
		"false":                         true,
		"make || exit 1":                false,
		"if x; then\n  exit 1\nfi":      false,
		"make test && exit 0\nexit 1\n": false,
	} {
		if got := runStep(script).AlwaysFails(); got != want {
			t.Errorf("AlwaysFails is %v for %q", got, script)
		}
	}
}

func FuzzAnyScriptCanBeRead(f *testing.F) {
	f.Add("a=\"$(b `c` 'd')\\")
	f.Fuzz(func(t *testing.T, script string) {
		if slices.ContainsFunc(commandsOf(script), func(words []string) bool { return len(words) == 0 }) {
			t.Errorf("%q has an empty command", script)
		}
	})
}

func TestAResultThatIsOnlyPrintedDecidesNothing(t *testing.T) {
	for script, want := range map[string]bool{
		"echo \"Tests: $R\"\n[ -n \"$HOOK\" ]":        true,
		"echo \"$R; fine\" >> $SUMMARY; python3 r.py": true,
		"echo $R\n[ $R = success ]":                   false,
		"echo \"$R\" | grep -qv failure":              false,
		"python3 check.py":                            false,
	} {
		if got := runStep(script).OnlyPrints([]string{"R"}); got != want {
			t.Errorf("OnlyPrints is %v for %q", got, script)
		}
	}
}
