package check

import (
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Files expands folders into the workflows and actions of the repositories at or below them.
func Files(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			files = append(files, path)
			continue
		}

		found, err := filesUnder(path)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s holds no workflow in %s, and no action.yml", path, project.WorkflowDir)
		}
		files = append(files, found...)
	}
	return files, nil
}

// filesUnder lists the workflows, actions and policies in a folder and below it.
// Of a repository's folders it enters only .github, because the others may hold other people's code.
func filesUnder(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("find the full path of %s: %w", dir, err)
	}
	isRepository := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".github" })

	var files []string
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		switch {
		case !entry.IsDir():
			if isCheckable(absolute, name) {
				files = append(files, path)
			}
		case name == ".github", !isRepository && name != ".git" && name != "node_modules":
			inner, err := filesUnder(path)
			if err != nil {
				return nil, err
			}
			files = append(files, inner...)
		}
	}
	return files, nil
}

// isCheckable reports whether a file is an action, a policy or a workflow. The path of its folder must be absolute.
func isCheckable(dir, name string) bool {
	if action.IsManifestFile(name) || isPolicy(filepath.Join(dir, name)) {
		return true
	}
	holdsWorkflows := filepath.Base(dir) == "workflows" && filepath.Base(filepath.Dir(dir)) == ".github"
	return holdsWorkflows && workflow.IsWorkflowFile(name)
}
