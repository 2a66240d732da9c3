package job

import (
	"baton/internal/base/logs"
	"baton/internal/base/shellwords"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
)

// runDefaults is `defaults.run`, which does not reach into composite actions.
type runDefaults struct{ shell, directory string }

// shell is how to run a script.
type shell struct {
	program string
	// args hold {0} for the script's path.
	args                          []string
	extension, prologue, epilogue string
}

// parseShell reads a `shell` key: a known name, or a command line with {0}.
func parseShell(text string) (shell, error) {
	words, err := shellwords.Split(text)
	if err != nil || len(words) == 0 {
		return shell{}, fmt.Errorf("Invalid shell '%s'", text)
	}
	sh := shell{program: words[0]}
	switch strings.ToLower(words[0]) {
	case "bash":
		sh.args = []string{"--noprofile", "--norc", "-e", "-o", "pipefail", "{0}"}
		sh.extension = ".sh"
	case "sh":
		sh.args = []string{"-e", "{0}"}
		sh.extension = ".sh"
	case "python":
		sh.args = []string{"{0}"}
		sh.extension = ".py"
	case "pwsh", "powershell":
		// GitHub's command ends at the semicolon, which turns every failure's code into 1.
		sh.args = []string{"-command", ". '{0}'; if (!$?) { exit $(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }) }"}
		sh.extension = ".ps1"
		sh.prologue = "$ErrorActionPreference = 'stop'\n"
		sh.epilogue = "\nif (Test-Path -LiteralPath variable:\\LASTEXITCODE) { exit $LASTEXITCODE }\n"
	case "cmd":
		sh.args = []string{"/D", "/E:ON", "/V:OFF", "/S", "/C", `"CALL "{0}""`}
		sh.extension = ".cmd"
		sh.prologue = "@echo off\n"
	}
	if _, line, _ := strings.Cut(strings.TrimSpace(text), " "); line != "" && strings.TrimSuffix(strings.ToLower(words[0]), ".exe") == "cmd" {
		sh.args = []string{line} // with its quotes, which cmd reads in its own way
	} else if len(words) > 1 {
		sh.args = words[1:]
	}
	if !strings.Contains(strings.Join(sh.args, " "), "{0}") {
		return shell{}, fmt.Errorf("Invalid shell '%s'", text)
	}
	return sh, nil
}

// defaultShells lists what to try for a step that names no shell. None has pipefail.
func (r *runner) defaultShells() []string {
	if r.layout.OS == sandbox.Windows {
		return []string{"pwsh", "powershell"}
	}
	if r.layout.Container != nil {
		return []string{"sh"}
	}
	return []string{"bash -e {0}", "sh"}
}

func (s *stage) runScript(ctx context.Context) error {
	script, scriptErr := s.task.Run.Eval(s)
	named, shellErr := s.task.Shell.Eval(s)
	directory, directoryErr := s.task.WorkingDirectory.Eval(s)
	if err := cmp.Or(scriptErr, shellErr, directoryErr); err != nil {
		return err
	}
	var defaults runDefaults
	if s.frame.owner == nil {
		defaults = s.defaults
	} else {
		s.log(s.record.Number, logs.GroupMarker, s.displayName())
		defer s.log(s.record.Number, logs.EndGroupMarker, "")
	}
	candidates := s.defaultShells()
	if chosen := cmp.Or(named.Text(), defaults.shell); chosen != "" {
		candidates = []string{chosen}
	}
	dir := s.absolute(cmp.Or(directory.Text(), defaults.directory))
	var sh shell
	for _, candidate := range candidates {
		var err error
		if sh, err = parseShell(candidate); err != nil {
			return s.mistake(err.Error(), "name bash, sh, python, pwsh, powershell or cmd, or give a command with {0} for the script")
		}
		if err := s.runWith(ctx, sh, script.Text(), dir); !errors.Is(err, sandbox.ErrNotFound) {
			return err
		}
	}
	return s.mistake(fmt.Sprintf("The shell '%s' is not on the job's PATH", sh.program), "install it, or name another under 'shell'")
}

func (s *stage) runWith(ctx context.Context, sh shell, script, dir string) error {
	path := filepath.Join(s.layout.Temp, "step"+s.fileSet().suffix+sh.extension)
	text := sh.prologue + s.withToken(ctx, script)[0] + sh.epilogue
	if s.layout.OS == sandbox.Windows && sh.extension != ".sh" {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
		if sh.extension == ".ps1" {
			text = "\ufeff" + text // without which Windows PowerShell 5 does not read UTF-8
		}
	}
	process := sandbox.Command{Program: sh.program, Dir: dir, Files: map[string][]byte{path: []byte(text)}}
	for _, arg := range sh.args {
		if strings.Contains(arg, "'{0}'") && sh.extension == ".ps1" { // as under C:\Users\O'Brien
			arg = strings.ReplaceAll(arg, "{0}", strings.ReplaceAll(path, "'", "''"))
		}
		process.Args = append(process.Args, strings.ReplaceAll(arg, "{0}", path))
	}
	if s.debug {
		s.trace(sh.program + " " + strings.Join(process.Args, " ") + "\n" + script)
	}
	return s.execute(ctx, process)
}

// trace logs what only ACTIONS_STEP_DEBUG asks for.
func (s *stage) trace(text string) {
	if s.debug {
		s.log(s.record.Number, logs.DebugMarker, text)
	}
}

// absolute resolves a path against the workspace.
func (r *runner) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	} else if strings.HasPrefix(filepath.ToSlash(path), "/") { // on Windows, the top of the same drive
		return filepath.Clean(filepath.VolumeName(r.layout.Workspace) + path)
	}
	return filepath.Join(r.layout.Workspace, path)
}

// inWorkspace returns a path relative to the workspace, with slashes, if it lies there.
func (r *runner) inWorkspace(path string) (string, bool) {
	rel, err := filepath.Rel(r.layout.Workspace, r.absolute(path))
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}

// relative shortens a path that lies in the workspace.
func (r *runner) relative(path string) string {
	if rel, inside := r.inWorkspace(path); inside {
		return rel
	}
	return path
}

func (r *runner) stat(path string) (fs.FileInfo, error) {
	return fs.Stat(r.sandbox.FS(filepath.Dir(path)), filepath.Base(path))
}

func (r *runner) open(path string) (fs.File, error) {
	return r.sandbox.FS(filepath.Dir(path)).Open(filepath.Base(path))
}

// isMissing is false for a folder that only cannot be reached, as in a container that is gone.
func (r *runner) isMissing(folder string) bool {
	info, err := fs.Stat(r.sandbox.FS(folder), ".")
	_, lost := errors.AsType[*result.Fault](err)
	return !lost && (err != nil || !info.IsDir())
}

func (r *runner) isFolder(path string) bool {
	info, err := fs.Stat(r.sandbox.FS(path), ".")
	return err == nil && info.IsDir()
}
