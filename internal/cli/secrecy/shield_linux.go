package secrecy

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// shield does what it can, since a sandbox may forbid any of this.
func shield(variables []string) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) // Otherwise /proc/self/mem is closed to us too.
	eraseFromStartingEnvironment(variables)
	ForbidCoreDumps()
}

// ForbidCoreDumps keeps this process's memory out of files. The programs that it starts can still dump theirs.
func ForbidCoreDumps() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// eraseFromStartingEnvironment overwrites variables in the memory that /proc/PID/environ shows.
// That is the environment that the process started with, whatever has become of it since.
func eraseFromStartingEnvironment(variables []string) {
	environ, err := os.ReadFile("/proc/self/environ")
	if err != nil {
		return
	}
	address := environmentAddress()
	if address <= int64(len(environ)) { // The kernel hides it as 0 or 1, and no real one is so low.
		return
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer memory.Close()

	for entry := range strings.SplitSeq(string(environ), "\x00") {
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains(variables, name) {
			_, _ = memory.WriteAt(make([]byte, len(entry)), address)
		}
		address += int64(len(entry)) + 1
	}
}

// environmentAddress returns where the starting environment is in this process's memory, or 0.
func environmentAddress() int64 {
	// The field env_start is number 50 in proc(5), which counts from 1. Two fields come before the ")".
	const envStart = 50 - 3
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return 0
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= envStart {
		return 0
	}
	address, _ := strconv.ParseInt(fields[envStart], 10, 64) // A failure gives 0.
	return address
}
