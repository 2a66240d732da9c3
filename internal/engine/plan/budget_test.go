package plan_test

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"strings"
	"testing"
)

const (
	step       = "runs-on: x, steps: [run: x]"
	callsInner = "uses: ./.github/workflows/inner.yml"
	takesText  = "on: {workflow_call: {inputs: {text: {type: string}}}}\n"
)

// played is a run in which every job has passed as soon as it started.
type played struct {
	*plan.Planner
	started int
	// written counts the bytes of the parts that had to be stored.
	written int
}

// play runs the jobs of a workflow that may call another. Each job has the outputs that a function gives for its key.
func play(t *testing.T, jobs, inner string, outputs func(key string) map[string]string) played {
	t.Helper()
	files := map[string]string{".github/workflows/ci.yml": "on: push\njobs:\n" + jobs, ".github/workflows/inner.yml": inner}
	planner, err := plan.New(load(t, files, "ci.yml"), plan.Request{})
	expect.NoError(t, err)

	run := played{Planner: planner}
	var running []string
	for {
		for _, decision := range planner.Advance() {
			if decision.Action == plan.Start {
				running = append(running, decision.Leg.Key)
			}
		}
		expect.NoError(t, planner.Changes(func(part plan.Part) { run.written += len(part.JSON) }))
		if planner.Size() > plan.Budget {
			t.Fatalf("the plan has grown to %d bytes", planner.Size())
		}
		if len(running) == 0 {
			return run
		}
		planner.Finish(running[0], result.Job{Conclusion: result.Success, Outputs: outputs(running[0])})
		running = running[1:]
		run.started++
	}
}

func noOutputs(string) map[string]string { return nil }

func outputOfFirst(text string) func(string) map[string]string {
	return func(key string) map[string]string {
		if key == "first" {
			return map[string]string{"out": text}
		}
		return nil
	}
}

// firstFault returns the message of the first leg that has one.
func (p played) firstFault() string {
	for place := range p.Legs() {
		if place.Leg.Fault != nil {
			return place.Leg.Fault.Message
		}
	}
	return ""
}

func TestWhatMultipliesPastALimitFailsWithItsName(t *testing.T) {
	testenv.Slow(t)
	const (
		budget = "would pass its budget of 64 MiB"
		work   = "expressions handle too much data"
		first  = "  first: {" + step + "}\n"
		out    = "needs.first.outputs.out"
	)
	matrix := sample.Matrix(256)
	large := strings.Repeat("x", 900_000)
	for name, c := range map[string]struct{ jobs, inner, output, want string }{
		"names that an expression builds": {
			jobs: fmt.Sprintf("  a: {name: \"${{ %s }}\", %s, %s}", sample.Repeated(3<<20), matrix, step),
			want: work,
		},
		"inputs that differ in each call": {
			jobs: fmt.Sprintf("%s  a: {needs: first, %s, %s, with: {text: '${{ matrix.n }}${{ %s }}'}}",
				first, matrix, callsInner, out),
			inner:  takesText + "jobs: {b: {" + step + "}}",
			output: large,
			want:   budget,
		},
		"a value that every leg of a matrix includes": {
			jobs: fmt.Sprintf("%s  a: {needs: first, strategy: {matrix: {n: %s, include: [more: '${{ %s }}']}}, %s}",
				first, sample.Numbers(256), out, step),
			output: large,
			want:   budget,
		},
		"matrices within matrices": {
			jobs:  fmt.Sprintf("  a: {%s, %s}", matrix, callsInner),
			inner: fmt.Sprintf("%sjobs: {b: {%s, %s}}", takesText, matrix, step),
			want:  budget,
		},
		"a search that every leg repeats": {
			jobs: fmt.Sprintf("%s  a: {needs: first, name: '${{ %s }}', %s, %s}",
				first, strings.Repeat("contains("+out+", 1) || ", 300)+"0", matrix, step),
			output: large,
			want:   work,
		},
		"JSON of very many values": {
			jobs:   fmt.Sprintf("%s  a: {needs: first, if: 'fromJSON(%s)', %s}", first, out, step),
			output: "[" + strings.Repeat("0,", 450_000) + "0]",
			want:   "JSON has more than",
		},
		"exclusions that hold no scalar": {
			jobs: first + "  a: {needs: first, strategy: {matrix: '${{ fromJSON(" + out + ") }}'}, " + step + "}",
			output: fmt.Sprintf(`{"n": %s, "m": %[1]s, "exclude": [{"n": [%s[]]}]}`,
				sample.Numbers(256), strings.Repeat("[],", 1000)),
			want: "too many combinations",
		},
		"a matrix value of very many objects": {
			jobs:   first + "  a: {needs: first, strategy: {matrix: {v: [k: '${{ fromJSON(" + out + ") }}']}}, " + step + "}",
			output: "[" + strings.Repeat("{},", 150_000) + "0]",
			want:   budget,
		},
		"exclusions that every combination is compared with": {
			jobs: fmt.Sprintf(
				"%s  a: {needs: first, strategy: {matrix: {n: %[2]s, m: %[2]s, exclude: '${{ fromJSON(%s) }}'}}, %s}",
				first, sample.Numbers(256), out, step),
			output: "[" + strings.Repeat(`{"n": -1},`, 500) + `{"m": 0}, {"n": {}}]`,
			want:   "too many combinations",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := play(t, c.jobs, c.inner, outputOfFirst(c.output))
			expect.Equal(t, result.Failure, run.Conclusion())
			expect.Text(t, run.firstFault(), c.want)
		})
	}
}

func TestOutputsPastTheBudgetFailTheirJobAndASmallJobStillRuns(t *testing.T) {
	jobs := fmt.Sprintf("  a: {strategy: {fail-fast: false, matrix: {n: %s}}, %s}\n  last: {needs: a, if: always(), %[2]s}",
		sample.Numbers(80), step)
	run := play(t, jobs, "", func(key string) map[string]string {
		if key == "last" {
			return nil
		}
		return map[string]string{key: key + strings.Repeat("x", 1_000_000)}
	})
	expect.Equal(t, result.Success, run.Place("a[60]").Leg.Conclusion)
	expect.Text(t, run.Place("a[70]").Leg.Fault.Message, "would pass its budget")
	expect.Equal(t, result.Success, run.Place("last").Leg.Conclusion)
}

func TestAnInputThatManyCallsShareIsKeptOnce(t *testing.T) {
	jobs := fmt.Sprintf("  first: {%s}\n  a: {needs: first, %s, %s, with: {text: '${{ needs.first.outputs.out }}'}}",
		step, sample.Matrix(256), callsInner)
	run := play(t, jobs, takesText+"jobs: {b: {"+step+"}}", outputOfFirst(strings.Repeat("x", 900_000)))
	expect.Equal(t, result.Success, run.Conclusion())
	expect.Equal(t, 900_000, len(run.Contexts(run.Place("a[255]/b")).Value().At("inputs", "text").String()))
	if run.written > 2<<20 {
		t.Errorf("%d bytes were written", run.written)
	}
}

func TestEveryLegMayLookInALongListOfFiles(t *testing.T) {
	const changed = "${{ contains(fromJSON(needs.first.outputs.out), format('packages/p{0}/package.json', matrix.n)) }}"
	jobs := fmt.Sprintf("  first: {%s}\n  a: {needs: first, %s, name: %q, %[1]s}", step, sample.Matrix(256), changed)
	files := "[" + strings.Repeat(`"packages/service-00001/src/index.ts",`, 12_000) + `"packages/P7/package.json"]`
	run := play(t, jobs, "", outputOfFirst(files))
	expect.Equal(t, result.Success, run.Conclusion())
	expect.Equal(t, "true", run.Place("a[7]").Leg.Name)
}

func TestLongNamesAndMessagesAreCut(t *testing.T) {
	long := sample.Repeated(100_000)
	jobs := fmt.Sprintf("  a: {name: \"${{ %s }}\", %s}\n  b: {if: \"${{ format(format('{{{0}', %[1]s)) }}\", %[2]s}", long, step)
	run := play(t, jobs, "", noOutputs)
	expect.Equal(t, plan.MaxName, len(run.Place("a").Leg.Name))
	if message := run.firstFault(); len(message) > 2000 || !strings.Contains(message, "format string is invalid") {
		t.Errorf("the message has %d bytes: %.100s", len(message), message)
	}
}

func TestTheBytesStoredForAJobDoNotGrowWithItsRun(t *testing.T) {
	perJob := func(calls int) int {
		run := play(t, fmt.Sprintf("  a: {%s, %s}", sample.Matrix(calls), callsInner), sample.Chain(10), noOutputs)
		expect.Equal(t, 10*calls, run.started)
		return run.written / run.started
	}
	if small, large := perJob(20), perJob(200); large > small*11/10 {
		t.Errorf("a job costs %d bytes in a run of 200, and %d in a run of 2,000", small, large)
	}
}
