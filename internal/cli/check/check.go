// Package check finds mistakes in workflows and actions without running them.
package check

import (
	"baton/internal/base/once"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/source/project"
	"baton/internal/workflow/action"
	"baton/internal/workflow/schema"
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Diagnostic is an error, which GitHub would refuse, or a warning. Its JSON is stable.
type Diagnostic struct {
	// The position is embedded so that its fields are flattened into the JSON.
	schema.Pos
	Severity result.Severity `json:"severity"`
	Message  string          `json:"message"`
}

// Run checks the files. It returns an error only if one of them cannot be read.
func Run(files []string) ([]Diagnostic, error) {
	repositories, err := repositoriesOf(files)
	if err != nil {
		return nil, err
	}

	// A few workers share the files. A goroutine for each file would grow a deep stack anew each time.
	found := make([][]Diagnostic, len(files))
	var taken atomic.Int64
	work := func() error {
		for {
			i := int(taken.Add(1)) - 1
			if i >= len(files) {
				return nil
			}
			diagnostics, err := repositories[i].check(files[i])
			if err != nil {
				return err
			}
			found[i] = diagnostics
			repositories[i] = nil // What a repository remembers can be freed after its last file.
		}
	}
	var workers errgroup.Group
	for range runtime.GOMAXPROCS(0) {
		workers.Go(work)
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}

	all := slices.Concat(found...)
	slices.SortStableFunc(all, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Col-b.Col, cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(all), nil // The mistakes of a called workflow are found once for each caller.
}

// repositoriesOf returns the repository of each file. Neighbouring files of one repository share it.
func repositoriesOf(files []string) ([]*repository, error) {
	repositories := make([]*repository, len(files))
	for i, file := range files {
		if i > 0 && filepath.Dir(file) == filepath.Dir(files[i-1]) {
			repositories[i] = repositories[i-1]
			continue
		}
		p, err := project.Find(filepath.Dir(file))
		if err != nil {
			return nil, err
		}
		if i > 0 && repositories[i-1].project.Root == p.Root {
			repositories[i] = repositories[i-1]
		} else {
			repositories[i] = &repository{project: p}
		}
	}
	return repositories, nil
}

// repository remembers the actions that its workflows use.
type repository struct {
	project *project.Project
	actions once.Group[string, *action.Manifest]
}

func (r *repository) action(dir string) (*action.Manifest, error) {
	return r.actions.Do(context.Background(), dir, func() (*action.Manifest, error) {
		return action.Load(os.DirFS(filepath.Join(r.project.Root, dir)), dir)
	})
}

// check returns the errors and warnings of one file.
func (r *repository) check(file string) ([]Diagnostic, error) {
	l := linter{repository: r}
	err := l.file(file)
	problems, isMistake := errors.AsType[schema.Problems](err)
	if err != nil && !isMistake {
		return nil, err
	}

	mistakes := slices.Concat(l.mistakes, problems.Causes())
	return slices.Concat(r.diagnostics(result.Error, mistakes), r.diagnostics(result.Warning, l.warnings)), nil
}

func (r *repository) diagnostics(severity result.Severity, problems schema.Problems) []Diagnostic {
	var list []Diagnostic
	for _, problem := range problems {
		list = append(list, Diagnostic{Pos: r.project.Locate(problem.Pos), Severity: severity, Message: problem.Text()})
	}
	return list
}

// file reads a policy, an action or a workflow, whichever its path says that it is, and notes its warnings.
func (l *linter) file(file string) error {
	p := l.repository.project
	switch base := filepath.Base(file); {
	case base == path.Base(policy.File) && p.Name(file) == policy.File:
		return l.policyFile(p)
	case action.IsManifestFile(base) && path.Dir(p.Name(file)) != project.WorkflowDir:
		return l.actionFile(file, p.Name(file))
	}

	w, warnings, err := p.Load(file)
	l.warnings = warnings // A workflow with mistakes can have warnings too.
	if err != nil {
		return err
	}
	l.workflow(w)
	return nil
}
