package job

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Patience is how long a job waits for its processes.
type Patience struct {
	// AfterInterrupt and AfterTerminate pace the signals that stop a step.
	AfterInterrupt, AfterTerminate time.Duration
	// ForOutput is how long a step's children may hold its output open once it has exited.
	ForOutput time.Duration
}

func defaultPatience() Patience {
	return Patience{
		AfterInterrupt: 7500 * time.Millisecond,
		AfterTerminate: 2500 * time.Millisecond,
		ForOutput:      5 * time.Second,
	}
}

// patienceAfterKill is how long a process may take to die.
const patienceAfterKill = time.Minute

// processes starts the process of a stage, and stays with it until it has ended.
type processes struct {
	space     *workspace
	clock     *clock
	secrets   *redactor
	report    *reporter
	files     *fileSets
	matchers  *matcherSet
	tokens    *processTokens
	patience  Patience
	allowance allowance
	// containerEnv is the job container's `env`. It is passed to each process, so that it is in no container's configuration.
	containerEnv []string
}

// execute runs a stage's process, and applies what the process says in its output and its command files.
func (p *processes) execute(ctx context.Context, s *stage, command sandbox.Command) error {
	ctx, stop := p.clock.stoppable(ctx, s.interruptible)
	defer stop()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := p.files.provide(s.fileSet(), &command); err != nil {
		return err
	}
	command.Env = p.environment(s, command.Env)
	if command.Action == nil {
		command.Path = s.vars.Path
	}
	if err := p.tokens.authorize(ctx, &command); err != nil {
		return err
	}

	out := &output{
		stage:     s,
		space:     p.space,
		secrets:   p.secrets,
		report:    p.report,
		matchers:  p.matchers,
		allowance: &p.allowance,
		kill:      p.clock.kill,
	}
	command.Stdout = out.newStream()
	command.Stderr = out.newStream()
	process, err := p.space.box.Start(ctx, command)
	if err != nil {
		return p.explainStartError(s, command, err)
	}
	s.started = &command
	if steps := s.job.facts.spec.Job.Steps; s.task.step != steps[len(steps)-1] {
		p.files.prepareSpare()
	}

	exit, stopCause := p.supervise(ctx, s, process)
	return p.conclude(s, out, exit, stopCause)
}

// conclude takes in what a process has left, however it ended, and returns the most important thing that went wrong.
func (p *processes) conclude(s *stage, out *output, exit sandbox.Exit, stopCause error) error {
	s.record.measure(exit)
	if exit.Code == 0 && exit.MemoryKills > 0 {
		const notice = "The kernel killed a process for memory during step '%s', which succeeded nonetheless."
		p.report.notice(fmt.Sprintf(notice, s.record.step.Name))
	}
	badCommand := out.detach()
	if p.secrets.isOverwhelmed() { // The command files may hold a secret that cannot be hidden.
		return tooManyMasksFault()
	}
	badFile := fileReader{stage: s, space: p.space, report: p.report, allowance: &p.allowance}.applyAll(exit.Sizes)

	switch {
	case stopCause != nil:
		fault := Classify(stopCause)
		fault.ExitCode = &exit.Code
		return fault
	case exit.Err != nil:
		return exit.Err
	case exit.ProcessLimit > 0:
		return sandbox.TooManyProcesses{Limit: exit.ProcessLimit}
	case exit.Code != 0:
		return ExitFault(exit)
	case badCommand != nil:
		return badCommand
	}
	return badFile
}

// environment lists a process's variables, from lowest to highest precedence. Those of its action are in extra.
func (p *processes) environment(s *stage, extra []string) []string {
	const usualCount = 64
	entries := append(make([]string, 0, usualCount), "CI=true")
	if s.mounts == nil {
		entries = append(entries, p.containerEnv...)
	}
	for _, layer := range []*expr.Object{s.vars.Env, s.env} {
		for name, value := range layer.All() {
			entries = append(entries, name+"="+value.String())
		}
	}
	entries = append(entries, extra...)
	entries = append(entries, s.job.facts.exported...)
	for name, value := range s.actionFacts().All() {
		if name != "action_status" {
			entries = append(entries, "GITHUB_"+strings.ToUpper(name)+"="+value.String())
		}
	}
	if s.mounts != nil {
		for i, entry := range entries {
			name, value, _ := strings.Cut(entry, "=")
			entries[i] = name + "=" + s.mounts.inward(value)
		}
	}
	return append(entries, s.overrides...)
}

// explainStartError tells the workflow's mistakes from the sandbox's failures.
func (p *processes) explainStartError(s *stage, command sandbox.Command, err error) error {
	if _, hasCause := errors.AsType[*result.Fault](err); hasCause {
		return err
	}
	switch {
	case command.Action == nil && p.space.isMissing(command.Dir):
		message := fmt.Sprintf("The working directory '%s' does not exist", p.space.relative(command.Dir))
		return s.mistake(message, "check out the repository or create it in an earlier step")
	case errors.Is(err, syscall.E2BIG):
		largest := slices.MaxFunc(command.Env, func(a, b string) int { return len(a) - len(b) })
		name, _, _ := strings.Cut(largest, "=")
		message := fmt.Sprintf("The environment is too large to start a process; %s alone has %d bytes", name, len(largest))
		return s.mistake(message, "pass large values in a file")
	case slices.ContainsFunc(command.Env, func(entry string) bool { return strings.Contains(entry, "\x00") }):
		return s.mistake("An environment variable holds a NUL byte", "pass binary data in a file")
	}
	return err
}

// supervise waits for a process. If ctx ends first, it stops the process and also returns the cause.
func (p *processes) supervise(ctx context.Context, s *stage, process sandbox.Process) (sandbox.Exit, error) {
	select {
	case exit := <-process.Exited():
		if _, drained := await(process.Drained(), p.patience.ForOutput, ctx.Done()); !drained {
			s.trace("A child of the step still holds its output; it may run until the job ends.")
		}
		return exit, nil
	case <-ctx.Done():
	}

	exit := p.stop(process)
	// The step's children end with it. What they still write is logged.
	process.Signal(sandbox.Terminate)
	if _, drained := await(process.Drained(), p.patience.AfterTerminate, p.clock.lifetime.Done()); !drained {
		process.Signal(sandbox.Kill)
		await(process.Drained(), p.patience.AfterTerminate/10, nil)
	}
	return exit, context.Cause(ctx)
}

// stop sends GitHub's sequence of signals. Once the job is killed, it does not wait between them.
func (p *processes) stop(process sandbox.Process) sandbox.Exit {
	killed := p.clock.lifetime.Done()
	process.Signal(sandbox.Interrupt)
	if exit, ended := await(process.Exited(), p.patience.AfterInterrupt, killed); ended {
		return exit
	}
	process.Signal(sandbox.Terminate)
	if exit, ended := await(process.Exited(), p.patience.AfterTerminate, killed); ended {
		return exit
	}
	process.Signal(sandbox.Kill)
	if exit, ended := await(process.Exited(), patienceAfterKill, nil); ended {
		return exit
	}
	return sandbox.Exit{Code: -1} // Closing the sandbox names the process that would not die.
}

// await receives from events, unless patience runs out or giveUp closes first. It reports whether it received.
func await[T any](events <-chan T, patience time.Duration, giveUp <-chan struct{}) (T, bool) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case event := <-events:
		return event, true
	case <-timer.C:
	case <-giveUp:
	}
	var none T
	return none, false
}
