package plan_test

import (
	"baton/internal/engine/plan"
	"baton/internal/workflow"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func load(t rapid.TB, files map[string]string, name string) *workflow.Workflow {
	t.Helper()
	read := func(ref workflow.Reference) (workflow.File, error) {
		if text, ok := files[ref.Path]; ok {
			return workflow.File{Text: text}, nil
		}
		return workflow.File{}, os.ErrNotExist
	}
	w, err := workflow.Loader{
		Read:   read,
		Limits: workflow.DefaultLimits(),
	}.Load(".github/workflows/"+name, files[".github/workflows/"+name])
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestPreview(t *testing.T) {
	const called = "on: {workflow_call: {inputs: {flag: {type: boolean}}}}\nconcurrency: inner\njobs: {in: {runs-on: x}}"
	for name, c := range map[string]struct {
		jobs string
		want []string
	}{
		"names show leaves, and not what include adds": {
			jobs: `
  a:
    runs-on: x
    strategy:
      matrix:
        v: [3.10, {os: arm, tags: [p, ~]}]
        include: [{v: 3.1, extra: hidden}, {new: shown, v: z}]`,
			want: []string{"a (3.1)", "a (arm, p)", "a (z, shown)"},
		},
		"a name with an expression gets no suffix": {
			jobs: `
  a:
    name: n${{ matrix.v }}/${{ strategy.job-total }}
    runs-on: x
    strategy: {matrix: {v: [1, 2]}}`,
			want: []string{"n1/2", "n2/2"},
		},
		"long names are cut": {
			jobs: `
  a: {runs-on: x, strategy: {matrix: {v: [` + strings.Repeat("é", 120) + `]}}}`,
			want: []string{"a (" + strings.Repeat("é", 94) + "..."},
		},
		"exclude compares with ==, and in part": {
			jobs: `
  a:
    runs-on: x
    strategy:
      matrix:
        v: [1, 2]
        o: [{k: A, l: b}, {k: c}]
        exclude: [{v: "1"}, {o: {k: a}}]`,
			want: []string{"a (2, c)"},
		},
		"with all excluded one job is left": {
			jobs: `
  a: {runs-on: x, strategy: {matrix: {v: [1], exclude: [v: 1]}}}`,
			want: []string{"a"},
		},
		"a skip reaches past always()": {
			jobs: `
  a: {if: false, runs-on: x}
  b: {needs: a, if: always(), runs-on: x}
  c: {needs: b, runs-on: x}`,
			want: []string{"a: its condition is false", "b", "c: a job that it needs did not succeed"},
		},
		"an unknown condition defers all that depends on its result": {
			jobs: `
  a: {runs-on: x, outputs: {o: '${{ steps.s.outputs.o }}', fixed: yes}}
  b: {needs: a, if: needs.a.outputs.o, runs-on: x}
  c: {needs: b, runs-on: x}
  d: {needs: [a, b], if: "always() && needs.a.outputs.fixed == 'yes'", runs-on: x}`,
			want: []string{"a", "b: it depends on an output", "c: it depends on an output", "d"},
		},
		"text is no boolean": {
			jobs: `
  a: {uses: ./.github/workflows/called.yml, with: {flag: "${{ format('true') }}"}}`,
			want: []string{"a: Unexpected value 'true'"},
		},
		"a call cannot wait for its own group": {
			jobs: `
  a: {uses: ./.github/workflows/called.yml, concurrency: INNER}`,
			want: []string{
				"a: Deadlock: concurrency group 'inner' is already held by the workflow or job that this one is part of",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{
				".github/workflows/w.yml":      "on: push\njobs:" + c.jobs,
				".github/workflows/called.yml": called,
			}
			planner, err := plan.New(load(t, files, "w.yml"), plan.Request{})
			if err != nil {
				t.Fatal(err)
			}
			planner.Preview(func(*plan.Place) map[string]string { return nil })
			var got []string
			for place := range planner.Legs() {
				line := place.Leg.Name + ": " + place.Leg.Reason
				if place.Leg.Fault != nil {
					line += place.Leg.Fault.Message
				}
				got = append(got, strings.TrimSuffix(line, ": "))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAFullQueueTurnsTheNewcomerAway(t *testing.T) {
	groups := plan.Groups{}
	queue := workflow.Concurrency{Group: "g", Queue: true}
	for run := range 102 {
		held, displaced := groups.Acquire(plan.Member{Run: run}, queue)
		if held != (run == 0) || (len(displaced) > 0) != (run == 101) {
			t.Fatalf("entry %d: held %t, displaced %v", run, held, displaced)
		}
	}
	if next, promoted := groups.Release(plan.Member{}, "G"); !promoted || next.Run != 1 {
		t.Errorf("after the holder comes %v, %t", next, promoted)
	}
}
