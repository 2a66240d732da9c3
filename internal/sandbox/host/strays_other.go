//go:build !linux

package host

// EndStrays does nothing. On Windows a job's processes die with Baton, and on macOS it has no means to find them.
func EndStrays(string) {}

// CanSuspend says whether Suspended works on this system.
const CanSuspend = false

// Add has no means to find a job's processes here.
func (Suspended) Add(string) {}

// Resume has nothing to do.
func (Suspended) Resume() {}

func endMarked(string) {}
