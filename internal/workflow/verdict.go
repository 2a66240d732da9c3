package workflow

import (
	"baton/internal/workflow/schema"
	"slices"
	"strings"
)

// computed stands for an expression in a script.
const computed = "COMPUTED"

// maxVerdict bounds the scripts that are read. No gate is nearly as long.
const maxVerdict = 32 << 10

// harmless are the programs that only print, compare or reshape the text that they are given.
const harmless = `: [ [[ awk break cat column continue cut date declare done echo esac exit export false fi for function grep head jq local ` +
	`printf read readonly return sed set shift sort tee test tr true uniq wc write-error write-host write-output throw`

// reachesOut are the signs that a harmless program, or a script in another language, depends on more than what the step was given.
var reachesOut = []rule{
	{pattern(`(?:\btest|\[|&&|\|\|) +(?:! +)?-[defrsx] `), "It tests a file.", "test -f report.xml"},
	{pattern(`\b(?:cat|grep|jq|awk|sed|head|wc)\b[^\n|;>]* [\w./-]+\.[a-z]{2,5}(?:[\s;)]|$)`), "It reads a file.", "grep -q PASS out/report.txt"},
	{pattern(`\b(?:subprocess|urllib|pathlib|(?:requests|socket)\.\w|http\.client|os\.system|os\.path|open\()`), "Python runs a program, or reads something.", "subprocess.run(['make'])"},
	{pattern(`\b(?:await|require\(|fetch\(|github\.(?:rest|graphql|request|paginate)|exec\.)`), "JavaScript calls a service or a program.", "await github.rest.issues.create()"},
}

var (
	inlineProgram = pattern(`^(?:python[\d.]*|node) (?:-[ce] |-$|(?:- )?<<)`)
	function      = pattern(`(?m)^\s*(?:function +([\w-]+)|([\w-]+) *\(\))`)
)

// failingEnds are the last lines with which a script fails in any case.
var failingEnds = []rule{
	{pattern(`(?:^|[\n;])\s*(?:exit [1-9]\d*|false);?\s*$`), "The shell's last command fails.", "echo no; exit 1"},
	{pattern(`(?:^|\n)\s*echo [^\n|&]*&& *exit [1-9]\d*\s*$`), "The echo before it always succeeds.", "echo no && exit 1"},
	{pattern(`(?:^|\n)(?:core\.setFailed\(|throw )[^\n]*\s*$`), "JavaScript's last statement fails.", "core.setFailed('no')"},
}

// OnlyJudges reports whether the step does nothing but look at the values that it is given, print, and pass or fail.
// Such a step cannot fail for a reason outside the workflow.
func (s *Step) OnlyJudges() bool {
	switch {
	case s.Kind == RunStep && isTestOfResults(s.Run):
		return true
	case s.Kind == RunStep:
		script := s.Run.Outline(computed)
		return staysWithin(script) && (isInAnotherLanguage(s) || runsNothing(script))
	case strings.EqualFold(s.Uses.Repository, "actions/github-script"):
		return staysWithin(s.With.Get("script").Outline(computed))
	default:
		return strings.EqualFold(s.Uses.Repository, "re-actors/alls-green")
	}
}

// isTestOfResults reports whether a script is one expression on the results of needs, which the shell runs as true or false.
func isTestOfResults(script *schema.Node) bool {
	if !script.Is(schema.Expression) || strings.TrimSpace(script.Outline(computed)) != computed {
		return false
	}
	return !slices.ContainsFunc(script.Expr.References(), func(path []string) bool {
		return !strings.EqualFold(path[0], "needs") || !strings.EqualFold(path[len(path)-1], "result")
	})
}

// printing matches a statement that prints, and the pipe after it if there is one.
var printing = pattern(`(?m)(?:^|;)[ \t]*(?:echo|printf) (?:"[^"]*"|'[^']*'|[^;|&\n"'])*\|?`)

// OnlyPrints reports whether a step's script shows its expressions and some variables, and neither decides by them nor passes them on.
func (s *Step) OnlyPrints(variables []string) bool {
	script := s.Run.Outline(computed)
	if s.Kind != RunStep || len(script) > maxVerdict {
		return false
	}
	rest := printing().ReplaceAllStringFunc(script, func(statement string) string {
		if strings.HasSuffix(statement, "|") || strings.Contains(statement, "$(") {
			return statement
		}
		return ""
	})
	// A variable that the script does not name is there for a program that it runs.
	isUsed := func(name string) bool { return mentions(rest, name) || !mentions(script, name) }
	return !strings.Contains(rest, computed) && !slices.ContainsFunc(variables, isUsed)
}

// AlwaysFails reports whether the step's script ends with the likes of "exit 1", so that it fails whatever else it does.
func (s *Step) AlwaysFails() bool {
	script := s.Run.Outline(computed) + s.With.Get("script").Outline(computed)
	return matchesAny(failingEnds, script) && !strings.Contains(script, "exit 0")
}

func staysWithin(script string) bool {
	return len(script) <= maxVerdict && !matchesAny(reachesOut, script)
}

func isInAnotherLanguage(s *Step) bool {
	return strings.HasPrefix(s.Shell.Text(), "python") || strings.HasPrefix(s.Shell.Text(), "node")
}

// runsNothing reports whether a shell script has only harmless commands, its own functions and inline programs.
func runsNothing(script string) bool {
	allowed := strings.Fields(harmless)
	for _, match := range function().FindAllStringSubmatch(script, -1) {
		allowed = append(allowed, strings.ToLower(match[1]+match[2]))
	}
	for _, words := range commandsOf(script) {
		isAllowed := slices.Contains(allowed, strings.ToLower(words[0]))
		if !isAllowed && !inlineProgram().MatchString(strings.Join(words, " ")) {
			return false
		}
	}
	return true
}
