package workflow

import (
	"baton/internal/base/pattern"
	"baton/internal/workflow/schema"
	"slices"
	"strings"
)

// computed stands for an expression in a script.
const computed = "COMPUTED"

// maxVerdict bounds the size of the scripts that are read, in bytes. No step that only judges is nearly as long.
const maxVerdict = 32 << 10

// harmless are the programs that only print, compare or reshape the text that they are given.
const harmless = `: [ [[ awk break cat column continue cut date declare done echo esac exit export false fi for function ` +
	`grep head jq local printf read readonly return sed set shift sort tee test tr true uniq wc ` +
	`write-error write-host write-output throw`

// reachesOut are the signs that a script depends on more than what its step was given.
// They apply to harmless programs, and to scripts in other languages.
var reachesOut = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?:\btest|\[|&&|\|\|) +(?:! +)?-[defrsx] `),
		Reason:  "It tests a file.",
		Example: "test -f report.xml",
	},
	{
		Pattern: pattern.Lazy(`\b(?:cat|grep|jq|awk|sed|head|wc)\b[^\n|;>]* [\w./-]+\.[a-z]{2,5}(?:[\s;)]|$)`),
		Reason:  "It reads a file.",
		Example: "grep -q PASS out/report.txt",
	},
	{
		Pattern: pattern.Lazy(`\b(?:subprocess|urllib|pathlib|(?:requests|socket)\.\w|http\.client|os\.system|os\.path|open\()`),
		Reason:  "Python runs a program, or reads something.",
		Example: "subprocess.run(['make'])",
	},
	{
		Pattern: pattern.Lazy(`\b(?:await|require\(|fetch\(|github\.(?:rest|graphql|request|paginate)|exec\.)`),
		Reason:  "JavaScript calls a service or a program.",
		Example: "await github.rest.issues.create()",
	},
}

var (
	// inlineProgram matches a command that gives Python or Node its program in the script itself, such as `python3 -c`.
	inlineProgram = pattern.Lazy(`^(?:python[\d.]*|node) (?:-[ce] |-$|(?:- )?<<)`)
	// function matches the definition of a shell function. One of its two groups is the name.
	function = pattern.Lazy(`(?m)^\s*(?:function +([\w-]+)|([\w-]+) *\(\))`)
)

// failingEnds are the last lines with which a script fails in any case.
var failingEnds = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?:^|[\n;])\s*(?:exit [1-9]\d*|false);?\s*$`),
		Reason:  "The shell's last command fails.",
		Example: "echo no; exit 1",
	},
	{
		Pattern: pattern.Lazy(`(?:^|\n)\s*echo [^\n|&]*&& *exit [1-9]\d*\s*$`),
		Reason:  "The echo before it always succeeds.",
		Example: "echo no && exit 1",
	},
	{
		Pattern: pattern.Lazy(`(?:^|\n)(?:core\.setFailed\(|throw )[^\n]*\s*$`),
		Reason:  "JavaScript's last statement fails.",
		Example: "core.setFailed('no')",
	},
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
var printing = pattern.Lazy(`(?m)(?:^|;)[ \t]*(?:echo|printf) (?:"[^"]*"|'[^']*'|[^;|&\n"'])*\|?`)

// OnlyPrints reports whether a step's script does nothing with its expressions and the given variables but print them.
// Such a script neither decides by them nor passes them on.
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
	return failingEnds.Matches(script) && !strings.Contains(script, "exit 0")
}

// staysWithin reports whether a script shows no sign of using more than what its step was given.
func staysWithin(script string) bool {
	return len(script) <= maxVerdict && !reachesOut.Matches(script)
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
