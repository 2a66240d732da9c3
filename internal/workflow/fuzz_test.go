package workflow_test

import (
	"baton/internal/engine/plan"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/schema"
	"baton/internal/workflow/trigger"
	"errors"
	"testing"
)

func located(t *testing.T, err error) {
	t.Helper()
	problems, _ := errors.AsType[schema.Problems](err)
	if len(problems.Causes()) == 0 {
		t.Fatalf("an error with no cause: %#v", err)
	}
	for _, p := range problems {
		if p.Pos.File == "" || p.Pos.Line < 1 || p.Pos.Col < 1 {
			t.Fatalf("a problem with no position: %v", p)
		}
	}
}

// FuzzLoad checks that any text is either refused with a position, or plans to an end.
func FuzzLoad(f *testing.F) {
	f.Add(`on: {push: {paths: ['a?', '!**']}, schedule: [cron: '0 0 * * 7'], workflow_call: {inputs: {i: {type: number}}}}
jobs:
  a: &a
    runs-on: [x, "${{ matrix.v }}"]
    strategy: {matrix: {v: [1, .5], include: [{w: !!str 2}]}}
    steps: [{id: s, run: x, background: true}, wait: s]
  b: *a
  c: {needs: [a, b], if: always(), uses: $/.github/workflows/c.yml, concurrency: {group: "${{ github.ref }}x"}, secrets: inherit}
  d: {runs-on: {group: g}, env: {"${{ insert }}": "${{ fromJSON('{}') }}"}, steps: [parallel: [uses: a/b@c]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		read := func(workflow.Reference) (workflow.File, error) {
			return workflow.File{Text: "on: workflow_call\njobs: {a: {runs-on: x}}"}, nil
		}
		w, err := workflow.Loader{Read: read, Limits: workflow.DefaultLimits()}.Load("w.yml", text)
		if err != nil {
			located(t, err)
			return
		}
		if errs, _ := trigger.Validate(w); len(errs) > 0 {
			located(t, errs)
		}
		planner, err := plan.New(w, plan.Request{})
		if err != nil {
			located(t, err)
			return
		}
		planner.Preview(func(*plan.Place) map[string]string { return nil })
	})
}

func FuzzParseAction(f *testing.F) {
	f.Add(`inputs: {a: {default: '${{ github.ref }}'}}
runs: {using: composite, steps: [{run: x, shell: sh, if: inputs.a}, uses: ./b]}`)
	f.Add("runs: {using: node24, main: a.js, post: b.js, post-if: success()}")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := action.Parse("action.yml", text); err != nil {
			located(t, err)
		}
	})
}
