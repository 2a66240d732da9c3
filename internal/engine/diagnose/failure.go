package diagnose

import (
	"baton/internal/engine/result"
	"strings"
	"time"
)

// killedSignature marks a fault that was named by its exit code alone.
const killedSignature = "sigkill"

// killedExitCode is what a shell reports of a process that SIGKILL has ended.
const killedExitCode = 137

// failure is what is known of one failed step of a Record.
type failure struct {
	fault    result.Fault
	messages []message
	// at is the time of its last error, if the log has times.
	at time.Time
	// hooked says that a container hook has given the true exit code.
	hooked bool
	// closed says that the runner has given its exit code, which ends the step.
	closed bool
	// examined says that the step's output has been read, and explained that it showed something alarming.
	examined  bool
	explained bool
}

// read fills in the fault from the step's output.
func (f *failure) read(o *output, own []Signature, knownToFail bool) {
	f.fault.Cause = result.CauseCode
	f.examined = true
	f.explained = o.explain(&f.fault, own, knownToFail)
}

// settle completes the fault. If the step's output is not known, its messages take the place of that.
func (f *failure) settle(own []Signature) {
	if !f.examined {
		f.readMessages(own)
	}
	fault := &f.fault
	if len(fault.Evidence) == 0 {
		for _, m := range f.messages {
			fault.Evidence = append(fault.Evidence, m.text)
		}
	}

	switch {
	case fault.Signature != "":
		// The signature has given the message.
	case fault.ExitCode == nil:
		fault.Message = unexplained
	case *fault.ExitCode == killedExitCode && len(fault.Tests) == 0:
		// SIGKILL seldom comes from anything but a lack of memory.
		fault.Cause = result.CauseOutOfMemory
		fault.Likely = true
		fault.Signature = killedSignature
		fault.Message = "The process was killed, as the kernel does when memory runs out"
		fault.Advice = "run fewer workers at once, or use a machine with more memory"
	default:
		fault.Message = result.ExitMessage(*fault.ExitCode)
	}
}

// readMessages reads the step's messages as if they were its output, except those that only give an exit code.
func (f *failure) readMessages(own []Signature) {
	var o output
	var first *result.Problem
	for _, m := range f.messages {
		if hookExits.Matches(m.text) || runnerExits.Matches(strings.TrimPrefix(m.text, "Error: ")) {
			continue
		}
		for text := range strings.Lines(m.text) {
			text = strings.TrimRight(text, "\r\n")
			o.add([]byte(text), m.number)
			if first == nil {
				first = &result.Problem{Message: text, LogLine: m.number}
			}
		}
	}

	f.read(&o, own, true)
	if !f.explained && first != nil {
		f.fault.Errors = []result.Problem{*first}
	}
}
