// Package gcpace paces the garbage collector. It puts off the first collection: the libraries allocate enough while they
// initialise to set one off, which frees next to nothing and costs a short run a tenth of its time.
//
// It imports little, so that it is initialised before them. A GOGC in the environment wins.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
)

// relaxed lets the heap grow to 16 MB before the first collection.
const relaxed = 400

var backToUsual = relaxUntilCollected()

func relaxUntilCollected() runtime.Cleanup {
	if os.Getenv("GOGC") != "" {
		return runtime.Cleanup{}
	}
	usual := debug.SetGCPercent(relaxed)
	// Nothing refers to this object, so the first collection frees it and runs the clean-up.
	garbage := new(*int)
	return runtime.AddCleanup(garbage, func(percent int) { debug.SetGCPercent(percent) }, usual)
}

// StayRelaxed keeps collections rare for good. It is for a short command that makes much garbage and keeps little.
func StayRelaxed() { backToUsual.Stop() }

// Fit has the collector work harder as the process nears a limit of memory. Left alone, it lets the heap grow to twice
// what is in use, whatever the limit. A limit of 0 is none, and a GOMEMLIMIT in the environment wins.
func Fit(limit int64) {
	if limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 6) // The rest is for SQLite, for git and for the binary itself.
	}
}
