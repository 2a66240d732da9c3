package host

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// rusageUnit is how many bytes one unit of Rusage.Maxrss is on Linux.
const rusageUnit = 1024

// residentUnder adds up the memory of a process and its descendants, less the files that they map.
func residentUnder(pid int) int64 {
	var size, resident, shared int64
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(data), &size, &resident, &shared) // The process may have ended.
	total := (resident - shared) * int64(os.Getpagesize())
	for _, child := range children(pid, "*") {
		total += residentUnder(child)
	}
	return total
}

// cpuUnder adds up the seconds on CPUs of a process, its descendants, and those that they have waited for.
func cpuUnder(pid int) float64 {
	const ticksPerSecond = 100 // This is USER_HZ.
	seconds := 0.0
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// After the name, which may hold anything, utime, stime, cutime and cstime are the 12th to the 15th.
	if fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:])); len(fields) >= 15 {
		for _, field := range fields[11:15] {
			ticks, _ := strconv.ParseFloat(field, 64)
			seconds += ticks / ticksPerSecond
		}
	}
	for _, child := range children(pid, "*") {
		seconds += cpuUnder(child)
	}
	return seconds
}
