//go:build unix

package scheduler_test

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// damage changes the database behind the scheduler's back, and has it forget the plans that it had read.
func (w *world) damage(statement string, args ...any) {
	w.t.Helper()
	changed, err := w.config.DB.Change(w.t.Context(), statement, args...)
	w.check(err)
	if !changed {
		w.t.Fatal("nothing changed: ", statement)
	}
	w.scheduler.ForgetPlans()
}

// damages are ways in which one run can become unreadable.
func damages() map[string]string {
	return map[string]string{
		"a workflow that today's parser refuses": `UPDATE bundles SET bundle = replace(bundle, 'on: push', 'of: push')
			WHERE digest IN (SELECT bundle FROM plans WHERE run_id = $1)`,
		"a policy that today's parser refuses": `UPDATE plans SET policy = 'no: such' WHERE run_id = $1`,
		"a head that is no JSON":               `UPDATE plans SET state = '{' WHERE run_id = $1`,
		"a missing part":                       `DELETE FROM plan_parts WHERE run_id = $1 AND key = 'r'`,
		"a leg that sets off a bug": `UPDATE plan_parts SET part = replace(part, '"key":"a', '"key":"z')
			WHERE run_id = $1`,
	}
}

func TestAnUnreadableRunFailsByNameWhoeverMeetsIt(t *testing.T) {
	meetings := map[string]func(w *world, runner *puppet, held *heldJob){
		"a poll": func(w *world, _ *puppet, _ *heldJob) { w.addRunner("late", 1) },
		"a report": func(w *world, runner *puppet, held *heldJob) {
			if err := runner.report(held, passed()); !errors.Is(err, scheduler.ErrOver) {
				w.t.Errorf("the report was answered with %v", err)
			}
		},
		"a restart of its runner": func(_ *world, runner *puppet, _ *heldJob) { runner.register() },
		"the end of its lease": func(w *world, runner *puppet, _ *heldJob) {
			runner.silent = true
			w.wait(leaseTerm + retryDelay)
			runner.silent = false
		},
	}
	const grouped = "concurrency: {group: g, queue: max}\n"
	for damage, statement := range damages() {
		for meeting, meet := range meetings {
			t.Run(damage+" met by "+meeting, func(t *testing.T) {
				t.Parallel()
				inWorld(t, func(w *world) {
					runner := w.addRunner("one", 1)
					broken := w.start(grouped + "jobs: {a: {runs-on: x, strategy: {matrix: {v: [1, 2]}}}}")
					next := w.start(grouped + "jobs: {next: {runs-on: x}}")
					held := runner.take("a[0]")
					w.damage(statement, broken)

					meet(w, runner, held)
					w.wait(retryDelay + round)
					w.expect(broken, "failure: failure/config, a[0] cancelled, a[1] cancelled")
					expect.Text(w.t, w.jobs(broken)[0].Fault.Message, "Baton cannot go on with this run: ", "!\n")
					w.expect(next, "in_progress: next in_progress")
				})
			})
		}
	}
}

func TestRunsThatAreAllUnreadableAndWaitForEachOtherAllFail(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addRunner("one", 1)
		const text = "concurrency: {group: g, queue: max}\n" + oneJob
		ids := []int64{w.start(text), w.start(text), w.start(text)}
		w.damage(damages()["a workflow that today's parser refuses"], ids[0])
		healthy := w.start("jobs: {calm: {runs-on: x}}")

		w.exchange()
		w.exchange()
		for _, id := range ids {
			expect.Equal(w.t, result.Failure, w.run(id).Conclusion)
		}
		w.expect(healthy, "in_progress: calm in_progress")
	})
}

func TestAnUnreadableRunCanBeCancelledAndRunAgainWhole(t *testing.T) {
	for _, force := range []bool{false, true} {
		inWorld(t, func(w *world) {
			id := w.start(oneJob)
			w.damage(damages()["a missing part"], id)
			w.check(w.scheduler.Cancel(w.t.Context(), id, "ada", force))
			w.expect(id, "cancelled: failure/config, a cancelled")

			err := w.scheduler.Rerun(w.t.Context(), scheduler.Rerun{RunID: id, Wanted: (*plan.Leg).CutShort})
			expect.Text(w.t, fmt.Sprint(err), "cannot be read; re-run all of its jobs")
			w.check(w.scheduler.Rerun(w.t.Context(), scheduler.Rerun{RunID: id, Definition: w.define(oneJob, "")}))
			w.addRunner("one", 1).end("a", passed())
			w.expect(id, "success: a success")
		})
	}
}

func TestAQueuedJobThatCannotBeReadStopsNoOther(t *testing.T) {
	for _, column := range []string{"demand", "facts"} {
		inWorld(t, func(w *world) {
			broken := w.start(oneJob)
			healthy := w.start("jobs: {calm: {runs-on: x}}")
			w.damage(`UPDATE jobs SET `+column+` = '{' WHERE run_id = $1`, broken)
			w.addRunner("one", 2).end("calm", passed())
			w.expect(healthy, "success: calm success")
			expect.Equal(w.t, result.Failure, w.run(broken).Conclusion)
		})
	}
}

func TestAnOutageOfTheDatabaseFailsNoRun(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		id := w.start(twoJobs)
		held := runner.take("a")
		rename := func(from, to string) {
			_, err := w.config.DB.ExecContext(w.t.Context(), `ALTER TABLE `+from+` RENAME TO `+to)
			w.check(err)
		}

		rename("plan_parts", "away")
		if err := runner.report(held, passed()); !database.IsOutage(err) {
			w.t.Fatalf("the report was answered with %v", err)
		}
		rename("away", "plan_parts")
		w.check(runner.report(held, passed()))
		w.expect(id, "in_progress: a success, b queued")
	})
}

func TestARunThatCannotBeginKeepsNoOtherOfItsEventFromBeginning(t *testing.T) {
	inWorld(t, func(w *world) {
		buggy := push(w.define(oneJob, ""))
		buggy.Definition.Workflow.Order = []int{7}
		longRef := push(w.define(twoJobs, ""))
		longRef.Run.Ref = "refs/heads/" + strings.Repeat("r", store.MaxRef)

		ids := w.startIn(w.repository, buggy, longRef, push(w.define(twoJobs, "")))
		expect.Text(w.t, w.jobs(ids[0])[0].Fault.Message, "cannot go on with this run: internal error")
		expect.Text(w.t, w.jobs(ids[1])[0].Fault.Message, "may have 1000 bytes")
		w.expect(ids[2], "queued: a queued")
	})
}

func TestTheDeepestPayloadSurvivesARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		payload, err := expr.ParseJSON(strings.Repeat("[", 101) + strings.Repeat("]", 101))
		w.check(err)
		start := push(w.define("jobs: {a: {runs-on: x, strategy: {matrix: {v: [[['${{ github.event }}']]]}}}}", ""))
		start.Github.Set("event", payload)
		id := w.startIn(w.repository, start)[0]
		w.restart()
		w.addRunner("one", 1).end("a[0]", passed())
		w.expect(id, "success: a[0] success")
	})
}

func TestLinesThatNoRunnerCanServeHideNoneThatOneCan(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start("jobs: {absent: {runs-on: [x, 'run-${{ matrix.n }}'], " + sample.Matrix(100) + "}}")
		w.start("jobs: {grouped: {runs-on: {group: 'group-${{ matrix.n }}'}, " + sample.Matrix(100) + "}}")
		runner := w.addRunner("one", 10, func(offer *rpc.RegisterRequest) {
			offer.Labels = []string{"x", "run-3", "run-50", "run-99", "other"}
			offer.Group = "Group-42"
		})
		w.exchange()
		var legs []string
		for _, job := range runner.jobs() {
			legs = append(legs, job.task.Leg.Key)
		}
		expect.Equal(w.t, []string{"absent[3]", "absent[50]", "absent[99]", "grouped[42]"}, legs)
	})
}

func TestAHaltedRunStartsNoJobWhileItIsStillBeingHalted(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.start("jobs: {a: {runs-on: x, if: always(), " + sample.Matrix(3) + "}}")
		runner := w.addRunner("one", 3)
		w.scheduler.LimitDecisions(1)
		w.check(w.scheduler.Cancel(w.t.Context(), id, "ada", true))
		w.expect(id, "queued: a[0] cancelled, a[1] queued, a[2] queued")

		runner.poll()
		w.check(w.scheduler.Dispatch(w.t.Context()))
		w.catchUp()
		w.expect(id, "cancelled: a[0] cancelled, a[1] cancelled, a[2] cancelled")
		expect.Equal(w.t, 0, len(w.leases(w.jobs(id)[1])))
	})
}

func TestDeadlinesThatWereStoredAYearAheadComeBack(t *testing.T) {
	inWorld(t, func(w *world) {
		lost := w.addRunner("lost", 1)
		running := w.start(oneJob)
		lost.take("a")
		lost.silent = true
		waiting := w.start("jobs: {a: {runs-on: absent}}")

		year := (365 * 24 * time.Hour).Milliseconds()
		w.damage(`UPDATE leases SET expires_at = expires_at + $1`, year)
		w.damage(`UPDATE jobs SET deadline = deadline + $1, queued_at = queued_at + $1`, year)
		w.wait(time.Minute + leaseTerm + retryDelay + 2*round)
		w.expect(running, "in_progress: a queued")
		w.wait(queueTimeout)
		w.expect(waiting, "failure: a failure/config")
	})
}

func TestARunThatWasSetAsideDoesNotRepeatItsSuccessesUnasked(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.start(twoJobs)
		w.addRunner("one", 1).end("a", passed())
		w.damage(damages()["a policy that today's parser refuses"], id)
		w.exchange()
		w.expect(id, "failure: failure/config, a success, b cancelled")

		err := w.scheduler.Rerun(w.t.Context(), scheduler.Rerun{RunID: id, Wanted: (*plan.Leg).CutShort})
		expect.Text(w.t, fmt.Sprint(err), "only all of its jobs can be run again")
	})
}

func TestAnInputThatIsNotUTF8SurvivesRestarts(t *testing.T) {
	inWorld(t, func(w *world) {
		const text = `jobs:
  a: {uses: ./.github/workflows/called.yml, with: {text: '${{ github.message }}'}}
  b: {needs: a, runs-on: x}`
		start := push(w.define(text, ""))
		start.Github.SetString("message", strings.Repeat("\xcf", 100))
		id := w.startIn(w.repository, start)[0]
		runner := w.addRunner("one", 1)
		for _, leg := range []string{"a/one", "a/two", "b"} {
			w.restart()
			runner.end(leg, passed())
		}
		w.expect(id, "success: a/one success, a/two success, b success")
	})
}

func TestOnlyTheLoopDecidesJobsThatTakeLong(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 2)
		id := w.start(fmt.Sprintf(`jobs:
  a: {runs-on: x}
  b: {runs-on: x}
  heavy: {needs: a, runs-on: x, name: "${{ %s }}", %s}
  light: {needs: b, runs-on: x}`, sample.Repeated(3<<20), sample.Matrix(3)))
		a, b := runner.take("a"), runner.take("b")
		w.check(runner.report(a, passed()))
		w.check(runner.report(b, passed()))
		w.expect(id, "in_progress: a success, b success")

		w.restart()
		w.catchUp()
		w.expect(id, "in_progress: a success, b success, heavy[0] queued, heavy[1] queued, heavy[2] queued, light queued")
	})
}

func TestARunnerWithJobsOfSeveralRunsLosesThemAll(t *testing.T) {
	for _, leaves := range []bool{false, true} {
		inWorld(t, func(w *world) {
			runner := w.addRunner("one", 3)
			ids := []int64{w.start(oneJob), w.start(oneJob), w.start(oneJob)}
			w.scheduler.ForgetPlans()
			runner.slow = true
			runner.poll()
			w.check(w.scheduler.Dispatch(w.t.Context()))
			for taken := range len(ids) { // Each poll reads one plan.
				runner.poll()
				expect.Equal(w.t, taken+1, len(runner.held))
			}

			w.scheduler.ForgetPlans()
			if leaves {
				w.check(w.scheduler.Leave(w.t.Context(), runner.key, runner.session))
			} else {
				runner.register()
			}
			for _, id := range ids {
				w.expect(id, "in_progress: a delayed")
			}
		})
	}
}

// A failover can take back a commit. Another server may then give the run's plan the same versions, with other contents.
func TestAPlanInMemoryIsNotUpdatedAcrossAFailover(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 3)
		id := w.start("jobs: {a: {runs-on: x}, b: {runs-on: x}, c: {runs-on: x}, last: {needs: [a, b, c], runs-on: x}}")
		a, b, c := runner.take("a"), runner.take("b"), runner.take("c")
		execute := func(statements ...string) {
			for _, statement := range statements {
				_, err := w.config.DB.ExecContext(w.t.Context(), statement)
				w.check(err)
			}
		}
		execute(`CREATE TABLE old_runs AS SELECT * FROM runs`, `CREATE TABLE old_parts AS SELECT * FROM plan_parts`)
		w.check(runner.report(a, passed()))
		execute(
			`UPDATE runs SET (plan_version, revision) = (SELECT plan_version, revision FROM old_runs)`,
			`UPDATE jobs SET status = 'in_progress', conclusion = ''`,
			`UPDATE leases SET ended_at = NULL`,
			`DELETE FROM plan_parts`,
			`INSERT INTO plan_parts SELECT * FROM old_parts`,
		)
		if _, err := w.config.DB.Change(w.t.Context(), `ROLLBACK`); err == nil {
			w.t.Fatal("the writer has kept its connection")
		}

		takeOver := w.scheduler.OtherServer()
		takeOver()
		w.check(runner.report(b, passed()))
		w.check(runner.report(c, passed()))
		takeOver()
		w.check(runner.report(a, failed(result.CauseCode)))
		w.expect(id, "failure: a failure/code, b success, c success, last skipped")
	})
}
