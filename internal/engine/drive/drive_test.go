package drive_test

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// world implements drive.Runs and drive.Jobs. Its jobs run until the test ends them.
type world struct {
	t      *testing.T
	runs   []drive.Run
	groups drive.MemoryGroups
	// running and faults name each job as "RUN/KEY".
	running []string
	faults  []string
}

func newWorld(t *testing.T) *world { return &world{t: t, groups: drive.MemoryGroups{}} }

func (w *world) Moving() []drive.Run { return w.runs }

func (w *world) Edit(run int) (*plan.Planner, error) { return w.runs[run].Planner, nil }

func (w *world) View(run int) (*plan.Planner, error) { return w.runs[run].Planner, nil }

func (w *world) Start(run int, place *plan.Place) error {
	w.running = append(w.running, fmt.Sprint(run, "/", place.Leg.Key))
	return nil
}

func (w *world) Stop(run int, place *plan.Place, reason string) error {
	w.end(run, place.Leg.Key, result.Job{Conclusion: result.Cancelled, Fault: plan.CancelFault(reason)})
	return nil
}

func (w *world) Ended(run int, place *plan.Place) error {
	if fault := place.Leg.Fault; fault != nil {
		w.faults = append(w.faults, fmt.Sprintf("%d/%s: %s", run, place.Leg.Key, fault.Message))
	}
	return nil
}

func (w *world) end(run int, key string, outcome result.Job) {
	w.running = slices.DeleteFunc(w.running, func(name string) bool { return name == fmt.Sprint(run, "/", key) })
	w.runs[run].Planner.Finish(key, outcome)
}

func (w *world) settle() {
	w.t.Helper()
	if err := (drive.Driver{Runs: w, Groups: w.groups, Jobs: w}).Settle(); err != nil {
		w.t.Fatal(err)
	}
}

// start begins some runs at the same moment.
func (w *world) start(texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		parsed, err := workflow.Loader{Limits: workflow.DefaultLimits()}.Load(".github/workflows/w.yml", "on: push\n"+text)
		if err != nil {
			w.t.Fatal(err)
		}
		planner, err := plan.New(parsed, plan.Request{})
		if err != nil {
			w.t.Fatal(err)
		}
		w.runs = append(w.runs, drive.Run{ID: len(w.runs), Planner: planner})
	}
	w.settle()
}

func (w *world) pass(run int, key string) {
	w.t.Helper()
	w.end(run, key, result.Job{Conclusion: result.Success})
	w.settle()
}

func (w *world) expect(running string, faults ...string) {
	w.t.Helper()
	if got := strings.Join(w.running, " "); got != running {
		w.t.Errorf("running: %q, want %q", got, running)
	}
	if diff := cmp.Diff(faults, w.faults); diff != "" {
		w.t.Errorf("faults, -want +got:\n%s", diff)
	}
}

// holding returns a workflow that holds one group, and whose job asks for another.
func holding(outer, inner string) string {
	return fmt.Sprintf("concurrency: %s\njobs: {a: {runs-on: x, concurrency: %s}}", outer, inner)
}

// deadlock returns the fault of a job that waited for the group B.
func deadlock(job string) string {
	return job + ": Deadlock: concurrency group 'B' is held by a run that waits for this one"
}

func TestAGroupPassesToTheNewestThatWaits(t *testing.T) {
	const member = "concurrency: G\njobs: {a: {runs-on: x}}"
	w := newWorld(t)
	w.start(member, member, strings.ToLower(member))
	displaced := "1/: Cancelled by a newer entry in concurrency group 'g'"
	w.expect("0/a", displaced)

	w.pass(0, "a")
	w.expect("2/a", displaced)
	w.pass(2, "a")
	if len(w.groups) != 0 {
		t.Errorf("groups are left: %v", w.groups)
	}
}

func TestCancelInProgressStopsTheHolder(t *testing.T) {
	const member = "concurrency: {group: g, cancel-in-progress: true}\njobs: {a: {runs-on: x}}"
	w := newWorld(t)
	w.start(member)
	w.start(member)
	w.expect("1/a", "0/a: Cancelled by a newer entry in concurrency group 'g'")
}

func TestADeadlockFailsTheOldestRunOnly(t *testing.T) {
	w := newWorld(t)
	w.start(holding("A", "B"), holding("B", "A"))
	w.expect("1/a", deadlock("0/a"))
}

func TestADeadlockOfThreeIsFound(t *testing.T) {
	w := newWorld(t)
	w.start(holding("A", "B"), holding("B", "C"), holding("C", "A"))
	w.expect("2/a", deadlock("0/a"))
	w.pass(2, "a")
	w.expect("1/a", deadlock("0/a"))
}

func TestADeadlockIsFoundWhenItClosesWhileOtherJobsRun(t *testing.T) {
	const late = "concurrency: B\njobs: {first: {runs-on: x}, other: {runs-on: x}, a: {needs: first, runs-on: x, concurrency: A}}"
	w := newWorld(t)
	w.start(holding("A", "B"), late)
	w.expect("1/first 1/other")

	w.pass(1, "first")
	w.expect("1/other 1/a", deadlock("0/a"))
}

func TestOneThatWaitsOutsideARingIsSpared(t *testing.T) {
	const bystander = "jobs: {first: {runs-on: x}, a: {needs: first, runs-on: x, concurrency: {group: A, queue: max}}}"
	const late = "concurrency: B\njobs: {first: {runs-on: x}, a: {needs: first, runs-on: x, concurrency: {group: A, queue: max}}}"
	w := newWorld(t)
	w.start(bystander, holding("A", "B"), late)
	w.pass(0, "first")
	w.pass(2, "first")
	w.expect("0/a", deadlock("1/a"))
}

func TestAChainOfWaitsIsNoDeadlock(t *testing.T) {
	w := newWorld(t)
	w.start(holding("A", "B"), holding("B", "C"), holding("C", "D"))
	w.expect("2/a")
}

func TestARingThatACancellationOpensIsNoDeadlock(t *testing.T) {
	w := newWorld(t)
	w.start(holding("A", "B"), holding("B", "{group: A, cancel-in-progress: true}"))
	w.expect("1/a", "0/a: Cancelled by a newer entry in concurrency group 'A'")
}
