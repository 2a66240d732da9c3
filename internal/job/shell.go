package job

import (
	"baton/internal/base/shellwords"
	"baton/internal/sandbox"
	"fmt"
	"strings"
)

// scriptPlaceholder stands for the script's path in a shell's arguments.
const scriptPlaceholder = "{0}"

// shell is how to run a script.
type shell struct {
	program string
	// args hold scriptPlaceholder.
	args      []string
	extension string
	// prologue and epilogue go before and after the script.
	prologue, epilogue string
}

// parseShell reads a `shell` key: a known name, or a command line with {0}.
func parseShell(text string) (shell, error) {
	words, err := shellwords.Split(text)
	if err != nil || len(words) == 0 {
		return shell{}, fmt.Errorf("Invalid shell '%s'", text)
	}
	sh := knownShell(words[0])
	sh.program = words[0]

	_, commandLine, _ := strings.Cut(strings.TrimSpace(text), " ")
	isCmd := strings.TrimSuffix(strings.ToLower(sh.program), ".exe") == "cmd"
	if isCmd && commandLine != "" {
		sh.args = []string{commandLine} // The line keeps its quotes, which cmd reads in its own way.
	} else if len(words) > 1 {
		sh.args = words[1:]
	}
	if !strings.Contains(strings.Join(sh.args, " "), scriptPlaceholder) {
		return shell{}, fmt.Errorf("Invalid shell '%s'", text)
	}
	return sh, nil
}

// knownShell returns the settings of a shell that GitHub knows by name. Any other program has none.
func knownShell(program string) shell {
	switch strings.ToLower(program) {
	case "bash":
		return shell{args: []string{"--noprofile", "--norc", "-e", "-o", "pipefail", "{0}"}, extension: ".sh"}
	case "sh":
		return shell{args: []string{"-e", "{0}"}, extension: ".sh"}
	case "python":
		return shell{args: []string{"{0}"}, extension: ".py"}
	case "pwsh", "powershell":
		return shell{
			// GitHub's command ends at the semicolon, which turns every failure's code into 1.
			args:      []string{"-command", ". '{0}'; if (!$?) { exit $(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }) }"},
			extension: ".ps1",
			prologue:  "$ErrorActionPreference = 'stop'\n",
			epilogue:  "\nif (Test-Path -LiteralPath variable:\\LASTEXITCODE) { exit $LASTEXITCODE }\n",
		}
	case "cmd":
		return shell{
			args:      []string{"/D", "/E:ON", "/V:OFF", "/S", "/C", `"CALL "{0}""`},
			extension: ".cmd",
			prologue:  "@echo off\n",
		}
	}
	return shell{}
}

// defaultShells lists what to try for a step that names no shell. None has pipefail.
func defaultShells(layout sandbox.Layout) []string {
	if layout.OS == sandbox.Windows {
		return []string{"pwsh", "powershell"}
	}
	if layout.Container != nil {
		return []string{"sh"}
	}
	return []string{"bash -e {0}", "sh"}
}

// fileContent returns what the file of a script must hold for this shell.
func (sh shell) fileContent(script string, onWindows bool) []byte {
	text := sh.prologue + script + sh.epilogue
	if onWindows && sh.extension != ".sh" {
		text = strings.ReplaceAll(text, "\r\n", "\n")
		text = strings.ReplaceAll(text, "\n", "\r\n")
		if sh.extension == ".ps1" {
			text = "\ufeff" + text // Without a byte order mark, Windows PowerShell 5 does not read UTF-8.
		}
	}
	return []byte(text)
}

// argsFor returns the shell's arguments for the script at a path.
func (sh shell) argsFor(path string) []string {
	args := make([]string, len(sh.args))
	for i, arg := range sh.args {
		replacement := path
		if sh.extension == ".ps1" && strings.Contains(arg, "'{0}'") {
			replacement = strings.ReplaceAll(path, "'", "''") // A path can hold a quote, as in C:\Users\O'Brien.
		}
		args[i] = strings.ReplaceAll(arg, scriptPlaceholder, replacement)
	}
	return args
}
