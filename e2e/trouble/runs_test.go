//go:build unix

package trouble_test

import (
	"baton/internal/engine/result"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

const (
	dispatched = "on: workflow_dispatch\njobs:\n"
	echoes     = "runs-on: x, steps: [run: echo]"
	callsInner = "uses: ./.github/workflows/inner.yml"
)

// awaitEnd waits for a run by its row alone, which costs the same however many jobs it has.
func awaitEnd(r *cluster.Repository, id int64) result.Conclusion {
	r.Helper()
	var run struct {
		Status     store.Status
		Conclusion result.Conclusion
	}
	r.Until(fmt.Sprint("the end of run ", id), func() bool {
		expect.NoError(r, r.Call(r.Context(), http.MethodGet, fmt.Sprint(r.Actions(), "/runs/", id), nil, &run))
		return run.Status == store.Completed
	})
	return run.Conclusion
}

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

func TestADeepPayloadIsStillRunAfterARestart(t *testing.T) {
	c, bystander := serve(t)
	c.Add("acme/deep", sample.Scripted("repository_dispatch", "true"), nil)
	testenv.WriteFiles(t, c.Root, map[string]string{"payload.json": nested(99)})
	var id int64
	_, err := fmt.Sscan(c.Do("dispatch", "acme/deep", "--event", "deep", "--payload", filepath.Join(c.Root, "payload.json")), &id)
	expect.NoError(t, err)

	restart(c)
	c.Runner("one")
	bystander.Passes()
	c.Succeeds(id)
}

func TestRunsThatAStricterParserRefusesFailByName(t *testing.T) {
	c, bystander := serve(t)
	r := c.Add("acme/strict", dispatched+"  refusedlater: {"+echoes+"}", nil)
	toCancel, toView, toRun := r.Dispatch(), r.Dispatch(), r.Dispatch()
	c.Server.Kill()
	c.EditDatabase(`UPDATE bundles SET bundle = replace(bundle, 'refusedlater: {', 'refusedlater: {old: 1, ')`)
	c.Serve()

	forced := c.Request(http.MethodPost, fmt.Sprint(r.Actions(), "/runs/", toCancel, "/force-cancel"), "")
	expect.Equal(t, http.StatusAccepted, forced.Status)
	expect.Equal(t, result.Cancelled, awaitEnd(r, toCancel))
	expect.Equal(t, result.Failure, c.Ended(toView).Conclusion)
	c.Do("runs", "cancel", fmt.Sprint(toView), "--force")
	c.Runner("one")
	bystander.Passes()
	expect.Equal(t, result.Failure, awaitEnd(r, toRun))
	shown := c.Do("runs", "view", fmt.Sprint(toRun))
	expect.Text(t, shown, "Baton cannot go on with this run: Unexpected value 'old'", "ci.yml:3")
	expect.Text(t, c.Server.Output(), fmt.Sprintf(`"run set aside" component=server run=%d repository=acme/strict`, toRun))
	expect.Text(t, c.Get("/metrics").Body, "baton_runs_set_aside_total 3")

	expect.Equal(t, http.StatusNoContent, c.Request(http.MethodDelete, fmt.Sprint(r.Actions(), "/runs/", toCancel), "").Status)
	c.EditDatabase(`UPDATE bundles SET bundle = replace(bundle, 'old: 1, ', '')`)
	c.Do("runs", "rerun", fmt.Sprint(toRun))
	c.Succeeds(toRun)
}

func TestLongLabelsAndRefsStopNothingOnPostgres(t *testing.T) {
	c := cluster.Capped(t)
	c.Serve("--database", testenv.StartPostgres(t, cluster.Loopback()).URL)
	bystander := c.AddBystander(nil)
	var labels []string
	for range 40 {
		labels = append(labels, strings.ToLower(randomPath(1)))
	}
	workflow := fmt.Sprintf(`on: [push, workflow_dispatch]
jobs:
  first: {%s}
  many: {needs: first, runs-on: [%s], steps: [run: echo]}
  long: {needs: first, runs-on: %s, steps: [run: echo]}`, echoes, strings.Join(labels, ", "), randomPath(3000))
	r := c.Add("acme/long", workflow, nil)
	c.Runner("one", "--labels", strings.Join(labels, ","))

	id := r.Dispatch()
	c.Until("the job with many labels has passed", func() bool {
		jobs := c.View(id).Jobs
		return jobs[1].Conclusion == result.Success && strings.Contains(jobs[2].Reason, "no runner")
	})

	r.Git("branch", randomPath(3000))
	expect.Text(t, c.Do("runs", "view", fmt.Sprint(r.Sync()[0].ID)), "The name of a branch or a tag may have 1000 bytes")
	bystander.Passes()
}

func TestAHugeNameInEveryLegIsRefused(t *testing.T) {
	c, bystander := serve(t)
	name := sample.Repeated(3 << 20)
	workflow := fmt.Sprintf("%s  a: {name: \"${{ %s }}\", %s, %s}", dispatched, name, sample.Matrix(256), echoes)
	run := c.Ended(c.Add("acme/names", workflow, nil).Dispatch())
	expect.Equal(t, 1, len(run.Findings))
	expect.Text(t, run.Findings[0].Summary, "expressions handle too much data")
	restart(c)
	bystander.Passes()
}

func TestALargeOutputReachesEveryCallOrIsRefusedIfEachGetsAnother(t *testing.T) {
	c, bystander := serve(t)
	const calls = "  %s: {needs: first, %s, %s, with: {text: '%s${{ needs.first.outputs.out }}'}}\n"
	workflow := dispatched + "  first: {" + echoes + "}\n" +
		fmt.Sprintf(calls, "same", sample.Matrix(256), callsInner, "") +
		fmt.Sprintf(calls, "each", sample.Matrix(256), callsInner, "${{ matrix.n }}")
	r := c.Add("acme/outputs", workflow, testenv.WorkflowFiles("inner", sample.Chain(1)))
	id := r.Dispatch()
	p := c.Puppet("puppet", "x")
	large := randomPath(900_000)
	first := p.Take()
	c.Do("runners", "drain", "puppet")
	expect.NoError(t, p.End(first.Lease, result.Job{Conclusion: result.Success, Outputs: map[string]string{"out": large}}))
	bystander.Passes()

	restart(c)
	p = c.Puppet("second", "x")
	for i := range 3 {
		job := p.Take()
		if i == 2 {
			c.Do("runners", "drain", "second")
		}
		expect.Equal(t, true, job.Contexts.Value().At("inputs", "text").String() == large)
		expect.NoError(t, p.Succeed(job.Lease))
	}
	bystander.Passes()
	c.Do("runs", "cancel", fmt.Sprint(id))
	awaitEnd(r, id)
	expect.Text(t, c.View(id).Findings[0].Summary, "would pass its budget of 64 MiB")
}

func TestADecisionDoesNotWriteTheWholePlan(t *testing.T) {
	c, bystander := serve(t)
	workflow := fmt.Sprintf("%s  a: {%s, %s, with: {text: \"${{ matrix.n }}${{ %s }}\"}}",
		dispatched, sample.Matrix(100), callsInner, sample.Repeated(100_000))
	c.Add("acme/chains", workflow, testenv.WorkflowFiles("inner", sample.Chain(20))).Dispatch()
	p := c.Puppet("puppet", "x")
	expect.NoError(t, p.Succeed(p.Take().Lease))
	bystander.Passes()

	const jobs, planSize = 10, 10_000_000
	before := c.Server.Written()
	for range jobs {
		expect.NoError(t, p.Succeed(p.Take().Lease))
	}
	if perJob := (c.Server.Written() - before) / jobs; perJob > planSize/2 {
		t.Errorf("the server wrote %d bytes for each job", perJob)
	}
	bystander.Passes()
}

func TestThousandsOfTimeoutsDelayNoLostJob(t *testing.T) {
	c, bystander := serve(t, cluster.ShortLease)
	inner := "on: workflow_call\njobs: {b: {runs-on: 'absent-${{ matrix.n }}', steps: [run: echo], " + sample.Matrix(256) + "}}"
	files := testenv.WorkflowFiles("inner", inner)
	backlog := c.Add("acme/backlog", fmt.Sprintf("%s  a: {%s, %s}", dispatched, sample.Matrix(16), callsInner), files)
	waiting := backlog.Dispatch()
	c.Until("all are queued", func() bool {
		queue, err := restclient.Get[struct {
			Total int `json:"total_count"`
		}](t.Context(), c.Endpoint, restclient.V1+"/queue?per_page=1")
		return err == nil && queue.Total == 4096
	})
	bystander.Passes()
	lost := c.Add("acme/lost", dispatched+"  a: {"+echoes+"}", nil).Dispatch()
	c.Puppet("lost", "x").Take()

	// The lease and all the waits are due at the same moment, which is when the new server's grace ends.
	c.Server.Kill()
	c.EditDatabase(`UPDATE jobs SET deadline = 1 WHERE status = 'queued'`)
	c.Serve()
	c.Runner("one")
	c.Succeeds(lost)
	expect.Equal(t, result.Failure, awaitEnd(backlog, waiting))
	log := c.Server.Output()
	if strings.Index(log, "job retried") > strings.Index(log, fmt.Sprintf(`"run ended" component=server run=%d `, waiting)) {
		t.Errorf("the lost job waited for the timeouts:\n%s", log)
	}
	if perJob := c.Server.Written() / 4096; perJob > 50_000 {
		t.Errorf("the server wrote %d bytes for each timeout", perJob)
	}
	bystander.Passes()
}
