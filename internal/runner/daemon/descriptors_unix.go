//go:build unix

package daemon

import (
	"math"
	"syscall"
)

// maxDescriptors returns how many files this process may have open.
func maxDescriptors() uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxUint64
	}
	return limit.Cur
}
