package diagnose

import (
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
	"time"
)

// How much of one job is kept.
const (
	maxFailures = 30
	maxMessages = 20
	// Beyond maxRead errors, only the runner's own are read, and those not for ever.
	maxRead = 2000
)

// Record is what is known of a job that Baton did not run: its annotations, its log, or both.
type Record struct {
	Name string
	// Conclusion is empty if it is not known.
	Conclusion result.Conclusion
	// FailedStep, if known, is the first that failed the job, and FailedAt when it ended.
	FailedStep string
	FailedAt   time.Time
	// Log says where to read it.
	Log string
	// Passed is the sketch of the job's last pass, or nil. It must be set before the log is read.
	Passed *baseline.Sketch
	// Changes are what else differs from that pass. They must be set before Explain is called.
	Changes []result.Change

	failures []*failure
	// verdicts are what the CI system said about the whole job.
	verdicts []sighting
	// hookFailed and interrupted record the two errors that say only that something else happened.
	hookFailed, interrupted bool
	warnings                []message
	errors                  int
	// end is what the last lines of its log show, and logged that those had errors of their own.
	end    *failure
	logged bool
	// cleanedUp says that its log has the last words of GitHub's runner.
	cleanedUp bool
}

type message struct {
	line
	step string
}

type sighting struct {
	*Signature
	message
	// unmarked says that nothing shows it to be the CI system's line, and not the job's.
	unmarked bool
}

// verdictIn returns the signature of a line by which a CI system speaks of a whole job, or nil.
func verdictIn(text string) *Signature {
	if s := recognise(text); s != nil && s.platform && !rank.Read(text).Cues.Any(rank.Assert|rank.Verdict) {
		return s
	}
	return nil
}

// failure is that of one step.
type failure struct {
	result.Fault
	messages []line
	at       time.Time
	// hooked marks a true exit code from a container hook, and closed that the runner's own has followed.
	hooked, closed bool
	// examined says that Fault has what the step's output shows, and explained that this is something.
	examined, explained bool
}

var (
	hookExit   = pattern(`(?:failed to run (?:script|container) step|ScriptExecutorError|command terminated with).*exit code:? (-?\d+)`)
	runnerExit = pattern(`^(?:Process completed with exit code|Docker Action run completed with exit code|The process '.*' failed with exit code|.* exited with code) '?(-?\d+)'?\.?$`)
)

// endedWell reports whether a job's log has reached the runner's last step with no error.
func (r *Record) endedWell() bool { return r.cleanedUp && r.errors == 0 }

// Annotate adds a message of the job, in the order in which they came. Step may be empty.
func (r *Record) Annotate(severity result.Severity, step, text string) {
	m := message{line{text: text[:min(len(text), 4*logline.MaxLength)]}, step}
	switch s := verdictIn(m.text); {
	case severity == result.Warning && !r.logged:
		r.warn(m)
	case severity != result.Error:
	case !r.logged, s != nil && !slices.ContainsFunc(r.verdicts, func(v sighting) bool { return v.Signature == s }):
		_ = r.addError(m) // which has no output to read
	}
}

func (r *Record) warn(m message) {
	if len(r.warnings) < maxMessages {
		r.warnings = append(r.warnings, m)
	}
}

// addError folds an error into the failure that it belongs to, and returns that, if there is one.
//
// Under container hooks one failed step gives three: the hook's, with the true exit code; the runner's
// "Process completed", with the hook's; and "Executing the custom container implementation failed".
func (r *Record) addError(m message) *failure {
	r.errors++
	if r.errors > maxRead && (r.errors > 100*maxRead || !isRunnersError([]byte(m.text))) {
		return nil
	}
	text := strings.TrimPrefix(strings.TrimSpace(m.text), "Error: ")
	hook, exit := hookExit().FindStringSubmatch(text), runnerExit().FindStringSubmatch(text)
	switch s := verdictIn(text); {
	case strings.HasPrefix(text, "Executing the custom container implementation failed"):
		r.hookFailed = true
		return nil
	case text == "The operation was canceled.":
		r.interrupted = true
		return nil
	case s != nil:
		r.verdicts = append(r.verdicts, sighting{s, m, false})
		return nil
	}
	var f *failure
	if n := len(r.failures); n > 0 && !r.failures[n-1].closed && r.failures[n-1].Step == m.step && (hook == nil || !r.failures[n-1].hooked) {
		f = r.failures[n-1]
	} else if f = (&failure{Fault: result.Fault{Step: m.step}}); n < maxFailures {
		r.failures = append(r.failures, f)
	} else {
		r.failures[n-1] = f
	}
	switch {
	case hook != nil:
		f.ExitCode = new(atoi(hook[1]))
		f.hooked = true
	case exit != nil:
		f.ExitCode = cmp.Or(f.ExitCode, new(atoi(exit[1])))
		f.closed = true
		if f.hooked || len(f.messages) > 0 {
			return f
		}
	}
	if len(f.messages) < maxMessages {
		f.messages = append(f.messages, m.line)
	}
	return f
}

// read takes what a step's output shows.
func (f *failure) read(o *output, own []Signature, knownToFail bool) {
	f.Cause = result.CauseCode
	f.examined = true
	f.explained = o.explain(&f.Fault, own, knownToFail)
}

// settle explains a failure by its messages, if its output is not known.
func (f *failure) settle(own []Signature) {
	if !f.examined {
		f.readMessages(own)
	}
	if len(f.Evidence) == 0 {
		for _, m := range f.messages {
			f.Evidence = append(f.Evidence, m.text)
		}
	}
	if f.Signature != "" {
		return
	}
	f.Message = unexplained
	if f.ExitCode != nil {
		f.Message = result.ExitMessage(*f.ExitCode)
	}
	// SIGKILL seldom comes from anything else.
	if f.ExitCode != nil && *f.ExitCode == 137 && len(f.Tests) == 0 {
		f.Cause = result.CauseOutOfMemory
		f.Likely = true
		f.Signature = killedSignature
		f.Message = "The process was killed, as the kernel does when memory runs out"
		f.Advice = "run fewer workers at once, or use a machine with more memory"
	}
}

// killedSignature marks a fault that was named by its exit code alone.
const killedSignature = "sigkill"

func (f *failure) readMessages(own []Signature) {
	var o output
	var first *result.Problem
	for _, m := range f.messages {
		if hookExit().MatchString(m.text) || runnerExit().MatchString(strings.TrimPrefix(m.text, "Error: ")) {
			continue
		}
		for text := range strings.Lines(m.text) {
			text = strings.TrimRight(text, "\r\n")
			o.add([]byte(text), m.number)
			first = cmp.Or(first, &result.Problem{Message: text, LogLine: m.number})
		}
	}
	f.read(&o, own, true)
	if !f.explained && first != nil {
		f.Errors = []result.Problem{*first}
	}
}
