//go:build unix

package scheduler_test

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/server/runs/logstore"
	"baton/internal/server/runs/scheduler"
	"errors"
	"testing"
	"time"
)

func TestASilentRunnersJobGoesElsewhereAndItsLateResultCountsForNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		frozen := w.addRunner("frozen", 1)
		id := w.start(oneJob)
		job := frozen.take("a")
		other := w.addRunner("other", 1)
		frozen.silent = true

		w.wait(leaseTerm - round)
		w.expect(id, "in_progress: a in_progress")
		w.wait(round)
		w.expect(id, "in_progress: a delayed")
		frozen.silent = false
		w.wait(retryDelay)

		if err := frozen.report(job, passed()); !errors.Is(err, scheduler.ErrOver) {
			w.t.Errorf("the late result was answered with %v", err)
		}
		if err := frozen.report(other.take("a"), passed()); usererr.KindOf(err) != usererr.Forbidden {
			w.t.Errorf("a result for another runner's lease was answered with %v", err)
		}
		other.end("a", failed(result.CauseCode))
		w.expect(id, "failure: a failure/code")
	})
}

func TestTheServersOwnAbsenceCostsNoLease(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		id := w.start(oneJob)
		runner.take("a")

		time.Sleep(time.Hour)
		w.wait(2 * leaseTerm)
		if leases := w.leases(w.jobs(id)[0]); len(leases) != 1 || !leases[0].Ended.IsZero() {
			w.t.Errorf("the job has the leases %+v", leases)
		}
	})
}

func TestRetriesPauseForLongerEachTimeAndRunOut(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		id := w.start(oneJob)
		for _, pause := range []time.Duration{retryDelay, 2 * retryDelay} {
			runner.end("a", failed(result.CauseExecutor))
			w.wait(pause - round)
			w.expect(id, "in_progress: a delayed")
			w.wait(round)
		}
		runner.end("a", failed(result.CauseExecutor))

		w.expect(id, "failure: a failure/executor")
		if job := w.jobs(id)[0]; job.Fault.Advice != "it was tried 3 times" || len(job.Facts.Notices) != 2 {
			w.t.Errorf("the job has the advice %q and the notices %q", job.Fault.Advice, job.Facts.Notices)
		}
	})
}

func TestAMemoryKillIsRetriedOnARunnerThatIsLargeEnough(t *testing.T) {
	inWorld(t, func(w *world) {
		small := w.addRunner("small", 1, func(offer *rpc.RegisterRequest) { offer.Memory = 2 << 30 })
		w.startIn(w.repository, push(w.define(oneJob, "defaults: {memory: 1G, retry-memory: 4G}")))
		small.take("a")
		large := w.addRunner("large", 1, func(offer *rpc.RegisterRequest) { offer.Memory = 8 << 30 })

		small.end("a", failed(result.CauseOutOfMemory))
		w.wait(retryDelay)
		if memory := large.take("a").task.Resources.Memory; memory != 4<<30 {
			w.t.Errorf("the retry has %d bytes", memory)
		}
	})
}

func TestARestartedRunnerLosesItsJobsAndACancelledOneIsNotRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 2)
		kept := w.start(oneJob)
		cancelled := w.start(oneJob)
		w.exchange()
		w.check(w.scheduler.Cancel(w.t.Context(), cancelled, "ada", false))

		runner.register()
		w.expect(kept, "in_progress: a delayed")
		w.expect(cancelled, "cancelled: a cancelled")
	})
}

func TestThreeJobsThatFailForARunnersSakeQuarantineIt(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		failOne := func(cause result.Cause) {
			w.startIn(w.repository, push(w.define(oneJob, "defaults: {retries: 0}")))
			w.wait(round)
			runner.end("a", failed(cause))
		}
		failOne(result.CauseExecutor)
		failOne(result.CauseCode) // This shows that the runner works.
		failOne(result.CauseExecutor)
		failOne(result.CauseNetwork) // This may be anyone's fault.
		failOne(result.CauseDiskFull)
		failOne(result.CauseExecutor)

		id := w.start(oneJob)
		w.wait(quarantine - round)
		w.expect(id, "queued: a queued")
		w.wait(round)
		w.expect(id, "in_progress: a in_progress")
	})
}

func TestALogGrowsOnlyAtItsEndAndAResultWaitsForAllOfIt(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.addRunner("one", 1)
		id := w.start(oneJob)
		lease := runner.take("a").lease
		const success = `{"conclusion": "success"}`
		for _, step := range []struct {
			offset    int64
			log, job  string
			wantSize  int64
			wantEnded bool
		}{
			{offset: 0, log: "one\n", wantSize: 4},
			{offset: 0, log: "one\n", wantSize: 4},
			{offset: 8, log: "six\n", job: success, wantSize: 4},
			{offset: 4, log: "two\n", job: success, wantSize: 8, wantEnded: true},
		} {
			request := &rpc.ReportRequest{Lease: lease, LogOffset: step.offset, Log: []byte(step.log), Job: []byte(step.job)}
			answer, err := w.scheduler.Report(w.t.Context(), runner.key, request)
			w.check(err)
			if answer.LogSize != step.wantSize || answer.Ended != step.wantEnded {
				w.t.Fatalf("%+v was answered with %v", step, answer)
			}
		}

		log := ""
		reader := logstore.NewReader(w.config.DB, nil) // So short a log has no blob.
		w.check(reader.Read(w.t.Context(), w.leases(w.jobs(id)[0])[0].Log(), 0, func(block []byte) error {
			log += string(block)
			return nil
		}))
		if log != "one\ntwo\n" {
			w.t.Errorf("the log is %q", log)
		}
	})
}
