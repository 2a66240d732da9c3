package workflow

import (
	"strings"
	"testing"
)

func TestAMemoSharesTheParsingButNotTheCalls(t *testing.T) {
	const middle = "on: workflow_call\njobs: {a: {runs-on: x, steps: [run: a]}, b: {uses: ./.github/workflows/leaf.yml}}"
	var memo Memo
	load := func(leafJob string) *Workflow {
		read := func(target Reference) (File, error) {
			if strings.HasSuffix(target.Path, "middle.yml") {
				return File{Text: middle, Commit: leafJob}, nil
			}
			return File{Text: "on: workflow_call\njobs: {" + leafJob + ": {runs-on: x, steps: [run: a]}}"}, nil
		}
		loader := Loader{Read: read, Limits: DefaultLimits(), Memo: &memo}
		w, err := loader.Load("top.yml", "on: push\njobs: {a: {uses: ./.github/workflows/middle.yml}}")
		if err != nil {
			t.Fatal(err)
		}
		return w.Jobs[0].Call.Workflow
	}
	first := load("one")
	second := load("two")
	if first.Jobs[0] != second.Jobs[0] {
		t.Error("the same text was parsed twice")
	}
	for want, w := range map[string]*Workflow{"one": first, "two": second} {
		if got := w.Jobs[1].Call.Workflow.Jobs[0].ID; got != want || w.Commit != want {
			t.Errorf("the load that read %q has the job %q and the commit %q", want, got, w.Commit)
		}
	}
}
