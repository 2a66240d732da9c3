package secrecy

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// shield does what it can: a sandbox may forbid any of this.
func shield(variables []string) {
	defer func() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }()
	// /proc shows the environment that the process started with, whatever became of it.
	environ, _ := os.ReadFile("/proc/self/environ")
	stat, _ := os.ReadFile("/proc/self/stat")
	const envStart = 50 - 3 // proc(5) counts from 1, and two fields come before the ")"
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer memory.Close()
	address, _ := strconv.ParseInt(strings.Join(fields[min(envStart, len(fields)):min(envStart+1, len(fields))], ""), 10, 64)
	for entry := range strings.SplitSeq(string(environ), "\x00") {
		if name, _, _ := strings.Cut(entry, "="); address > int64(len(environ)) && slices.Contains(variables, name) {
			_, _ = memory.WriteAt(make([]byte, len(entry)), address)
		}
		address += int64(len(entry)) + 1
	}
}
