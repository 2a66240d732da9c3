//go:build unix

package job

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"baton/internal/testenv"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// statefulJob leaves something in each part of a Progress, and uses it in a later step.
const statefulJob = `
on: push
env: {WHERE: first}
jobs:
  a:
    runs-on: x
    defaults: {run: {shell: sh, working-directory: "${{ env.WHERE }}"}}
    outputs:
      built: ${{ steps.build.outputs.file }}
      hidden: ${{ steps.build.outputs.hidden }}
    steps:
      - working-directory: .
        run: mkdir first && cp -R "$ACTIONS/a/outer" local && cp "$ACTIONS/matcher.json" .
        env: {ACTIONS: "${{ vars.ACTIONS }}"}
      - {uses: a/keeper@v1, with: {name: top}}
      - id: build
        run: |
          printf 'WHERE=second\nproxy=lower\nPROXY=upper\n' >> "$GITHUB_ENV"
          mkdir old new
          echo 'echo tool: old' > old/tool; echo 'echo tool: new' > new/tool; chmod +x old/tool new/tool
          printf '%s\n' "$PWD/old" "$PWD/new" >> "$GITHUB_PATH"
          echo ::add-mask::learnt-secret
          printf 'file=app.bin\nhidden=learnt-secret\n' >> "$GITHUB_OUTPUT"
          echo ::add-matcher::matcher.json
          echo first/new/tool >> "$GITHUB_ARTIFACTS"
          echo built >> "$GITHUB_STEP_SUMMARY"
      - {uses: ./local, with: {name: local}}
      - {uses: a/outer@v1, with: {name: fetched}}
      - {id: flaky, run: exit 3, continue-on-error: true}
      - name: use
        run: |
          tool
          echo "env: $proxy $PROXY $WHERE in $(basename "$PWD")"
          echo "steps: ${{ steps.build.outputs.file }} ${{ steps.flaky.outcome }} ${{ steps.flaky.conclusion }}"
          echo "masked: learnt-secret ${{ secrets.GIVEN }}"
          echo "LINT too long"
          exit 7
      - {name: skipped, run: echo not reached}
      - {name: rescue, if: failure(), run: 'echo "status: ${{ job.status }}"'}
`

// actionFiles holds the actions of statefulJob. Its JavaScript is shell, since the test's Node is sh.
var actionFiles = map[string]string{
	"a/keeper/action.yml": "{inputs: {name: {}}, runs: {using: node24, pre: pre.js, main: main.js, post: post.js}}",
	"a/keeper/pre.js":     `echo "early=pre" >> "$GITHUB_STATE"`,
	"a/keeper/main.js":    `echo "kept=$INPUT_NAME" >> "$GITHUB_STATE"; echo "said=$INPUT_NAME!" >> "$GITHUB_OUTPUT"`,
	"a/keeper/post.js":    `echo "post: $INPUT_NAME [$STATE_early] [$STATE_kept]"`,
	"a/outer/action.yml": `
inputs: {name: {}}
runs:
  using: composite
  steps:
    - {id: one, uses: a/keeper@v1, with: {name: "${{ inputs.name }}"}}
    - {uses: a/keeper@v1, with: {name: "${{ steps.one.outputs.said }}"}}`,
	"matcher.json": `{"problemMatcher": [{"owner": "lint", "pattern": [{"regexp": "^LINT (.*)$", "message": 1}]}]}`,
}

// bench runs jobs on the host. It is also their observer, and their source of actions, Node and services.
type bench struct {
	t       *testing.T
	actions string
	workDir string

	mu  sync.Mutex
	log strings.Builder
}

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{t: t, actions: t.TempDir(), workDir: t.TempDir()}
	testenv.WriteFiles(t, b.actions, actionFiles)
	return b
}

func (*bench) Step(result.Step) {}

func (*bench) Replay(io.Writer) {}

// Log leaves out the lines that name an action's commit, which each try repeats.
func (b *bench) Log(step int, lines []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for line := range strings.Lines(string(lines)) {
		if !strings.HasPrefix(line, "Using ") {
			fmt.Fprintf(&b.log, "%d %s", step, line)
		}
	}
}

func (b *bench) takeLog() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := b.log.String()
	b.log.Reset()
	return text
}

func (b *bench) Fetch(_ context.Context, ref workflow.Reference) (Fetched, error) {
	return Fetched{Dir: filepath.Join(b.actions, ref.Repository)}, nil
}

func (*bench) Find(context.Context, int) (Program, error) { return Program{Path: "/bin/sh"}, nil }

func (*bench) Grant(*Spec) (Grant, error) {
	return Grant{Address: "127.0.0.1:1", Token: "service-token", Revoke: func() error { return nil }}, nil
}

func (b *bench) spec(text string) *Spec {
	b.t.Helper()
	w, err := workflow.Loader{Limits: workflow.DefaultLimits()}.Load("w.yml", text)
	if err != nil {
		b.t.Fatal(err)
	}
	contexts := expr.NewObject()
	contexts.Set("github", expr.NewObject().SetString("repository", "a/b").Value())
	contexts.Set("vars", expr.NewObject().SetString("ACTIONS", b.actions).Value())
	return &Spec{
		Workflow: w,
		Job:      w.Jobs[0],
		Leg:      plan.Leg{TimeoutMinutes: 2, CancelTimeoutMinutes: 1},
		Contexts: contexts,
		Secrets:  expr.NewObject().SetString("GIVEN", "given-secret"),
	}
}

// withMachine calls use with a machine that gives every try the same host sandbox, and then removes that sandbox.
func (b *bench) withMachine(use func(Machine)) {
	b.t.Helper()
	executor := &keepingExecutor{host: &host.Executor{WorkDir: b.workDir, Environ: os.Environ()}}
	defer func() {
		if err := executor.Close(); err != nil {
			b.t.Error(err)
		}
	}()
	use(Machine{Executor: executor, Actions: b, Node: b, Services: b})
}

// keepingExecutor opens one sandbox, and keeps it until the executor itself is closed.
type keepingExecutor struct {
	host *host.Executor
	box  sandbox.Sandbox
}

// keptSandbox is a sandbox that a try cannot close.
type keptSandbox struct{ sandbox.Sandbox }

func (keptSandbox) Close() error { return nil }

func (e *keepingExecutor) Open(ctx context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	if e.box == nil {
		box, err := e.host.Open(ctx, request)
		if err != nil {
			return nil, err
		}
		e.box = box
	}
	return keptSandbox{e.box}, nil
}

func (e *keepingExecutor) Close() error {
	if err := e.box.Close(); err != nil {
		return err
	}
	return e.host.Close()
}

// newTry starts a try that shares nothing with earlier ones but the machine. It parses the workflow anew.
func (b *bench) newTry(text string, machine Machine, progress *Progress) *try {
	return newTry(b.t.Context(), b.t.Context(), b.spec(text), machine, b, progress)
}

// advanceOnce takes a job one step on in a try of its own, and returns the progress as read back from JSON.
func (b *bench) advanceOnce(text string, machine Machine, progress *Progress) *Progress {
	b.t.Helper()
	try := b.newTry(text, machine, progress)
	loop, err := try.open()
	if err != nil {
		b.t.Fatal(err)
	}
	loop.advance(try.clock.lifetime)
	try.close()

	stored, err := json.Marshal(progress)
	if err != nil {
		b.t.Fatal(err)
	}
	var restored Progress
	if err := json.Unmarshal(stored, &restored); err != nil {
		b.t.Fatal(err)
	}
	return &restored
}

func TestAJobThatIsStoppedAfterEachStepEndsAsOneThatRanStraightThrough(t *testing.T) {
	b := newBench(t)
	var straight, continued result.Job
	b.withMachine(func(machine Machine) {
		straight = Run(t.Context(), t.Context(), b.spec(statefulJob), machine, b)
	})
	straightLog := b.takeLog()

	b.withMachine(func(machine Machine) {
		progress := newProgress()
		for progress.Next.Phase != PhaseDone {
			progress = b.advanceOnce(statefulJob, machine, progress)
		}
		continued = b.newTry(statefulJob, machine, progress).run()
	})
	continuedLog := b.takeLog()

	measurements := cmp.Options{
		cmpopts.IgnoreFields(result.Job{}, "Started", "Ended"),
		cmpopts.IgnoreFields(result.Step{}, "Started", "Ended", "Usage", "Samples"),
	}
	if diff := cmp.Diff(straight, continued, measurements); diff != "" {
		t.Errorf("the results differ:\n%s", diff)
	}
	if diff := cmp.Diff(straightLog, continuedLog); diff != "" {
		t.Errorf("the logs differ:\n%s", diff)
	}
	checkStatefulJob(t, continued, continuedLog)
}

// checkStatefulJob makes sure that each piece of state has really reached the step that uses it.
func checkStatefulJob(t *testing.T, job result.Job, log string) {
	t.Helper()
	rest := log
	for _, line := range []string{
		"tool: new",
		"env: lower upper second in first",
		"steps: app.bin failure success",
		"masked: *** ***",
		"status: failure",
		// Post steps run in reverse order of their action's first stage. An action in the workspace has no pre stage.
		"post: local! [] [local!]",
		"post: local [] [local]",
		"post: fetched! [pre] [fetched!]",
		"post: fetched [pre] [fetched]",
		"post: top [pre] [top]",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, " "+line+"\n")
		if !found {
			t.Fatalf("the log lacks %q, or has it out of order:\n%s", line, log)
		}
	}
	if job.Conclusion != result.Failure || job.Fault.Step != "use" || *job.Fault.ExitCode != 7 {
		t.Errorf("the job's conclusion is %s, with the fault %+v", job.Conclusion, job.Fault)
	}
	if diff := cmp.Diff(map[string]string{"built": "app.bin"}, job.Outputs); diff != "" {
		t.Error(diff)
	}
	if last := job.Annotations[len(job.Annotations)-1]; last.Message != "too long" {
		t.Errorf("the matcher has made no annotation: %+v", job.Annotations)
	}
	if len(job.Subjects) != 1 {
		t.Errorf("the subjects are %+v", job.Subjects)
	}
}

func TestProgressNamesPendingPostStepsAndHoldsNoSecretOfTheSpec(t *testing.T) {
	b := newBench(t)
	progress := newProgress()
	b.withMachine(func(machine Machine) {
		for progress.Next.Phase != PhasePost {
			progress = b.advanceOnce(statefulJob, machine, progress)
		}
	})

	wantPosts := []PendingPost{{"__a_keeper", "a/keeper@v1"}, {"__a_outer", "a/outer@v1"}, {"__self", "./local"}}
	if diff := cmp.Diff(wantPosts, progress.Steps.Posts); diff != "" {
		t.Fatal(diff)
	}
	wantInner := []PendingPost{{"one", "a/keeper@v1"}, {"__a_keeper", "a/keeper@v1"}}
	if diff := cmp.Diff(wantInner, progress.Steps.Actions["__self"].Steps.Posts); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"service-token", "learnt-secret"}, progress.Masks); diff != "" {
		t.Error(diff)
	}
}

func TestAJobDoesNotGoOnFromAProgressThatCannotBeFollowed(t *testing.T) {
	const text = "{on: push, jobs: {a: {runs-on: x, steps: [{id: keep, uses: a/keeper@v1}]}}}"
	for want, spoil := range map[string]func(*Progress){
		"has format 2":             func(p *Progress) { p.Version = 2 },
		"in the background: serve": func(p *Progress) { p.Background = []string{"serve"} },
		"no step 'gone' uses":      func(p *Progress) { p.Steps.Posts[0].Step = "gone" },
		"a/other@v1 is pending":    func(p *Progress) { p.Steps.Posts[0].Action = "a/other@v1" },
	} {
		b := newBench(t)
		b.withMachine(func(machine Machine) {
			progress := b.advanceOnce(text, machine, newProgress())
			spoil(progress)
			job := b.newTry(text, machine, progress).run()
			if job.Conclusion != result.Failure || !strings.Contains(job.Fault.Message, want) || len(job.Steps) != 1 {
				t.Errorf("want a failure with %q before any further step: %+v, %+v", want, job, job.Fault)
			}
		})
	}
}
