//go:build unix

package host

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
)

func (s *hostSandbox) confine(name string, limits sandbox.Resources) (err error) {
	s.group, err = cgroup.Create(name, limits.Memory, limits.CPUs)
	s.confined = err == nil
	return err
}
