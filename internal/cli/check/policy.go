package check

import (
	"baton/internal/base/suggest"
	"baton/internal/engine/policy"
	"baton/internal/source/project"
	"baton/internal/workflow/schema"
	"path/filepath"
	"strings"
)

func isPolicy(path string) bool {
	return strings.HasSuffix(filepath.ToSlash(path), "/"+policy.File)
}

// policyFile warns of a rule for a job that no workflow has, which would silently limit nothing.
func (l *linter) policyFile(p *project.Project) error {
	// A policy with a wrong value still has its keys, which are worth checking.
	rules, err := p.Policy()
	l.policyJobs(p, rules.JobKeys)
	return err
}

func (l *linter) policyJobs(p *project.Project, keys []*schema.Node) {
	var ids []string
	for _, file := range project.WorkflowFiles(filepath.Join(p.Root, project.WorkflowDir)) {
		w, _, err := p.Load(file)
		if err != nil {
			return // The jobs of this file are not known. Its own check says why.
		}
		for _, job := range w.Jobs {
			ids = append(ids, job.ID)
		}
	}

	for _, key := range keys {
		if !containsFold(ids, key.Text()) {
			l.warn(key.Pos, suggest.Hint(key.Text(), ids), "No workflow here has a job '%s'", key.Text())
		}
	}
}
