//go:build unix

package host

import (
	"baton/internal/cgroup"
	"baton/internal/executor"
)

func (s *sandbox) confine(name string, limits executor.Resources) (err error) {
	s.group, err = cgroup.Create(name, limits.Memory, limits.CPUs)
	s.confined = err == nil
	return err
}
