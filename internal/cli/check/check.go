// Package check finds mistakes in workflows and actions without running them.
package check

import (
	"baton/internal/base/once"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/schema"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	schema.Pos
	Severity result.Severity `json:"severity"`
	Message  string          `json:"message"`
}

// Files expands folders into the workflows and actions of the repositories at or below them.
func Files(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		found := []string{path}
		if info.IsDir() {
			if found, err = filesUnder(path); err != nil {
				return nil, err
			}
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s holds no workflow in %s, and no action.yml", path, project.WorkflowDir)
		}
		files = append(files, found...)
	}
	return files, nil
}

// filesUnder looks no further than .github in a repository, whose other folders may hold other people's code.
func filesUnder(dir string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	absolute, _ := filepath.Abs(dir)
	isRepository := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".github" })
	holdsWorkflows := filepath.Base(absolute) == "workflows" && filepath.Base(filepath.Dir(absolute)) == ".github"
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, entry.Name())
		switch {
		case !entry.IsDir():
			if action.IsManifestFile(name) || isPolicy(filepath.Join(absolute, name)) || holdsWorkflows && workflow.IsWorkflowFile(name) {
				files = append(files, path)
			}
		case name == ".github", !isRepository && name != ".git" && name != "node_modules":
			inner, innerErr := filesUnder(path)
			files = append(files, inner...)
			err = cmp.Or(err, innerErr)
		}
	}
	return files, err
}

// Run checks the files. Its error is for one that cannot be read.
func Run(files []string) ([]Diagnostic, error) {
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
		repositories[i] = (&repository{Project: p})
		if i > 0 && repositories[i-1].Root == p.Root {
			repositories[i] = repositories[i-1]
		}
	}
	// A goroutine for each file would grow a deep stack anew each time.
	found := make([][]Diagnostic, len(files))
	var workers errgroup.Group
	var taken atomic.Int64
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() (err error) {
			for i := taken.Add(1) - 1; i < int64(len(files)) && err == nil; i = taken.Add(1) - 1 {
				found[i], err = repositories[i].check(files[i])
				repositories[i] = nil // what it remembers can go with its last file
			}
			return err
		})
	}
	err := workers.Wait()
	all := slices.Concat(found...)
	slices.SortStableFunc(all, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Col-b.Col, cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(all), err // a called workflow is met more than once
}

// repository remembers the actions that its workflows use.
type repository struct {
	*project.Project
	actions once.Group[string, *action.Manifest]
}

func (r *repository) action(dir string) (*action.Manifest, error) {
	return r.actions.Do(context.Background(), dir, func() (*action.Manifest, error) {
		return action.Load(os.DirFS(filepath.Join(r.Root, dir)), dir)
	})
}

func (r *repository) check(file string) (_ []Diagnostic, err error) {
	p := r.Project
	l := linter{repository: r}
	switch base := filepath.Base(file); {
	case base == path.Base(policy.File) && p.Name(file) == policy.File:
		err = l.policyFile(p)
	case action.IsManifestFile(base) && path.Dir(p.Name(file)) != project.WorkflowDir:
		err = l.actionFile(file, p.Name(file))
	default:
		var w *workflow.Workflow
		w, l.warnings, err = p.Load(file)
		if err == nil {
			l.workflow(w)
		}
	}
	problems, isMistake := errors.AsType[schema.Problems](err)
	if err != nil && !isMistake {
		return nil, err
	}
	var diagnostics []Diagnostic
	for severity, list := range map[result.Severity]schema.Problems{
		result.Error:   append(l.mistakes, problems.Causes()...),
		result.Warning: l.warnings,
	} {
		for _, problem := range list {
			diagnostics = append(diagnostics, Diagnostic{p.Locate(problem.Pos), severity, problem.Text()})
		}
	}
	return diagnostics, nil
}
