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
	"maps"
	"path"
	"slices"
	"sync"
)

type treeKey struct {
	repository int64
	commit     string
}

// tree is what one commit has under .github. It never changes.
type tree struct {
	head  git.Commit
	texts map[string]string
	// workflows parses them all, by path, without their calls.
	workflows func() []candidate
}

// candidate is a workflow file, or what is wrong with it.
type candidate struct {
	path     string
	workflow *workflow.Workflow
	mistake  error
}

// tree reads a commit. For "", as in an empty repository, it has nothing.
func (in *Intake) tree(ctx context.Context, repository int64, commit string) (*tree, error) {
	key := treeKey{repository, commit}
	if t, ok := in.trees.Get(key); ok {
		return t, nil
	}
	t := &tree{}
	if mirror := in.Depot.Mirror(repository); commit != "" {
		err := in.Have(ctx, repository, commit)
		if err == nil {
			t.head, err = mirror.Commit(ctx, commit)
		}
		if err == nil {
			t.texts, err = mirror.Read(ctx, t.head.ID, project.WorkflowDir+"/", policy.File, project.MisnamedPolicy)
		}
		if err != nil {
			return nil, err
		}
	}
	t.workflows = sync.OnceValue(func() (all []candidate) {
		for _, name := range slices.Sorted(maps.Keys(t.texts)) {
			if path.Dir(name) == project.WorkflowDir && workflow.IsWorkflowFile(name) {
				w, err := workflow.Parse(workflow.Reference{
					Place: workflow.InSameRepository,
					Path:  name,
				}, workflow.File{Text: t.texts[name]})
				all = append(all, candidate{name, w, err})
			}
		}
		return all
	})
	in.trees.Add(key, t)
	return t, nil
}

// Have fetches a commit that the mirror lacks: a pull request's, or one that another server has seen.
func (in *Intake) Have(ctx context.Context, repositoryID int64, commit string) error {
	mirror := in.Depot.Mirror(repositoryID)
	if !git.IsCommitID(commit) {
		return git.ErrNoCommit
	} else if mirror.Has(ctx, commit) {
		return nil
	}
	return in.fill(ctx, repositoryID, commit)
}

// Mirrored fetches a repository whose mirror is missing, or behind what another server has acted on.
func (in *Intake) Mirrored(ctx context.Context, repositoryID int64) error {
	mirror := in.Depot.Mirror(repositoryID)
	if mirror.Exists() {
		if !in.DB.Shared() {
			return nil
		}
		known, knownErr := repos.Repository{ID: repositoryID}.Refs(ctx, in.DB)
		if held, err := mirror.Refs(ctx); cmp.Or(knownErr, err) != nil || maps.Equal(known, held) {
			return cmp.Or(knownErr, err)
		}
		_ = in.fill(ctx, repositoryID) // it may as well be ahead, and then has all that is needed
		return nil
	}
	return in.fill(ctx, repositoryID)
}

func (in *Intake) fill(ctx context.Context, repositoryID int64, commits ...string) error {
	repository, err := repos.RepositoryByID(ctx, in.DB, repositoryID)
	if err != nil {
		return err
	}
	upstream, err := in.upstream(ctx, repository)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, fetchTimeout)
	defer stop()
	return in.Depot.Mirror(repositoryID).Fetch(ctx, upstream, commits...)
}

// listens reports whether one of the tree's files is a workflow for an event.
func (t *tree) listens(path, event string) bool {
	return slices.ContainsFunc(t.workflows(), func(c candidate) bool {
		return c.path == path && c.mistake == nil && c.workflow.Event(event) != nil
	})
}

// trunk reads the default branch, as last acted on.
func (in *Intake) trunk(ctx context.Context, repository repos.Repository) (*tree, error) {
	commit, err := repository.Tip(ctx, in.DB, repository.DefaultRef())
	if err != nil {
		return nil, err
	}
	return in.tree(ctx, repository.ID, commit)
}

func (t *tree) policy() (string, error) {
	text, present := t.texts[policy.File]
	if _, misnamed := t.texts[project.MisnamedPolicy]; misnamed && !present {
		return "", project.ErrMisnamedPolicy()
	}
	return text, nil
}

// define loads one of a tree's workflows with those that it calls, and the policy of the trunk. Its error is the user's mistake.
func (in *Intake) define(ctx context.Context, repository int64, t, trunk *tree, file string, notices *[]string) (d scheduler.Definition, mistake error) {
	d.Bundle, d.Workflow, mistake = project.Gather(file, t.texts[file], func(target workflow.Reference) (workflow.File, error) {
		if text, ok := t.texts[target.Path]; ok && target.Place != workflow.InRepository {
			return workflow.File{Text: text}, nil
		} else if target.Place != workflow.InRepository {
			return workflow.File{}, errors.New("there is no such file")
		}
		fetched, err := in.Depot.Fetch(ctx, repository, target)
		if err != nil {
			return workflow.File{}, err
		}
		if fetched.Notice != "" && !slices.Contains(*notices, fetched.Notice) {
			*notices = append(*notices, fetched.Notice)
		}
		return project.ReadCalled(fetched.Dir, fetched.Commit, target)
	})
	d.Policy, d.Unreadable = trunk.policy()
	return d, mistake
}
