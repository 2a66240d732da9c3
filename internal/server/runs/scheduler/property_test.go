//go:build unix

package scheduler_test

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/testenv/databasetest"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var histories = flag.Uint64("histories", 8, "how many random histories the scheduler's property test plays")

// TestInvariantsHoldInRandomHistories plays random workflows against random faults, from fixed seeds. It checks that
//   - a job has one live lease while it is in progress, and otherwise none;
//   - every run ends once the faults stop, and never through a timeout, so no deadlock goes unnoticed;
//   - stored state reads back: a server that restarts after every event does just what one does that never restarts,
//     and so do two servers that take turns;
//   - none of this depends on how many decisions one transaction makes, and no run is ever set aside.
func TestInvariantsHoldInRandomHistories(t *testing.T) {
	count := *histories
	if databasetest.OnPostgres() {
		count = min(count, 2) // Each history starts two servers.
	}
	for seed := range count {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			var steady, restarting []string
			inWorld(t, func(w *world) { steady = play(w, seed, false) })
			inWorld(t, func(w *world) { restarting = play(w, seed, true) })
			for i := range min(len(steady), len(restarting)) {
				if steady[i] != restarting[i] {
					t.Fatalf("after event %d, with restarts:\n%s\nand without:\n%s", i, restarting[i], steady[i])
				}
			}
		})
	}
}

// history is one random course of events.
type history struct {
	w      *world
	random *rand.Rand
	runs   []int64
}

// play returns the state of all runs after each event.
func play(w *world, seed uint64, restarting bool) []string {
	const events = 60
	w.config.Limits.QueueTimeout = 24 * time.Hour
	w.config.Limits.Quarantine = 0
	w.restart()
	w.wait(leaseTerm + round)
	w.protect("guarded", repos.Rules{RequiresApproval: true})
	w.addRunner("one", 1)
	w.addRunner("two", 2)

	h := &history{w: w, random: rand.New(rand.NewPCG(seed, 0))}
	if seed%2 == 1 {
		w.scheduler.LimitDecisions(1)
	}
	interrupt := w.scheduler.ForgetPlans
	if seed%4 >= 2 {
		interrupt = w.scheduler.OtherServer()
	}
	var states []string
	for range events {
		if restarting {
			interrupt()
		}
		h.event()
		w.exchange()
		states = append(states, h.checkState())
	}
	h.finish()
	return append(states, h.checkState())
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// workflow returns up to four jobs, with needs, matrices, calls, environments and concurrency groups.
func (h *history) workflow() string {
	group := func() string {
		mode := pick(h.random, "", ", cancel-in-progress: true", ", queue: max", ", queue: max", ", queue: max")
		return fmt.Sprintf("concurrency: {group: %s%s}", pick(h.random, "A", "B"), mode)
	}
	text := pick(h.random, "", group(), group()) + "\njobs:\n"
	for i := range 1 + h.random.IntN(4) {
		keys := []string{pick(h.random,
			"runs-on: x",
			"runs-on: x",
			"runs-on: x, environment: guarded",
			"runs-on: x, continue-on-error: true",
			"uses: ./.github/workflows/called.yml",
		)}
		optional := []string{
			group(),
			"if: always()",
			fmt.Sprintf("strategy: {max-parallel: %d, matrix: {v: [1, 2, 3]}}", 1+h.random.IntN(3)),
		}
		if i > 0 {
			optional = append(optional, fmt.Sprint("needs: j", h.random.IntN(i)))
		}
		for _, key := range optional {
			if h.random.IntN(5) < 2 {
				keys = append(keys, key)
			}
		}
		text += fmt.Sprintf("  j%d: {%s}\n", i, strings.Join(keys, ", "))
	}
	return text
}

// crossing returns a workflow that holds one group, and later asks for another. Two such runs can deadlock.
func (h *history) crossing() string {
	groups := h.random.Perm(2)
	return fmt.Sprintf(`
concurrency: {group: G%d, queue: max}
jobs:
  first: {runs-on: x}
  second: {needs: first, runs-on: x, concurrency: {group: G%d, queue: max}}`, groups[0], groups[1])
}

func (h *history) event() {
	w := h.w
	runner := pick(h.random, w.runners...)
	switch roll := h.random.IntN(100); {
	case roll < 10 || len(h.runs) == 0:
		h.runs = append(h.runs, w.start(h.workflow()))
	case roll < 16:
		h.runs = append(h.runs, w.start(h.crossing()))
	case roll < 65:
		h.endJob(runner)
	case roll < 70:
		h.mayConflict(w.scheduler.Cancel(w.t.Context(), pick(h.random, h.runs...), "ada", h.random.IntN(2) == 0))
	case roll < 78:
		request := scheduler.Rerun{RunID: pick(h.random, h.runs...), Wanted: pick(h.random, nil, (*plan.Leg).CutShort)}
		h.mayConflict(w.scheduler.Rerun(w.t.Context(), request))
	case roll < 84:
		h.review(pick(h.random, h.runs...), h.random.IntN(4) > 0)
	case roll < 89:
		runner.silent = !runner.silent
	case roll < 92:
		runner.register()
	default:
		w.wait(time.Duration(1+h.random.IntN(6)) * round)
	}
}

// mayConflict accepts that a request does not suit the state of its run.
func (h *history) mayConflict(err error) {
	h.w.t.Helper()
	if usererr.KindOf(err) != usererr.Conflict {
		h.w.check(err)
	}
}

func (h *history) review(runID int64, approved bool) {
	review := store.Review{Environment: "guarded", Actor: "grace", Approved: approved}
	h.mayConflict(h.w.scheduler.Review(h.w.t.Context(), runID, []store.Review{review}))
}

// endJob reports a result for one of the jobs that a runner believes that it has.
func (h *history) endJob(runner *puppet) {
	if len(runner.held) == 0 {
		return
	}
	job := pick(h.random, runner.jobs()...)
	outcome := pick(h.random, passed(), passed(), passed(), passed(), failed(result.CauseCode), failed(result.CauseExecutor))
	if job.stop != nil {
		outcome = pick(h.random, outcome, failed(result.CauseCancelled))
	}
	if err := runner.report(job, outcome); !errors.Is(err, scheduler.ErrOver) {
		h.w.check(err)
	}
}

// finish stops the faults, and lets everything pass until every run has ended.
func (h *history) finish() {
	const enoughRounds = 200
	w := h.w
	for _, runner := range w.runners {
		runner.silent = false
	}
	for range enoughRounds {
		w.wait(round)
		open := false
		for _, id := range h.runs {
			switch w.run(id).Status {
			case store.Completed:
				continue
			case store.Waiting:
				h.review(id, true)
			default:
			}
			open = true
		}
		if !open {
			return
		}
		for _, runner := range w.runners {
			for _, job := range runner.jobs() {
				w.check(runner.report(job, passed()))
			}
		}
	}
	w.t.Fatalf("some runs never end:\n%s", h.checkState())
}

// checkState checks the invariants of all that is stored, and describes it.
func (h *history) checkState() string {
	w := h.w
	var state strings.Builder
	for _, id := range h.runs {
		run := w.run(id)
		fmt.Fprintf(&state, "run %d, attempt %d, %s:", id, run.Attempt, stateOf(run.Status, run.Conclusion))
		leases, err := run.Leases(w.t.Context(), w.config.DB)
		w.check(err)
		for _, job := range w.jobs(id) {
			h.checkJob(run, job, leases[job.OriginID])
			fmt.Fprintf(&state, " %s %s in %d tries;", job.Leg, stateOf(job.Status, job.Conclusion), len(leases[job.OriginID]))
		}
		state.WriteString("\n")
	}

	fleet, err := store.ReadFleet(w.t.Context(), w.config.DB, time.Now())
	w.check(err)
	for _, runner := range fleet {
		if runner.Used.Slots > runner.Slots {
			w.t.Fatalf("the runner %s has %d jobs", runner.Name, runner.Used.Slots)
		}
	}
	return state.String()
}

func (h *history) checkJob(run store.Run, job store.Job, leases []store.Lease) {
	live := 0
	for _, lease := range leases {
		if lease.Ended.IsZero() {
			live++
		}
	}
	wantLive := 0
	if job.Status == store.InProgress {
		wantLive = 1
	}
	waits := job.Status != store.InProgress && job.Status != store.Completed
	unsuccessful := job.Conclusion == result.Failure || job.Conclusion == result.Cancelled

	var problem string
	switch {
	case live != wantLive:
		problem = fmt.Sprintf("it has %d live leases", live)
	case len(leases) > 1+h.w.config.Limits.Retries.Max:
		problem = fmt.Sprintf("it has had %d tries", len(leases))
	case waits == job.Deadline.IsZero():
		problem = "only a job that waits has a deadline, and it always does"
	case unsuccessful != (job.Fault != nil):
		problem = "only a job that did not succeed has a fault, and it always does"
	case run.Status == store.Completed && job.Status != store.Completed:
		problem = "its run has ended"
	case job.Fault != nil && strings.Contains(job.Fault.Message, "cannot go on"):
		problem = job.Fault.Message
	default:
		return
	}
	h.w.t.Fatalf("%s of run %d is %s, but %s", job.Leg, run.ID, job.Status, problem)
}
