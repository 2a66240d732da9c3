package triggers

import (
	"baton/internal/engine/policy"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Limits on the files of one commit's folder of workflows.
const (
	maxWorkflowFiles = 1000
	maxWorkflowBytes = 16 << 20
	// largeTree is the size from which commits take turns to be read.
	largeTree = 1 << 20
)

// tree is what one commit has under .github. It never changes. The trunk is the tree of the default branch.
type tree struct {
	head  git.Commit
	texts map[string]string
	// size is that of all the texts.
	size int64
	// workflows returns the outlines of the workflow files, in the order of their paths.
	workflows func() []workflowFile
}

// readTree reads a commit. For the commit "", as in an empty repository, the tree has no files.
func (s *Service) readTree(ctx context.Context, repositoryID int64, commit string) (*tree, error) {
	key := treeKey{repositoryID: repositoryID, commit: commit}
	if t, ok := s.trees.get(key); ok {
		return t, nil
	}

	t := &tree{}
	t.workflows = sync.OnceValue(func() []workflowFile { return s.parseWorkflows(t.texts) })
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
		if err := s.readTexts(ctx, mirror, t); err != nil {
			return nil, err
		}
	}
	s.trees.add(key, t)
	return t, nil
}

// readTexts gives a tree its files. If its workflows are past the limits, it gets only its policy, and a mistake in their place.
func (s *Service) readTexts(ctx context.Context, mirror git.Mirror, t *tree) error {
	const folder = project.WorkflowDir + "/"
	extent, err := mirror.Measure(ctx, t.head.ID, folder)
	if err != nil {
		return err
	}
	paths := []string{policy.File, project.MisnamedPolicy}
	if extent.Files <= maxWorkflowFiles && extent.Bytes <= maxWorkflowBytes {
		paths = append(paths, folder)
	} else {
		const refusal = "%s has %d files of %d bytes, and may have %d files of %d MiB in all; remove some, or move them elsewhere"
		mistake := fmt.Errorf(refusal, project.WorkflowDir, extent.Files, extent.Bytes, maxWorkflowFiles, maxWorkflowBytes>>20)
		t.workflows = func() []workflowFile { return refusedFolder(mistake) }
	}

	read := func() error {
		t.texts, err = mirror.Read(ctx, t.head.ID, paths...)
		for _, text := range t.texts {
			t.size += int64(len(text))
		}
		return err
	}
	if extent.Bytes > largeTree {
		return inTurn(ctx, s.largeFiles, read)
	}
	return read()
}

// memory estimates the most that the tree takes, with the outlines of its workflows.
func (t *tree) memory() int64 {
	return int64(len(t.head.Message)) + t.size + min(t.size*memoryPerTextByte, maxTriggersMemory)
}

// readTrunk reads the default branch, as of the last push that the server has acted on.
func (s *Service) readTrunk(ctx context.Context, repository repos.Repository) (*tree, error) {
	commit, err := repository.Tip(ctx, s.db, repository.DefaultRef())
	if err != nil {
		return nil, fmt.Errorf("find the default branch of %s: %w", repository.Name, err)
	}
	return s.readTree(ctx, repository.ID, commit)
}

// file returns one of the tree's workflow files. It reports false if there is none at the path.
func (t *tree) file(path string) (workflowFile, bool) {
	for _, f := range t.workflows() {
		if f.path == path || f.path == project.WorkflowDir { // A folder that is refused stands for each of its files.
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

// define loads one of an occasion's workflows with those that it calls, and the policy of the trunk.
// It adds each file's memory to a share before it spends it.
func (s *Service) define(ctx context.Context, memory *share, o occasion, file workflowFile) (defined, error) {
	if err := memory.take(ctx, file.memory); err != nil {
		return defined{}, err
	}
	var d defined
	var lack error
	read := func(target workflow.Reference) (workflow.File, error) {
		called, needs, err := s.readCalled(ctx, o, target, &d)
		if err == nil && lack == nil {
			lack = memory.take(ctx, needs)
		}
		return called, cmp.Or(lack, err)
	}
	d.definition.Bundle, d.definition.Workflow, d.mistake = project.Gather(file.path, o.tree.texts[file.path], read)
	d.definition.Policy, d.definition.Unreadable = o.trunk.policy()
	return d, lack
}

// readCalled returns a called workflow, and the memory that it needs. It adds to d what the user should know of its fetch.
func (s *Service) readCalled(
	ctx context.Context, o occasion, target workflow.Reference, d *defined,
) (workflow.File, int64, error) {
	if target.Place != workflow.InRepository {
		text, found := o.tree.texts[target.Path]
		if !found {
			return workflow.File{}, 0, errors.New("there is no such file")
		}
		file, _ := o.tree.file(target.Path)
		return workflow.File{Text: text}, file.memory, nil
	}

	fetched, err := s.mirrors.FetchAction(ctx, o.repository.ID, target)
	if err != nil {
		return workflow.File{}, 0, err
	}
	if fetched.Notice != "" && !slices.Contains(d.notices, fetched.Notice) {
		d.notices = append(d.notices, fetched.Notice)
	}
	called, err := project.ReadCalled(fetched.Dir, fetched.Commit, target)
	if err != nil {
		return workflow.File{}, 0, err
	}
	return called, s.parseFile(target, called.Text).memory, nil
}
