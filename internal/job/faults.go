package job

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/filetree"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/workflow/schema"
	"context"
	"errors"
	"fmt"
)

// Classify gives an error its cause. Whatever is neither a fault nor a mistake in a file is our own failure.
func Classify(err error) *result.Fault {
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		copied := *fault
		return &copied
	}
	if reached, ok := errors.AsType[sandbox.TooManyProcesses](err); ok {
		// The fault has no exit code, so the step's complaints about failed forks are not taken for its cause.
		return &result.Fault{
			Cause:   result.CauseCode,
			Message: reached.Error(),
			Advice:  "find what starts so many, or raise the limit with Baton's flag --processes",
		}
	}
	_, inFile := errors.AsType[schema.Problems](err)
	switch {
	case inFile:
		return plan.ConfigFault(err)
	case errors.Is(err, context.Canceled):
		return plan.CancelFault("by its runner")
	case filetree.IsFull(err):
		return &result.Fault{Cause: result.CauseDiskFull, Message: err.Error(), Advice: "free some space"}
	}
	return &result.Fault{Cause: result.CauseExecutor, Message: err.Error()}
}

// fullDisk is the free space below which a failure is put down to the disk. A file system refuses writes a few blocks early.
const fullDisk = 4 << 20

// ExitFault names the cause of a non-zero exit. The cause is the step's code, unless the kernel's evidence shows another.
func ExitFault(exit sandbox.Exit) *result.Fault {
	fault := &result.Fault{Cause: result.CauseCode, ExitCode: &exit.Code}
	used := exit.Usage
	peak := result.PeakClause + bytesize.Format(used.PeakMemory)
	switch {
	case exit.MemoryRefused || exit.MemoryKills > 0 && used.MemoryLimit > 0:
		fault.Cause = result.CauseOutOfMemory
		fault.Advice = "raise the job's memory limit, or have it use less"
		what := "The kernel killed a process for memory"
		if exit.MemoryRefused {
			what = "Windows refused a process more memory"
		}
		fault.Message = what + ": the job's limit is " + bytesize.Format(used.MemoryLimit) + peak
	case exit.MemoryKills > 0:
		fault.Cause = result.CauseOutOfMemory
		fault.Advice = "run fewer jobs at once, or give each a memory limit"
		fault.Message = "The kernel killed a process because the machine ran out of memory: the job has no limit" + peak
	case used != (result.Usage{}) && used.FreeDisk >= 0 && used.FreeDisk < fullDisk:
		fault.Cause = result.CauseDiskFull
		fault.Advice = "free some space, or set BATON_HOME to a larger disk"
		fault.Message = fmt.Sprintf("The workspace's disk was full, and the process ended with exit code %d", exit.Code)
	case exit.Signal != "":
		fault.Message = fmt.Sprintf("Process was ended by %s (exit code %d).", exit.Signal, exit.Code)
	default:
		fault.Message = result.ExitMessage(exit.Code)
	}
	return fault
}

// misuseFault is for a step that exits with 0, but has misused a workflow command or a command file.
func misuseFault(message string) *result.Fault {
	return &result.Fault{Cause: result.CauseCode, ExitCode: new(0), Message: message}
}

// conclusionOf returns the conclusion that a fault leads to. A step's own timeout fails it, while the job's cancels it.
func conclusionOf(fault *result.Fault) result.Conclusion {
	switch {
	case fault == nil:
		return result.Success
	case fault.Cause == result.CauseCancelled, fault.OfJob:
		return result.Cancelled
	}
	return result.Failure
}

// describe returns a fault as it appears in the log.
func describe(fault *result.Fault) string {
	text := schema.Problem{Message: fault.Message, Hint: fault.Advice}.Text()
	if fault.Cause == result.CauseConfig && fault.Location != "" {
		return fault.Location + ": " + text
	}
	return text
}
