//go:build !linux

package host

// UsualProcesses is the most processes that a job gets by default. Threads do not count here.
const UsualProcesses = 8192

// ProcessCeiling returns 0, since Baton knows of no limit on its own processes here.
func ProcessCeiling() int64 { return 0 }
