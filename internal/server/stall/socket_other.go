//go:build !linux && !darwin

package stall

import "syscall"

// LimitUnsent does nothing, since this system has no option for it.
func LimitUnsent(_, _ string, _ syscall.RawConn) error { return nil }
