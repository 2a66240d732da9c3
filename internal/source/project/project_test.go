package project_test

import (
	"baton/internal/engine/result"
	"baton/internal/source/project"
	"baton/internal/testenv"
	"baton/internal/workflow"
	"baton/internal/workflow/schema"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

const (
	callee = "{on: workflow_call, jobs: {a: {runs-on: x, steps: [{run: echo}]}}}"
	ciFile = project.WorkflowDir + "/ci.yml"
)

func calling(target string) string { return "{on: push, jobs: {call: {uses: " + target + "}}}" }

func newProject(t *testing.T, files map[string]string) *project.Project {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	testenv.WriteFiles(t, root, files)
	return &project.Project{Root: root}
}

func TestFindLooksUpwardButNotOutOfARepository(t *testing.T) {
	root := newProject(t, map[string]string{ciFile: "", "src/deep/a": "", "vendor/.git": "", "vendor/lib/a": ""}).Root
	for from, want := range map[string]string{".": ".", "src/deep": ".", "vendor/lib": "vendor/lib"} {
		found, err := project.Find(filepath.Join(root, from))
		if err != nil || found.Root != filepath.Join(root, want) {
			t.Errorf("from %s: %+v, %v", from, found, err)
		}
	}
	if _, err := project.Find(filepath.Join(root, "src/deep/a")); err == nil {
		t.Error("a file is taken for a folder")
	}
}

func TestLoadReadsCalledWorkflowsAndNamesMistakes(t *testing.T) {
	for text, want := range map[string]string{
		calling("./.github/workflows/build.yml"): "",
		calling("./.github/workflows/biuld.yml"): "there is no such file; did you mean 'build.yml'",
		"{on: push, jobs: {idle: {runs-on: x}}}": "Job 'idle' has no steps and calls no workflow",
	} {
		p := newProject(t, map[string]string{ciFile: text, project.WorkflowDir + "/build.yml": callee})
		_, _, err := p.Load(filepath.Join(p.Root, ciFile))
		if want == "" {
			if err != nil {
				t.Errorf("%s: %v", text, err)
			}
			continue
		}
		problems, ok := errors.AsType[schema.Problems](err)
		if !ok || problems[0].Pos.File != ciFile || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q in %s, got %v", text, want, ciFile, err)
		}
	}
}

func TestABundleLoadsFromJSONWithoutItsSources(t *testing.T) {
	const text = `
on: push
jobs:
  up: {uses: a/up/.github/workflows/w.yml@v1}
  down: {uses: a/down/.github/workflows/w.yml@v1}`
	gathered, _, err := project.Gather(ciFile, text, func(target workflow.Reference) (workflow.File, error) {
		if target.Repository == "a/down" {
			return workflow.File{}, &result.Fault{Cause: result.CauseNetwork, Message: "no answer"}
		}
		return workflow.File{Text: callee}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	stored, err := json.Marshal(gathered)
	if err != nil {
		t.Fatal(err)
	}
	var bundle project.Bundle
	if err := json.Unmarshal(stored, &bundle); err != nil {
		t.Fatal(err)
	}

	w, err := bundle.Load()
	if err != nil {
		t.Fatal(err)
	}
	if all := w.WithCalled(); len(all) != 2 {
		t.Errorf("want the workflow and the one that it could call, got %d workflows", len(all))
	}
	if fault := bundle.Unavailable["a/down/.github/workflows/w.yml@v1"]; fault == nil || fault.Cause != result.CauseNetwork {
		t.Errorf("the unavailable workflows are %v", bundle.Unavailable)
	}
}

func TestAMisnamedPolicyIsAnErrorButAMissingOneIsNot(t *testing.T) {
	if _, err := newProject(t, nil).Policy(); err != nil {
		t.Error(err)
	}
	_, err := newProject(t, map[string]string{project.MisnamedPolicy: ""}).Policy()
	if err == nil || !strings.Contains(err.Error(), "Baton reads only .github/baton.yml") {
		t.Error(err)
	}
}

func TestLocateGivesAPathFromTheCurrentFolder(t *testing.T) {
	p := newProject(t, map[string]string{"src/a": ""})
	t.Chdir(filepath.Join(p.Root, "src"))
	for file, want := range map[string]string{
		ciFile:                           filepath.Join("..", ciFile),
		"a/b/.github/workflows/w.yml@v1": "a/b/.github/workflows/w.yml@v1",
	} {
		if got := p.Locate(schema.Pos{File: file}).File; got != want {
			t.Errorf("%s is located at %s", file, got)
		}
	}
}
