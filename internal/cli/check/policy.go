package check

import (
	"baton/internal/base/suggest"
	"baton/internal/engine/policy"
	"baton/internal/source/project"
	"path/filepath"
	"slices"
	"strings"
)

func isPolicy(path string) bool {
	return strings.HasSuffix(filepath.ToSlash(path), "/"+policy.File)
}

// policyFile warns of a rule for a job that no workflow has, which would silently limit nothing.
func (l *linter) policyFile(p *project.Project) error {
	rules, err := p.Policy()
	var ids []string
	for _, file := range project.WorkflowFiles(filepath.Join(p.Root, project.WorkflowDir)) {
		w, _, loadErr := p.Load(file)
		if loadErr != nil {
			return err // that file's own check says why
		}
		for _, job := range w.Jobs {
			ids = append(ids, job.ID)
		}
	}
	for _, key := range rules.JobKeys {
		if !slices.ContainsFunc(ids, func(id string) bool { return strings.EqualFold(id, key.Text()) }) {
			l.warn(key.Pos, suggest.Hint(key.Text(), ids), "No workflow here has a job '%s'", key.Text())
		}
	}
	return err
}
