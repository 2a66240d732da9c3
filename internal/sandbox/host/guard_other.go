//go:build !linux

package host

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
)

// processGuard does nothing here. Windows enforces a limit on processes by itself, and macOS has no means to.
type processGuard struct{}

func (*hostSandbox) guardProcesses(sandbox.ProcessLimit, *cgroup.Group) {}

func (*processGuard) stop() error { return nil }
