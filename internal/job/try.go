package job

import (
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// try is one execution of a job. It opens the sandbox, connects the parts that run the steps, and cleans up.
type try struct {
	spec     *Spec
	machine  Machine
	progress *Progress

	clock  *clock
	log    *jobLog
	report *reporter
	forge  *forgeTokens
	grant  *serviceGrant

	// These are nil until the sandbox is open.
	box    sandbox.Sandbox
	files  *fileSets
	loader *actionLoader
}

// newTry starts the job's clock. The try goes on from progress, and changes it.
func newTry(ctx, cancelled context.Context, spec *Spec, machine Machine, observer Observer, progress *Progress) *try {
	if progress.Report.Started.IsZero() {
		progress.Report.Started = time.Now()
	}
	secrets := newRedactor(slices.Concat(Masks(spec.Secrets), spec.Masks), &progress.Masks)
	log := &jobLog{observer: observer, secrets: secrets, comparison: newComparison(spec, machine)}
	report := &reporter{log: log, job: &progress.Report, summaries: &progress.Summaries}
	return &try{
		spec:     spec,
		machine:  machine,
		progress: progress,
		clock:    startClock(ctx, cancelled, spec.Leg),
		log:      log,
		report:   report,
		forge:    &forgeTokens{source: spec.ForgeToken, secrets: secrets, report: report},
		grant:    &serviceGrant{services: machine.Services, spec: spec, secrets: secrets},
	}
}

// run carries the job from its progress to its end.
func (t *try) run() result.Job {
	if err := notify.Contain(t.runSteps); err != nil {
		t.report.abort(err)
	}
	t.close()
	t.log.comparison.conclude(t.report, t.log.secrets)
	return t.report.final()
}

// runSteps returns only the errors that belong to no step.
func (t *try) runSteps() error {
	loop, err := t.open()
	if err != nil {
		return err
	}
	for t.progress.Next.Phase != PhaseDone {
		loop.advance(t.clock.lifetime)
	}
	if cause := t.clock.cause(); cause != nil {
		t.report.abort(cause)
	}
	return reportOutputs(t.spec.Job, loop.scope(), t.log.secrets, t.report)
}

// open makes the sandbox, and returns a loop that is ready for the next step.
func (t *try) open() (*stepLoop, error) {
	if err := t.progress.check(); err != nil {
		return nil, err
	}
	ctx, stop := t.clock.untilCancelled(t.clock.lifetime)
	containers := &containerPlanner{
		spec:       t.spec,
		runnerName: t.machine.Name,
		clock:      t.clock,
		secrets:    t.log.secrets,
		report:     t.report,
		forge:      t.forge,
	}
	box, err := t.machine.Executor.Open(ctx, t.sandboxRequest(containers))
	stop()
	if err != nil {
		return nil, err
	}
	t.box = box

	loop, err := t.assemble(containers.jobEnv)
	if err != nil {
		return nil, err
	}
	ctx, stop = t.clock.untilCancelled(t.clock.lifetime)
	defer stop()
	if err := loop.setUp(ctx, t.loader); err != nil {
		return nil, err
	}
	return loop, nil
}

func (t *try) sandboxRequest(containers *containerPlanner) sandbox.Request {
	_, repository, _ := strings.Cut(t.spec.Contexts.Value().At("github", "repository").String(), "/")
	return sandbox.Request{
		Repository: repository,
		Resources:  t.spec.Resources,
		Containers: containers.plan,
		Lifetime:   t.clock.lifetime,
		Log:        func(text string) { t.log.say(noStep, "", text) },
		Notice:     t.report.notice,
		Waiting:    t.onWaiting,
		Labels:     t.spec.Leg.Labels,
	}
}

// onWaiting implements sandbox.Request.Waiting. The job's time limit does not run while the job is in a queue.
func (t *try) onWaiting(reason string) {
	t.clock.suspendLimit()
	if reason == "" {
		t.clock.restartLimit()
	} else {
		t.log.say(noStep, "", "Waiting: "+reason)
	}
	if queued, ok := t.log.observer.(interface{ Waiting(reason string) }); ok {
		queued.Waiting(t.log.secrets.hideText(reason))
	}
}

// assemble connects the parts that need the open sandbox. Each is given the piece of the progress that it keeps.
func (t *try) assemble(containerEnv []string) (*stepLoop, error) {
	space := &workspace{box: t.box, layout: t.box.Layout()}
	facts := describeJob(t.spec, t.machine.Name, space.layout)
	matchers, err := newMatcherSet(&t.progress.Matchers)
	if err != nil {
		return nil, err
	}
	t.files = &fileSets{space: space, report: t.report, count: &t.progress.FileSets}
	t.loader = &actionLoader{actions: t.machine.Actions, space: space, log: t.log, report: t.report, lifetime: t.clock.lifetime}
	credentials := &credentialFiles{
		space:     space,
		forge:     t.forge,
		secrets:   t.log.secrets,
		serverURL: facts.fact("server_url"),
		all:       &t.progress.GitCredentials,
	}
	launcher := &processes{
		space:        space,
		clock:        t.clock,
		secrets:      t.log.secrets,
		report:       t.report,
		files:        t.files,
		matchers:     matchers,
		tokens:       &processTokens{spec: t.spec, grant: t.grant, forge: t.forge, credentials: credentials},
		patience:     cmp.Or(t.machine.Patience, defaultPatience()),
		containerEnv: containerEnv,
	}

	debug := &debugShell{debugger: t.machine.Debugger, box: t.box, clock: t.clock, report: t.report, jobName: t.spec.Leg.Name}
	stages := &lifecycle{
		clock:    t.clock,
		log:      t.log,
		report:   t.report,
		scripts:  &scripts{space: space, processes: launcher, forge: t.forge, defaults: &t.progress.Defaults},
		debug:    debug,
		examiner: &examiner{facts: facts, space: space, log: t.log, report: t.report},
	}
	stages.actions = &actionSteps{
		clock:      t.clock,
		loader:     t.loader,
		checkouts:  &checkouts{source: t.machine.Source, facts: facts, space: space, credentials: credentials},
		composites: &compositeActions{stages: stages, clock: t.clock},
		docker:     &dockerActions{space: space, processes: launcher, grant: t.grant},
		javaScript: &javaScriptActions{
			node:      t.machine.Node,
			space:     space,
			clock:     t.clock,
			report:    t.report,
			processes: launcher,
			grant:     t.grant,
		},
	}
	shared := &jobContexts{facts: facts, clock: t.clock, report: t.report, space: space, files: t.files}
	return newStepLoop(t.progress, shared, stages), nil
}

// close stops the clock, waits for the try's goroutines, and closes the sandbox.
func (t *try) close() {
	if t.files != nil {
		t.files.wait()
	}
	t.clock.stop()
	if t.loader != nil {
		t.loader.wait()
	}
	if err := t.grant.revoke(); err != nil {
		t.report.notice("Removing the job's unfinished uploads failed: " + err.Error())
	}
	if t.box == nil {
		return
	}
	err := t.box.Close()
	if _, reached := errors.AsType[sandbox.TooManyProcesses](err); reached {
		t.report.abort(err)
	} else if err != nil {
		t.report.update(func(job *result.Job) { job.Lingering = true })
		t.report.notice("Cleaning up after the job failed: " + err.Error())
	}
}
