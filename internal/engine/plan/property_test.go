package plan_test

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/testenv"
	"baton/internal/workflow"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// drawWorkflow makes a file with any graph of jobs, which may call the files after it.
func drawWorkflow(t *rapid.T, level, levels int) string {
	count := rapid.IntRange(1, 5).Draw(t, "jobs")
	var jobs []string
	for i := range count {
		var needs []string
		for j := range i {
			if rapid.Bool().Draw(t, "edge") {
				needs = append(needs, fmt.Sprint("j", j))
			}
		}
		conditions := []string{"true", "true", "true", "false", "always()", "failure()", "'!cancelled()'"}
		keys := []string{
			"needs: [" + strings.Join(needs, ", ") + "]",
			"if: " + rapid.SampledFrom(conditions).Draw(t, "if"),
		}
		if legs := rapid.IntRange(0, 3).Draw(t, "legs"); legs > 0 {
			keys = append(keys, fmt.Sprintf("strategy: {fail-fast: %t, max-parallel: %d, matrix: {n: [%s]}}",
				rapid.Bool().Draw(t, "fail-fast"), rapid.IntRange(1, 3).Draw(t, "max-parallel"), "1,2,3"[:2*legs-1]))
		}
		if rapid.IntRange(0, 4).Draw(t, "grouped") == 0 {
			keys = append(keys, fmt.Sprintf("concurrency: {group: level%d, %s}", level,
				rapid.SampledFrom([]string{"queue: single", "queue: max", "cancel-in-progress: true"}).Draw(t, "group")))
		}
		if level+1 < levels && rapid.IntRange(0, 2).Draw(t, "calls") == 0 {
			keys = append(keys, fmt.Sprintf("uses: ./.github/workflows/%d.yml", level+1))
		} else {
			tolerant := rapid.IntRange(0, 4).Draw(t, "tolerant") == 0
			keys = append(keys, fmt.Sprintf("runs-on: x, continue-on-error: %t, steps: [run: x]", tolerant))
		}
		jobs = append(jobs, fmt.Sprintf("  j%d: {%s}\n", i, strings.Join(keys, ", ")))
	}
	return "on: [push, workflow_call]\njobs:\n" + strings.Join(rapid.Permutation(jobs).Draw(t, "order"), "")
}

// world plays the coordinator and the runners, and checks each decision.
type world struct {
	*rapid.T
	workflow *workflow.Workflow
	planner  *plan.Planner
	groups   plan.Groups
	// stored holds the planner's parts by their keys. The follower is brought up to date with each change of them.
	stored   map[string]string
	follower *plan.Planner
	// running maps a leg to the groups that it and its callers hold.
	running map[string][]string
	started map[string]bool
	ended   map[string]bool
}

func TestAnyGraphEndsAndNoJobStartsBeforeItsNeeds(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		files := map[string]string{}
		for level := range 3 {
			files[fmt.Sprintf(".github/workflows/%d.yml", level)] = drawWorkflow(t, level, 3)
		}
		w := &world{
			T:        t,
			workflow: load(t, files, "0.yml"),
			groups:   plan.Groups{},
			running:  map[string][]string{},
			started:  map[string]bool{},
			ended:    map[string]bool{},
		}
		var err error
		if w.planner, err = plan.New(w.workflow, plan.Request{}); err != nil {
			t.Fatal(err)
		}
		w.play()
		for range 2 {
			w.rerun()
		}
	})
}

func (w *world) play() {
	w.stored = map[string]string{}
	w.follower = nil
	for w.settle(); !w.planner.Done(); w.settle() {
		w.step()
	}
	if len(w.running) > 0 || len(w.groups) > 0 {
		w.Fatalf("the run ended with %v running and %v held", w.running, w.groups)
	}
	for place := range w.planner.Legs() {
		if !w.ended[place.Leg.Key] || place.Leg.Conclusion == "" {
			w.Fatalf("%s never ended", place.Leg.Key)
		}
	}
}

// rerun reopens what was cut short. None of that may be kept, and what is kept may not start or end again.
func (w *world) rerun() {
	if !w.planner.Reopen((*plan.Leg).CutShort) {
		return
	}
	w.restartQuietly()
	w.started = map[string]bool{}
	w.ended = map[string]bool{}
	for place := range w.planner.Legs() {
		if leg := place.Leg; leg.CutShort() {
			w.Fatalf("%s was not reopened", leg.Key)
		} else if leg.Status == plan.Completed {
			w.started[leg.Key] = true
			w.ended[leg.Key] = true
		}
	}
	w.play()
}

func (w *world) step() {
	if len(w.running) == 0 {
		w.Fatal("the run has not ended, and nothing runs")
	}
	switch rapid.IntRange(0, 30).Draw(w.T, "event") {
	case 0:
		w.planner.Cancel("", "by the test")
	case 1, 2:
		w.restart()
	case 3, 4:
		w.takeOver(w.restored())
	case 5, 6, 7:
		w.takeOver(w.follower)
	default:
		key := rapid.SampledFrom(slices.Sorted(maps.Keys(w.running))).Draw(w.T, "finishes")
		conclusions := []result.Conclusion{result.Success, result.Success, result.Success, result.Failure, result.Cancelled}
		w.planner.Finish(key, result.Job{
			Conclusion: rapid.SampledFrom(conclusions).Draw(w.T, "conclusion"),
			Outputs:    map[string]string{"from": key, "long": strings.Repeat(key[:2], 200)},
		})
		delete(w.running, key)
	}
}

// restart continues from the stored state alone.
func (w *world) restart() {
	w.restartQuietly()
	w.stored = map[string]string{}
	w.follower = nil
	if again := w.planner.Advance(); len(again) > 0 {
		w.Fatalf("a resumed run made %d decisions again", len(again))
	}
}

func (w *world) restartQuietly() {
	stored, err := json.Marshal(w.planner.State())
	var run plan.Run
	if err == nil {
		err = json.Unmarshal(stored, &run)
	}
	if err == nil {
		w.planner, err = plan.Resume(w.workflow, &run)
	}
	if err != nil {
		w.Fatal(err)
	}
}

// takeOver goes on with a planner that has only read the parts, as another server's has. The last one follows it in turn.
func (w *world) takeOver(other *plan.Planner) {
	w.follower = w.planner
	w.planner = other
	other.Limit(nil)
	if again := other.Advance(); len(again) > 0 {
		w.Fatalf("a planner that took over made %d decisions again", len(again))
	}
}

func partsIn(stored map[string]string) plan.Parts {
	return func(apply func(plan.Part) error) error {
		for _, key := range slices.Sorted(maps.Keys(stored)) {
			if err := apply(plan.Part{Key: key, JSON: stored[key]}); err != nil {
				return err
			}
		}
		return nil
	}
}

func (w *world) restored() *plan.Planner {
	planner, err := plan.Restore(w.workflow, w.planner.Head(), partsIn(w.stored))
	if err != nil {
		w.Fatal(err)
	}
	return planner
}

// store keeps the planner's changes, and checks that they are all that another planner needs.
func (w *world) store() {
	changes := map[string]string{}
	if err := w.planner.Changes(func(part plan.Part) { changes[part.Key] = part.JSON }); err != nil {
		w.Fatal(err)
	}
	maps.Copy(w.stored, changes)
	if w.follower == nil {
		w.follower = w.restored()
	} else if err := w.follower.Update(partsIn(changes)); err != nil {
		w.Fatal(err)
	}

	want, _ := json.Marshal(w.planner.State())
	got, _ := json.Marshal(w.follower.State())
	if string(got) != string(want) {
		w.Fatalf("its parts give the state\n%s\nbut the planner has\n%s", got, want)
	}
}

// settle applies every decision, in rations that may end in the middle of anything.
func (w *world) settle() {
	for again := true; again; again = w.planner.Interrupted() {
		w.planner.Limit(plan.NewRation(rapid.SampledFrom([]int{1000, 1000, 1, 3}).Draw(w.T, "ration")))
		for decisions := w.planner.Advance(); len(decisions) > 0; decisions = w.planner.Advance() {
			for _, d := range decisions {
				w.apply(d)
			}
		}
		w.store()
	}
}

func (w *world) apply(d plan.Decision) {
	member := plan.Member{Key: d.Leg.Key}
	switch d.Action {
	case plan.Start:
		w.start(d.Place)
	case plan.Stop:
		if _, runs := w.running[d.Leg.Key]; !runs {
			w.Fatalf("%s is stopped but does not run", d.Leg.Key)
		}
	case plan.Acquire:
		held, displaced := w.groups.Acquire(member, d.Concurrency)
		if held {
			w.planner.Admit(member.Key)
		}
		for _, other := range displaced {
			w.planner.Cancel(other.Key, "by its group")
		}
	case plan.Ended:
		w.end(d.Leg)
	}
}

func (w *world) end(leg *plan.Leg) {
	if w.ended[leg.Key] {
		w.Fatalf("%s ended twice", leg.Key)
	}
	w.ended[leg.Key] = true
	for _, group := range leg.Groups {
		if next, promoted := w.groups.Release(plan.Member{Key: leg.Key}, group.Group); promoted {
			w.planner.Admit(next.Key)
		}
	}
}

// within reports whether a leg's key lies in a job, whichever leg of it.
func within(key, job string) bool {
	return key == job || strings.HasPrefix(key, job+"[") || strings.HasPrefix(key, job+"/")
}

func (w *world) start(place *plan.Place) {
	key := place.Leg.Key
	if w.started[key] {
		w.Fatalf("%s started twice", key)
	}
	w.started[key] = true
	w.running[key] = nil
	for at := place; at.Job != nil; at = at.Caller {
		scope := strings.TrimPrefix(at.Caller.Leg.Key+"/", "/")
		for _, need := range at.Definition.Needs {
			for other := range w.planner.Legs() {
				if within(other.Leg.Key, scope+need.Text()) && !w.ended[other.Leg.Key] {
					w.Fatalf("%s started before %s ended", key, other.Leg.Key)
				}
			}
		}
		w.checkLimits(key, at)
	}
}

func (w *world) checkLimits(key string, at *plan.Place) {
	busy := 0
	for _, leg := range at.Job.Legs {
		if slices.ContainsFunc(slices.Collect(maps.Keys(w.running)), func(other string) bool {
			return within(other, leg.Key)
		}) {
			busy++
		}
	}
	if limit := at.Definition.Strategy.Get("max-parallel"); limit != nil && float64(busy) > limit.Literal.Number() {
		w.Fatalf("%d legs of %s run at once", busy, at.Job.ID)
	}
	for _, group := range at.Leg.Groups {
		for other, held := range w.running {
			if slices.Contains(held, group.Group) && !within(other, at.Leg.Key) {
				w.Fatalf("%s and %s both run in group %s", key, other, group.Group)
			}
		}
		w.running[key] = append(w.running[key], group.Group)
	}
}
