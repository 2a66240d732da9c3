package triggers

import (
	"baton/internal/engine/policy"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
)

type treeKey struct {
	repositoryID int64
	commit       string
}

// tree is what one commit has under .github. It never changes. The trunk is the tree of the default branch.
type tree struct {
	head  git.Commit
	texts map[string]string
	// workflows returns the workflow files, parsed but without the workflows that they call, in the order of their paths.
	workflows func() []workflowFile
}

// workflowFile is a parsed workflow, or what is wrong with its file.
type workflowFile struct {
	path     string
	workflow *workflow.Workflow
	mistake  error
}

// on returns what the file says under `on` about an event. It is nil if the file is invalid, or does not listen for the event.
func (f workflowFile) on(event string) *workflow.Event {
	if f.mistake != nil {
		return nil
	}
	return f.workflow.Event(event)
}

// readTree reads a commit. For the commit "", as in an empty repository, the tree has no files.
func (s *Service) readTree(ctx context.Context, repositoryID int64, commit string) (*tree, error) {
	key := treeKey{repositoryID: repositoryID, commit: commit}
	if t, ok := s.trees.Get(key); ok {
		return t, nil
	}

	t := &tree{}
	if commit != "" {
		if err := s.mirrors.Have(ctx, repositoryID, commit); err != nil {
			return nil, err
		}
		mirror := s.mirrors.Of(repositoryID)
		var err error
		t.head, err = mirror.Commit(ctx, commit)
		if err != nil {
			return nil, err
		}
		t.texts, err = mirror.Read(ctx, t.head.ID, project.WorkflowDir+"/", policy.File, project.MisnamedPolicy)
		if err != nil {
			return nil, err
		}
	}
	t.workflows = sync.OnceValue(t.parseWorkflows)
	s.trees.Add(key, t)
	return t, nil
}

// readTrunk reads the default branch, as of the last push that the server has acted on.
func (s *Service) readTrunk(ctx context.Context, repository repos.Repository) (*tree, error) {
	commit, err := repository.Tip(ctx, s.db, repository.DefaultRef())
	if err != nil {
		return nil, fmt.Errorf("find the default branch of %s: %w", repository.Name, err)
	}
	return s.readTree(ctx, repository.ID, commit)
}

func (t *tree) parseWorkflows() []workflowFile {
	var files []workflowFile
	for _, name := range slices.Sorted(maps.Keys(t.texts)) {
		if path.Dir(name) != project.WorkflowDir || !workflow.IsWorkflowFile(name) {
			continue
		}
		location := workflow.Reference{Place: workflow.InSameRepository, Path: name}
		parsed, mistake := workflow.Parse(location, workflow.File{Text: t.texts[name]})
		files = append(files, workflowFile{path: name, workflow: parsed, mistake: mistake})
	}
	return files
}

// file returns one of the tree's workflow files. It reports false if there is none at the path.
func (t *tree) file(path string) (workflowFile, bool) {
	for _, f := range t.workflows() {
		if f.path == path {
			return f, true
		}
	}
	return workflowFile{}, false
}

// on returns what one of the tree's files says about an event, or nil.
func (t *tree) on(path, event string) *workflow.Event {
	f, found := t.file(path)
	if !found {
		return nil
	}
	return f.on(event)
}

// policy returns the text of baton.yml, which is "" if there is none. Its error is the user's mistake.
func (t *tree) policy() (string, error) {
	text, present := t.texts[policy.File]
	_, misnamed := t.texts[project.MisnamedPolicy]
	if misnamed && !present {
		return "", project.ErrMisnamedPolicy()
	}
	return text, nil
}

// defined is a workflow that has been loaded for a run.
type defined struct {
	definition scheduler.Definition
	// notices are what the user should know about the called workflows that were fetched.
	notices []string
	// mistake is the user's, and keeps the workflow from running.
	mistake error
}

// define loads one of a tree's workflows with those that it calls, and the policy of the trunk.
func (s *Service) define(ctx context.Context, repositoryID int64, t, trunk *tree, file string) defined {
	var d defined
	readCalled := func(target workflow.Reference) (workflow.File, error) {
		if target.Place != workflow.InRepository {
			text, found := t.texts[target.Path]
			if !found {
				return workflow.File{}, errors.New("there is no such file")
			}
			return workflow.File{Text: text}, nil
		}

		fetched, err := s.mirrors.FetchAction(ctx, repositoryID, target)
		if err != nil {
			return workflow.File{}, err
		}
		if fetched.Notice != "" && !slices.Contains(d.notices, fetched.Notice) {
			d.notices = append(d.notices, fetched.Notice)
		}
		return project.ReadCalled(fetched.Dir, fetched.Commit, target)
	}
	d.definition.Bundle, d.definition.Workflow, d.mistake = project.Gather(file, t.texts[file], readCalled)
	d.definition.Policy, d.definition.Unreadable = trunk.policy()
	return d
}
