// Package project finds and loads the workflow files in a folder.
package project

import (
	"baton/internal/base/suggest"
	"baton/internal/base/textfile"
	"baton/internal/workflow"
	"baton/internal/workflow/schema"
	"baton/internal/workflow/trigger"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// WorkflowDir is where GitHub looks for workflows.
const WorkflowDir = ".github/workflows"

// Project is a folder that holds, or could hold, WorkflowDir.
type Project struct {
	Root string
	// Remote reads a workflow of another repository. Nil leaves such calls unresolved.
	Remote workflow.Reader
	memo   workflow.Memo
}

// Find returns the nearest folder at or above dir that has workflows, looking no
// higher than the top of a git repository. If there is none, it is dir.
func Find(dir string) (*Project, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	if !isDir(dir) {
		return nil, fmt.Errorf("%s is not a folder", dir)
	}
	for at := dir; ; at = filepath.Dir(at) {
		if isDir(filepath.Join(at, WorkflowDir)) {
			return &Project{Root: at}, nil
		}
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil || at == filepath.Dir(at) {
			return &Project{Root: dir}, nil
		}
	}
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// WorkflowFiles lists the workflows in a folder.
func WorkflowFiles(dir string) []string {
	var files []string
	entries, _ := os.ReadDir(dir) // Callers say what was not found.
	for _, entry := range entries {
		if workflow.IsWorkflowFile(entry.Name()) && !entry.IsDir() {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

// ReadFile returns enough of a workflow or an action for its parser to judge it.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return textfile.Prefix(file, schema.ReadLimit)
}

// ReadCalled reads a workflow from the folder that holds a commit of another repository.
func ReadCalled(dir, commit string, target workflow.Reference) (workflow.File, error) {
	file, err := os.OpenInRoot(dir, filepath.FromSlash(target.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return workflow.File{}, errors.New("there is no such file")
	}
	if err != nil {
		return workflow.File{}, err
	}
	defer file.Close()
	text, err := textfile.Prefix(file, schema.ReadLimit)
	if err != nil {
		return workflow.File{}, err
	}
	return workflow.File{Text: text, Commit: commit}, nil
}

// Name returns what positions call a file: its path from the root. If that cannot be told, it returns file as it is.
func (p *Project) Name(file string) string {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return file
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(absolute))
	if err != nil {
		return file
	}
	name, err := filepath.Rel(p.Root, filepath.Join(dir, filepath.Base(absolute)))
	if err != nil {
		return file
	}
	return filepath.ToSlash(name)
}

// Load parses a workflow file with those that it calls, and refuses what GitHub would.
// A mistake in a file gives schema.Problems. The warnings concern `on`.
func (p *Project) Load(file string) (w *workflow.Workflow, warnings schema.Problems, err error) {
	text, err := ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	return load(p.Name(file), text, p.read, &p.memo)
}

func load(name, text string, read workflow.Reader, memo *workflow.Memo) (*workflow.Workflow, schema.Problems, error) {
	w, err := workflow.Loader{Read: read, Limits: workflow.DefaultLimits(), Memo: memo}.Load(name, text)
	if err != nil {
		return nil, nil, err
	}
	problems, warnings := trigger.Validate(w)
	for _, each := range w.WithCalled() {
		for _, job := range each.Jobs {
			if job.Call == nil && len(job.Steps) == 0 {
				problems.Addf(job.Pos, "Job '%s' has no steps and calls no workflow", job.ID)
			}
		}
	}
	return w, warnings, problems.Err()
}

func (p *Project) read(target workflow.Reference) (workflow.File, error) {
	if target.Place == workflow.InRepository {
		if p.Remote == nil {
			return workflow.File{}, workflow.ErrUnavailable
		}
		return p.Remote(target)
	}
	text, err := ReadFile(filepath.Join(p.Root, target.Path))
	if errors.Is(err, fs.ErrNotExist) {
		message := "there is no such file"
		if hint := p.Suggest(target.Path); hint != "" {
			message += "; " + hint
		}
		return workflow.File{}, errors.New(message)
	}
	if err != nil {
		return workflow.File{}, err
	}
	return workflow.File{Text: text}, nil
}

// Suggest returns a hint that names the workflow file closest to a missing one, or "".
func (p *Project) Suggest(missing string) string {
	var names []string
	for _, file := range WorkflowFiles(filepath.Join(p.Root, WorkflowDir)) {
		names = append(names, filepath.Base(file))
	}
	return suggest.Hint(filepath.Base(missing), names)
}

// Locate returns a position with a path that can be opened from the current folder.
func (p *Project) Locate(pos schema.Pos) schema.Pos {
	inAnotherRepository := strings.Contains(pos.File, ".yml@") || strings.Contains(pos.File, ".yaml@")
	if !inAnotherRepository && !filepath.IsAbs(pos.File) {
		pos.File = shortestPath(filepath.Join(p.Root, pos.File))
	}
	return pos
}

// shortestPath returns an absolute path as seen from the current folder, if that is shorter.
func shortestPath(absolute string) string {
	here, err := os.Getwd()
	if err != nil {
		return absolute
	}
	here, err = filepath.EvalSymlinks(here)
	if err != nil {
		return absolute
	}
	relative, err := filepath.Rel(here, absolute)
	if err != nil || len(relative) >= len(absolute) {
		return absolute
	}
	return relative
}
