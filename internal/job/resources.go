package job

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"fmt"
)

// fullDisk is how little must be left for a failure to be put down to the disk: a file system refuses writes a few blocks early.
const fullDisk = 4 << 20

// measure adds a process's usage to its step's.
func (s *stage) measure(exit sandbox.Exit) {
	s.record.mu.Lock()
	s.record.Usage = s.record.Usage.Then(exit.Usage)
	s.record.Samples = result.Thin(append(s.record.Samples, exit.Samples...))
	s.record.mu.Unlock()
	if exit.Code == 0 && exit.MemoryKills > 0 {
		s.notice(fmt.Sprintf("The kernel killed a process for memory during step '%s', which succeeded nonetheless.", s.record.Name))
	}
}

// ExitFault names the cause of a non-zero exit. Only the kernel's evidence makes it other than the code's.
func ExitFault(exit sandbox.Exit) *result.Fault {
	fault := &result.Fault{Cause: result.CauseCode, ExitCode: &exit.Code}
	used := exit.Usage
	peak := result.PeakClause + bytesize.Format(used.PeakMemory)
	switch {
	case exit.MemoryRefused || exit.MemoryKills > 0 && used.MemoryLimit > 0:
		fault.Cause = result.CauseOutOfMemory
		fault.Advice = "raise the job's memory limit, or have it use less"
		what := map[bool]string{
			false: "The kernel killed a process for memory",
			true:  "Windows refused a process more memory",
		}[exit.MemoryRefused]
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
