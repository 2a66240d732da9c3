//go:build !linux

package host

// EndStrays has nothing to do on Windows, where a job's processes die with Baton, and no means on macOS.
func EndStrays(string) {}

func endMarked(string) {}
