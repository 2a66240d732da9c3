//go:build unix

package host

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
)

// confine makes a cgroup with the limits, into which each later process is moved.
func (s *hostSandbox) confine(name string, limits sandbox.Resources) error {
	group, err := cgroup.Create(name, limits.Memory, limits.CPUs)
	if err != nil {
		return err
	}
	s.group = group
	s.confined = true
	return nil
}
