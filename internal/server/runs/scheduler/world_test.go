//go:build unix

package scheduler_test

import (
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/engine/retry"
	"baton/internal/protocol/rpc"
	"baton/internal/protocol/task"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/metrics"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/source/project"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"baton/internal/testenv/databasetest"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// The limits of a world. They are short, so that few rounds get a test past them.
const (
	leaseTerm    = 20 * time.Second
	queueTimeout = 3 * time.Minute
	retryDelay   = 8 * time.Second
	quarantine   = time.Minute
	// round is the time between two looks at the deadlines. Any longer, and the server would take itself for absent.
	round = 4 * time.Second
)

// world is a scheduler on a real database, with runners that only speak the protocol. Time passes only in wait.
type world struct {
	t          *testing.T
	config     scheduler.Config
	scheduler  *scheduler.Scheduler
	repository repos.Repository
	runners    []*puppet
}

// inWorld runs a test in a bubble of its own.
func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

func newWorld(t *testing.T) *world {
	db := databasetest.Open(t)
	vault, err := secrets.Open(t.Context(), db, secrets.NewKey(), false)
	w := &world{t: t}
	w.check(err)
	w.config = scheduler.Config{
		Limits: scheduler.Limits{
			Lease:        leaseTerm,
			QueueTimeout: queueTimeout,
			Retries:      retry.Limits{Max: 2, Delay: retryDelay},
			Quarantine:   quarantine,
		},
		DB:        db,
		Vault:     vault,
		Authority: jobtoken.New(),
		Checks:    noForge{},
		Metrics:   metrics.New(db),
		Loops:     notify.NewLoops(slog.New(slog.NewTextHandler(t.Output(), nil))),
		Log:       slog.New(slog.DiscardHandler),
		AfterTry:  func(context.Context, string) error { return nil },
	}
	w.repository = w.addRepository("acme/models", 0)
	w.restart()
	w.wait(leaseTerm + round) // A server that has just started gives runners a lease's time to come back.
	return w
}

// noForge implements scheduler.Checks.
type noForge struct{}

func (noForge) MarkJob(*database.Tx, store.Run, int64) {}
func (noForge) MarkApproval(*database.Tx, store.Run)   {}
func (noForge) Retire(*database.Tx, store.Run)         {}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) write(work func(*database.Tx) error) {
	w.t.Helper()
	w.check(w.config.DB.Write(w.t.Context(), work))
}

func (w *world) addRepository(name string, priority int) repos.Repository {
	repository := repos.Repository{Name: name, DefaultBranch: "main", Priority: priority, Created: database.At(time.Now())}
	w.write(func(tx *database.Tx) error {
		repository.ID = repos.NewID(tx)
		return repository.Insert(tx)
	})
	return repository
}

func (w *world) protect(environment string, rules repos.Rules) {
	w.write(func(tx *database.Tx) error { return w.repository.SetEnvironment(tx, environment, rules) })
}

// restart replaces the scheduler with one that has nothing in memory.
func (w *world) restart() { w.scheduler = scheduler.New(w.config) }

// define makes a run's definition from the text of a workflow after its `on`, and that of a policy.
// The workflow may call ./.github/workflows/called.yml, which has two jobs in a row.
func (w *world) define(text, policy string) scheduler.Definition {
	w.t.Helper()
	const called = `on: {workflow_call: {inputs: {text: {type: string}}}}
jobs: {one: {runs-on: x}, two: {needs: one, runs-on: x}}`
	read := func(workflow.Reference) (workflow.File, error) { return workflow.File{Text: withSteps(called)}, nil }
	bundle, parsed, err := project.Gather(".github/workflows/ci.yml", withSteps("on: push\n"+text), read)
	if err != nil {
		w.t.Fatalf("%v\n%s", err, text)
	}
	return scheduler.Definition{Bundle: bundle, Workflow: parsed, Policy: policy}
}

// withSteps gives each job a step. No runner here looks at steps, so the tests leave them out.
func withSteps(text string) string {
	return strings.ReplaceAll(text, "runs-on:", "steps: [run: x], runs-on:")
}

func push(definition scheduler.Definition) scheduler.Start {
	return scheduler.Start{
		Run:        store.Run{Path: definition.Bundle.Path, Event: "push", Ref: "refs/heads/main", Actor: "ada"},
		Definition: definition,
		Github:     expr.ObjectOf(map[string]string{"event_name": "push", "ref": "refs/heads/main"}),
	}
}

func (w *world) startIn(repository repos.Repository, starts ...scheduler.Start) []int64 {
	w.t.Helper()
	ids, err := w.scheduler.Start(w.t.Context(), repository, nil, starts)
	w.check(err)
	return ids
}

// start begins a run without a policy.
func (w *world) start(text string) int64 {
	w.t.Helper()
	return w.startIn(w.repository, push(w.define(text, "")))[0]
}

// exchange has the runners ask for jobs, the dispatcher hand them out, and the runners hear of them.
func (w *world) exchange() {
	w.t.Helper()
	w.catchUp()
	w.pollAll()
	w.check(w.scheduler.Dispatch(w.t.Context()))
	w.catchUp()
	w.pollAll()
}

// catchUp lets the runs that are behind make all of their decisions.
func (w *world) catchUp() {
	w.t.Helper()
	for {
		behind, err := store.RunsBehind(w.t.Context(), w.config.DB)
		w.check(err)
		if len(behind) == 0 {
			return
		}
		w.check(w.scheduler.ContinueRuns(w.t.Context()))
	}
}

func (w *world) pollAll() {
	w.t.Helper()
	for _, runner := range w.runners {
		if !runner.silent {
			runner.poll()
		}
	}
}

// wait lets at least some time pass, with the server and the runners at work.
func (w *world) wait(d time.Duration) {
	w.t.Helper()
	for ; d > 0; d -= round {
		time.Sleep(round)
		w.check(w.scheduler.CheckDeadlines(w.t.Context()))
		w.exchange()
	}
}

func (w *world) run(id int64) store.Run {
	w.t.Helper()
	run, err := store.RunByID(w.t.Context(), w.config.DB, id)
	w.check(err)
	return run
}

func (w *world) jobs(runID int64) []store.Job {
	w.t.Helper()
	jobs, err := w.run(runID).Jobs(w.t.Context(), w.config.DB)
	w.check(err)
	return jobs
}

func (w *world) leases(job store.Job) []store.Lease {
	w.t.Helper()
	leases, err := job.Leases(w.t.Context(), w.config.DB)
	w.check(err)
	return leases
}

// expect compares a run with a line such as "in_progress: a success, b queued" or "failure: a failure/code".
func (w *world) expect(runID int64, want string) {
	w.t.Helper()
	var jobs []string
	for _, job := range w.jobs(runID) {
		state := stateOf(job.Status, job.Conclusion)
		if job.Fault != nil && job.Conclusion == result.Failure {
			state += "/" + string(job.Fault.Cause)
		}
		jobs = append(jobs, strings.TrimSpace(job.Leg+" "+state))
	}
	run := w.run(runID)
	got := strings.TrimSpace(stateOf(run.Status, run.Conclusion) + ": " + strings.Join(jobs, ", "))
	if got != want {
		w.t.Fatalf("run %d is %q, want %q", runID, got, want)
	}
}

func stateOf(status store.Status, conclusion result.Conclusion) string {
	if status == store.Completed {
		return string(conclusion)
	}
	return string(status)
}

// puppet is a runner with the label x that runs nothing.
type puppet struct {
	world   *world
	offer   *rpc.RegisterRequest
	key     string
	session int64
	// silent keeps it from polling, as if it were frozen or cut off.
	silent bool
	// slow keeps it from polling again at once when it has got a job.
	slow bool
	held map[int64]*heldJob
}

type heldJob struct {
	lease int64
	task  task.Task
	// stop is what the server has said of stopping it, if anything.
	stop *rpc.Stop
}

func (w *world) addRunner(name string, slots int32, changes ...func(*rpc.RegisterRequest)) *puppet {
	w.t.Helper()
	offer := &rpc.RegisterRequest{Name: name, Labels: []string{"x"}, Slots: slots}
	for _, change := range changes {
		change(offer)
	}
	p := &puppet{world: w, offer: offer, key: fmt.Sprintf("%s%032d", name, 0)}
	p.register()
	w.runners = append(w.runners, p)
	return p
}

// register starts the runner afresh, with no jobs.
func (p *puppet) register() {
	p.world.t.Helper()
	answer, err := p.world.scheduler.Register(p.world.t.Context(), p.key, p.offer)
	p.world.check(err)
	p.session = answer.Session
	p.held = map[int64]*heldJob{}
}

func (p *puppet) poll() {
	w := p.world
	w.t.Helper()
	request := &rpc.PollRequest{Session: p.session, Hurry: true}
	for _, job := range p.jobs() {
		request.Held = append(request.Held, &rpc.Held{Lease: job.lease, Stopping: job.stop != nil, Killed: job.stop.GetAtOnce()})
	}
	answer, err := w.scheduler.Poll(w.t.Context(), p.key, request)
	w.check(err)

	for _, lease := range answer.Revoked {
		delete(p.held, lease)
	}
	for _, assignment := range answer.Assignments {
		job := &heldJob{lease: assignment.Lease}
		w.check(json.Unmarshal(assignment.Task, &job.task))
		p.held[job.lease] = job
	}
	for _, stop := range answer.Stops {
		p.held[stop.Lease].stop = stop
	}
	if len(answer.Assignments) > 0 && !p.slow { // An answer may have room for only some of the runner's new jobs.
		p.poll()
	}
}

// jobs returns those that the runner holds, in the order in which they were leased.
func (p *puppet) jobs() []*heldJob {
	var jobs []*heldJob
	for _, lease := range slices.Sorted(maps.Keys(p.held)) {
		jobs = append(jobs, p.held[lease])
	}
	return jobs
}

// take has the server hand out jobs, and returns the runner's job for a leg.
func (p *puppet) take(leg string) *heldJob {
	p.world.t.Helper()
	p.world.exchange()
	for _, job := range p.jobs() {
		if job.task.Leg.Key == leg {
			return job
		}
	}
	p.world.t.Fatalf("the runner %s did not get %s", p.offer.Name, leg)
	return nil
}

// report sends a job's result.
func (p *puppet) report(job *heldJob, outcome result.Job) error {
	encoded, err := json.Marshal(outcome)
	p.world.check(err)
	delete(p.held, job.lease)
	_, err = p.world.scheduler.Report(p.world.t.Context(), p.key, &rpc.ReportRequest{Lease: job.lease, Job: encoded})
	return err
}

// end takes a leg's job, and reports its result.
func (p *puppet) end(leg string, outcome result.Job) {
	p.world.t.Helper()
	p.world.check(p.report(p.take(leg), outcome))
}

func passed() result.Job { return result.Job{Conclusion: result.Success} }

func failed(cause result.Cause) result.Job {
	outcome := result.Job{Conclusion: result.Failure, Fault: &result.Fault{Cause: cause, Message: "it broke"}}
	if cause == result.CauseCancelled {
		outcome.Conclusion = result.Cancelled
	}
	return outcome
}
