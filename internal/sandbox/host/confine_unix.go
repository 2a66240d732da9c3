//go:build unix

package host

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
)

// confine makes a cgroup with the limits, in which each later process runs. Its error is about memory and CPUs only.
// Where no cgroup can limit the job's processes, the guard counts them.
func (s *hostSandbox) confine(name string, resources sandbox.Resources) error {
	limits := cgroup.Limits{Memory: resources.Memory, CPUs: resources.CPUs}
	if resources.Processes.Job > 0 {
		all := limits
		all.Processes = resources.Processes.Job
		all.PooledProcesses = resources.Processes.Pool
		if s.confineTo(name, all) == nil {
			s.guardProcesses(resources.Processes, s.group)
			return nil
		}
		s.guardProcesses(resources.Processes, nil)
	}
	if limits == (cgroup.Limits{}) {
		return nil
	}
	return s.confineTo(name, limits)
}

func (s *hostSandbox) confineTo(name string, limits cgroup.Limits) error {
	group, err := cgroup.Self().Child(name, limits)
	if err != nil {
		return err
	}
	s.group = group
	s.confined = true
	return nil
}
