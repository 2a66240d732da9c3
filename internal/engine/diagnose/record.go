package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
	"time"
)

// These bound what is kept and read of one job.
const (
	maxFailures      = 30
	maxMessages      = 20
	maxMessageLength = 4 * logline.MaxLength
	// Beyond maxRead errors, only the runner's own are read. Beyond maxReadOfRunner, none is.
	maxRead         = 2000
	maxReadOfRunner = 100 * maxRead
)

// Record is what is known of a job that Baton did not run: its annotations, its log, or both.
type Record struct {
	Name string
	// Conclusion is empty if it is not known.
	Conclusion result.Conclusion
	// FailedStep, if known, is the first step that failed the job, and FailedAt is when it ended.
	FailedStep string
	FailedAt   time.Time
	// Log says where to read the job's log.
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
	// end is what the last lines of its log show.
	end *failure
	// logged says that its log has errors, so that its annotations would only repeat them.
	logged bool
	// cleanedUp says that its log has the last words of GitHub's runner.
	cleanedUp bool
}

// message is an error or a warning of a job.
type message struct {
	text string
	// number is its line in the log, counting from 1. It is 0 for an annotation.
	number int64
	step   string
}

// sighting is a message that has a signature.
type sighting struct {
	signature *Signature
	message   message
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

// hookExits match the errors in which a container hook gives a step's true exit code. The code is their group.
var hookExits = pattern.Table{
	{
		Pattern: pattern.Lazy(
			`(?:failed to run (?:script|container) step|ScriptExecutorError|command terminated with).*exit code:? (-?\d+)`),
		Reason:  "A hook says that a step has failed, and ends with its exit code.",
		Example: "failed to run script step: command terminated with non-zero exit code: exit code 137",
	},
}

// exitCodeAtEnd is the end of each of runnerExits.
const exitCodeAtEnd = ` '?(-?\d+)'?\.?$`

// runnerExits match the errors with which a runner or an action ends a failed step. The exit code is their group.
var runnerExits = pattern.Table{
	{
		Pattern: pattern.Lazy(`^(?:Process|Docker Action run) completed with exit code` + exitCodeAtEnd),
		Reason:  "The runner says this of a script, or of a container action.",
		Example: "Process completed with exit code 2.",
	},
	{
		Pattern: pattern.Lazy(`^The process '.*' failed with exit code` + exitCodeAtEnd),
		Reason:  "The toolkit of actions says this of a program that an action has run.",
		Example: "The process '/usr/bin/git' failed with exit code 128",
	},
	{
		Pattern: pattern.Lazy(`^.* exited with code` + exitCodeAtEnd),
		Reason:  "Some actions name the program in their own way.",
		Example: "bash exited with code '1'.",
	},
}

// exitCodeIn returns the exit code that a text gives in one of the table's forms, or nil.
func exitCodeIn(text string, forms pattern.Table) *int {
	for _, form := range forms {
		if m := form.Pattern().FindStringSubmatch(text); m != nil {
			return new(atoi(m[1]))
		}
	}
	return nil
}

// endedWell reports whether a job's log has reached the runner's last step with no error.
func (r *Record) endedWell() bool { return r.cleanedUp && r.errors == 0 }

// Annotate adds a message of the job, in the order in which they came. Step may be empty.
func (r *Record) Annotate(severity result.Severity, step, text string) {
	m := message{text: text[:min(len(text), maxMessageLength)], step: step}
	switch {
	case severity == result.Warning && !r.logged:
		r.warn(m)
	case severity == result.Error && (!r.logged || r.isNewVerdict(m.text)):
		r.addError(m)
	}
}

// isNewVerdict reports whether a text says something of the whole job that the record does not have yet.
func (r *Record) isNewVerdict(text string) bool {
	s := verdictIn(text)
	return s != nil && r.sightingOf(s) == nil
}

// sightingOf returns the first verdict that has a signature, or nil.
func (r *Record) sightingOf(s *Signature) *sighting {
	i := slices.IndexFunc(r.verdicts, func(v sighting) bool { return v.signature == s })
	if i < 0 {
		return nil
	}
	return &r.verdicts[i]
}

func (r *Record) warn(m message) {
	if len(r.warnings) < maxMessages {
		r.warnings = append(r.warnings, m)
	}
}

// addError folds an error into the failure that it belongs to, and returns that failure.
// It returns nil for an error that is about the whole job, or is past the limits.
//
// Under container hooks, one failed step gives three errors. The hook's has the true exit code. The runner's
// "Process completed" has the hook's exit code. The third is "Executing the custom container implementation failed".
func (r *Record) addError(m message) *failure {
	r.errors++
	if r.errors > maxReadOfRunner || r.errors > maxRead && !isRunnersError([]byte(m.text)) {
		return nil
	}

	text := strings.TrimPrefix(strings.TrimSpace(m.text), "Error: ")
	switch s := verdictIn(text); {
	case strings.HasPrefix(text, "Executing the custom container implementation failed"):
		r.hookFailed = true
		return nil
	case text == "The operation was canceled.":
		r.interrupted = true
		return nil
	case s != nil:
		r.verdicts = append(r.verdicts, sighting{signature: s, message: m})
		return nil
	}

	hookCode := exitCodeIn(text, hookExits)
	runnerCode := exitCodeIn(text, runnerExits)
	f := r.failureFor(m.step, hookCode != nil)
	switch {
	case hookCode != nil:
		f.fault.ExitCode = hookCode
		f.hooked = true
	case runnerCode != nil:
		f.fault.ExitCode = cmp.Or(f.fault.ExitCode, runnerCode)
		f.closed = true
		if f.hooked || len(f.messages) > 0 {
			return f
		}
	}
	if len(f.messages) < maxMessages {
		f.messages = append(f.messages, m)
	}
	return f
}

// failureFor returns the failure that the next error of a step belongs to. That is the last one, if it can go on.
// Otherwise it is a new one, which replaces the last if the record is full.
func (r *Record) failureFor(step string, isHookExit bool) *failure {
	count := len(r.failures)
	if count > 0 {
		last := r.failures[count-1]
		exitsTwice := isHookExit && last.hooked
		if !last.closed && last.fault.Step == step && !exitsTwice {
			return last
		}
	}

	f := &failure{fault: result.Fault{Step: step}}
	if count < maxFailures {
		r.failures = append(r.failures, f)
	} else {
		r.failures[count-1] = f
	}
	return f
}
