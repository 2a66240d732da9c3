//go:build unix

package scheduler_test

import (
	"baton/internal/protocol/rpc"
	"slices"
	"testing"
)

// order runs jobs one by one on a runner, and returns their keys.
func (p *puppet) order(count int) []string {
	var keys []string
	for range count {
		p.world.exchange()
		job := p.jobs()[0]
		keys = append(keys, job.task.Leg.Key)
		p.world.check(p.report(job, passed()))
	}
	return keys
}

func TestRepositoriesTakeTurnsAfterThoseWithPriority(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start("jobs: {a1: {runs-on: x}, a2: {runs-on: x}, a3: {runs-on: x}}")
		b2First := w.define("jobs: {b1: {runs-on: x}, b2: {runs-on: x}}", "jobs: {b2: {priority: 1}}")
		w.startIn(w.addRepository("acme/b", 0), push(b2First))
		w.startIn(w.addRepository("acme/urgent", 1), push(w.define("jobs: {u1: {runs-on: x}, u2: {runs-on: x}}", "")))

		got := w.addRunner("one", 1).order(7)
		if want := []string{"u1", "u2", "b2", "a1", "b1", "a2", "a3"}; !slices.Equal(got, want) {
			w.t.Errorf("the jobs ran in the order %v, want %v", got, want)
		}
	})
}

func TestARunnerIsLeftToEmptyForALargeJob(t *testing.T) {
	inWorld(t, func(w *world) {
		const policy = "defaults: {gpus: 1}\njobs: {large: {gpus: 2}}"
		runner := w.addRunner("one", 4, func(offer *rpc.RegisterRequest) { offer.Gpus = 2 })
		id := w.startIn(w.repository, push(w.define("jobs: {a: {runs-on: x}, large: {runs-on: x}, b: {runs-on: x}}", policy)))[0]
		w.exchange()
		w.expect(id, "in_progress: a in_progress, large queued, b queued")

		runner.end("a", passed())
		w.exchange()
		w.expect(id, "in_progress: a success, large in_progress, b queued")
	})
}

func TestAJobThatNoRunnerTakesSaysWhoseFaultThatIs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addRunner("one", 1)
		id := w.start("jobs: {a: {runs-on: x}, busy: {runs-on: x}, mistyped: {runs-on: y}}")
		w.wait(queueTimeout)
		w.expect(id, "in_progress: a in_progress, busy failure/timeout, mistyped failure/config")
	})
}

func TestDrainedAndSpentRunnersGetNoJobs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addRunner("drained", 1)
		w.check(w.scheduler.Drain(w.t.Context(), "drained", "ada"))
		ephemeral := w.addRunner("ephemeral", 1, func(offer *rpc.RegisterRequest) { offer.Ephemeral = true })
		id := w.start(twoJobs)
		ephemeral.end("a", passed())
		w.exchange()
		w.expect(id, "in_progress: a success, b queued")

		w.check(w.scheduler.Resume(w.t.Context(), "drained"))
		w.exchange()
		w.expect(id, "in_progress: a success, b in_progress")
	})
}
