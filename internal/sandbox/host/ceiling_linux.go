package host

import (
	"baton/internal/sandbox/cgroup"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// UsualProcesses is the most processes that a job gets by default, however many the machine allows.
const UsualProcesses = 65_536

// ProcessCeiling returns the most processes and threads that Baton and all that it starts can have, or 0 if that is unknown.
func ProcessCeiling() int64 {
	limits := []int64{kernelSetting("pid_max"), kernelSetting("threads-max"), cgroup.Self().ProcessCeiling()}
	var ofUser unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &ofUser) == nil && os.Getuid() != 0 { // Root is exempt.
		limits = append(limits, int64(ofUser.Cur)) // No limit reads as -1.
	}
	limits = slices.DeleteFunc(limits, func(limit int64) bool { return limit <= 0 })
	if len(limits) == 0 {
		return 0
	}
	return slices.Min(limits)
}

func kernelSetting(name string) int64 {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name) // A failure gives 0.
	n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return n
}
