//go:build !linux

package secrecy

func shield([]string) {}

// ForbidCoreDumps does nothing, since macOS and Windows write none unless their administrator asks for that.
func ForbidCoreDumps() {}
