// Package gcpace puts off the first garbage collection. The libraries allocate enough while they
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
