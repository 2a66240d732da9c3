//go:build unix

package scheduler_test

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"strings"
	"testing"
)

const (
	oneJob  = "jobs: {a: {runs-on: x}}"
	twoJobs = "jobs: {a: {runs-on: x}, b: {needs: a, runs-on: x}}"
)

func TestOutputsOfAMatrixSurviveARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 2)
		id := w.start("jobs: {a: {runs-on: x, strategy: {matrix: {v: [1, 2]}}}, b: {needs: a, runs-on: x}}")
		w.expect(id, "queued: a[0] queued, a[1] queued")

		runner.end("a[0]", result.Job{Conclusion: result.Success, Outputs: map[string]string{"first": "1"}})
		w.restart()
		runner.end("a[1]", result.Job{Conclusion: result.Success, Outputs: map[string]string{"second": "2"}})

		outputs := runner.take("b").task.Contexts.Value().At("needs", "a", "outputs")
		if outputs.At("first").String() != "1" || outputs.At("second").String() != "2" {
			w.t.Errorf("b got the outputs %v", outputs.Object().Keys())
		}
		runner.end("b", passed())
		w.expect(id, "success: a[0] success, a[1] success, b success")
	})
}

func TestAGuardThatRefusesStartsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		handled := func(*database.Tx) bool { return false }
		ids, err := w.scheduler.Start(w.t.Context(), w.repository, handled, []scheduler.Start{push(w.define(oneJob, ""))})
		if err != nil || len(ids) > 0 {
			w.t.Errorf("started %v: %v", ids, err)
		}
	})
}

func TestARunWithAnInvalidPolicyFailsAndCanBeRunAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.startIn(w.repository, push(w.define(oneJob, "defaults: {retrys: 1}")))[0]
		w.expect(id, "failure: failure/config")

		w.check(w.scheduler.Rerun(w.t.Context(), scheduler.Rerun{RunID: id, Wanted: (*plan.Leg).CutShort}))
		w.expect(id, "queued: a queued")
	})
}

func TestCancellingRunsAlwaysJobsUnlessItIsForced(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		id := w.start("jobs: {a: {runs-on: x}, b: {runs-on: x}, last: {needs: a, if: always(), runs-on: x}}")
		runner.take("a")

		w.check(w.scheduler.Cancel(w.t.Context(), id, "ada", false))
		if stop := runner.take("a").stop; stop.GetReason() != "by ada" || stop.GetAtOnce() {
			w.t.Errorf("the runner was told %v", stop)
		}
		runner.end("a", failed(result.CauseCancelled))
		runner.take("last")
		w.expect(id, "in_progress: a cancelled, b cancelled, last in_progress")

		w.check(w.scheduler.Cancel(w.t.Context(), id, "grace", true))
		if !runner.take("last").stop.GetAtOnce() {
			w.t.Error("the runner was not told to kill the job")
		}
		runner.end("last", failed(result.CauseCancelled))
		w.expect(id, "cancelled: a cancelled, b cancelled, last cancelled")
		if by := w.run(id).CancelledBy; by != "ada" {
			w.t.Errorf("the run was cancelled by %q", by)
		}
		if err := w.scheduler.Cancel(w.t.Context(), id, "ada", false); usererr.KindOf(err) != usererr.Conflict {
			w.t.Errorf("cancelling a run that has ended: %v", err)
		}
	})
}

func TestARerunKeepsWhatPassedWithItsLeases(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		id := w.start(twoJobs)
		runner.end("a", passed())
		runner.end("b", failed(result.CauseCode))

		w.check(w.scheduler.Rerun(w.t.Context(), scheduler.Rerun{RunID: id, Actor: "grace", Wanted: (*plan.Leg).CutShort}))
		w.expect(id, "queued: a success, b queued")
		if attempt := runner.take("b").task.Contexts.Value().At("github", "run_attempt").String(); attempt != "2" {
			w.t.Errorf("run_attempt is %q", attempt)
		}
		runner.end("b", passed())
		w.expect(id, "success: a success, b success")

		first, err := w.run(id).At(w.t.Context(), w.config.DB, 1)
		if err != nil || first.Conclusion != result.Failure || len(w.leases(w.jobs(id)[0])) != 1 {
			w.t.Errorf("the first attempt is %q, or the kept job has lost its lease: %v", first.Conclusion, err)
		}
	})
}

func TestAConcurrencyGroupHoldsAcrossARestartAndOnlyInItsRepository(t *testing.T) {
	inWorld(t, func(w *world) {
		const member = "concurrency: deploy\n" + oneJob
		runner := w.addRunner("one", 1)
		holder := w.start(member)
		displaced := w.start(member)
		newest := w.start(member)
		elsewhere := w.startIn(w.addRepository("acme/other", -1), push(w.define(member, "")))[0]
		w.expect(displaced, "cancelled: cancelled")
		w.expect(newest, "pending:")
		w.expect(elsewhere, "queued: a queued")

		w.restart()
		runner.end("a", passed())
		w.expect(holder, "success: a success")
		w.expect(newest, "queued: a queued")
	})
}

func TestAWaitForAGroupTimesOut(t *testing.T) {
	inWorld(t, func(w *world) {
		const member = "jobs: {a: {runs-on: x, concurrency: deploy}}"
		w.addRunner("one", 1)
		holder := w.start(member)
		waiter := w.start(member)
		w.wait(queueTimeout)
		w.expect(holder, "in_progress: a in_progress")
		w.expect(waiter, "failure: a failure/timeout")
	})
}

func TestADeadlockBetweenRunsIsNamedAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 2)
		older := w.start("concurrency: A\njobs: {x: {runs-on: x}, a: {needs: x, runs-on: x, concurrency: B}}")
		newer := w.start("concurrency: B\njobs: {y: {runs-on: x}, b: {needs: y, runs-on: x, concurrency: A}}")
		runner.end("x", passed())
		w.restart()
		runner.end("y", passed())

		w.expect(older, "failure: x success, a failure/config")
		w.expect(newer, "in_progress: y success, b queued")
		if message := w.jobs(older)[1].Fault.Message; !strings.HasPrefix(message, "Deadlock: concurrency group 'B'") {
			w.t.Errorf("the fault is %q", message)
		}
	})
}

func TestADeploymentWaitsForItsReviewer(t *testing.T) {
	inWorld(t, func(w *world) {
		const deploy = "jobs: {a: {runs-on: x, environment: Production}}"
		review := func(id int64, actor string, approved bool) error {
			answer := store.Review{Environment: "production", Actor: actor, Approved: approved}
			return w.scheduler.Review(w.t.Context(), id, []store.Review{answer})
		}
		queuedEarlier := w.start(deploy)
		w.protect("production", repos.Rules{RequiresApproval: true, Reviewers: []string{"grace"}})
		rejected := w.start(deploy)
		w.addRunner("one", 2)
		w.exchange()
		w.expect(queuedEarlier, "waiting: a waiting")

		if err := review(queuedEarlier, "ada", true); usererr.KindOf(err) != usererr.Forbidden {
			w.t.Errorf("a review by somebody else: %v", err)
		}
		w.check(review(queuedEarlier, "grace", true))
		w.check(review(rejected, "grace", false))
		w.exchange()
		w.expect(queuedEarlier, "in_progress: a in_progress")
		w.expect(rejected, "failure: a failure/cancelled")
	})
}

func TestAForksRunWaitsForApprovalAndGetsNoSecret(t *testing.T) {
	inWorld(t, func(w *world) {
		const text = "concurrency: {group: g, cancel-in-progress: true}\njobs: {a: {runs-on: x, env: {K: '${{ secrets.KEY }}'}}}"
		for _, name := range []string{"KEY", "UNUSED"} {
			w.check(w.config.Vault.Set(w.t.Context(), secrets.Secrets, secrets.Of("acme"), name, "hunter22"))
		}
		runner := w.addRunner("one", 1)
		trusted := w.start(text)
		fork := push(w.define(text, ""))
		fork.Run.Untrusted = true
		fork.Run.Unapproved = true
		id := w.startIn(w.repository, fork)[0]

		job := runner.take("a")
		if names := job.task.Secrets.Keys(); job.stop != nil || len(names) != 1 || names[0] != "KEY" {
			w.t.Errorf("the trusted job has the secrets %v, and was told %v", names, job.stop)
		}
		w.expect(id, "waiting:")
		runner.end("a", passed())
		w.expect(trusted, "success: a success")

		w.check(w.scheduler.Approve(w.t.Context(), id, "grace"))
		if names := runner.take("a").task.Secrets.Keys(); len(names) > 0 {
			w.t.Errorf("the fork's job has the secrets %v", names)
		}
	})
}
