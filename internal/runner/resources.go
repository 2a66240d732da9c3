package runner

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"baton/internal/sandbox/devices"
	"baton/internal/sandbox/dockeropts"
	"cmp"
	"errors"
	"slices"
)

// CountedKinds returns the kinds of device that any rule of a policy counts.
func CountedKinds(rules policy.Policy) []devices.Kind {
	var kinds []devices.Kind
	if rules.Sets(func(rule policy.Rule) bool { return rule.GPUs != nil }) {
		kinds = append(kinds, devices.GPU)
	}
	if rules.Sets(func(rule policy.Rule) bool { return rule.TPUs != nil }) {
		kinds = append(kinds, devices.TPU)
	}
	return kinds
}

// allot sets a job's resources in its spec, once its devices are free.
func (r *Runner) allot(lease Lease, spec *job.Spec) (*devices.Allotment, *result.Fault) {
	wanted := lease.Resources()
	limits := r.config.Settings.Limits
	spec.Resources = sandbox.Resources{
		Memory:    capped(wanted.Memory, limits.Memory),
		CPUs:      capped(wanted.CPUs, limits.CPUs),
		Processes: r.config.Settings.Processes,
	}
	if r.config.Cluster != nil { // The cluster picks the devices.
		spec.Resources.GPUCount = cmp.Or(wanted.GPUs, limits.GPUs)
		spec.Resources.TPUCount = wanted.TPUs
		return &devices.Allotment{}, nil
	}

	sayWhyItWaits := func(reason string) { lease.Log(0, []byte(reason+"\n")) }
	allotment, err := r.devices.Allot(lease.Cancelled(), r.deviceCounts(wanted, spec), sayWhyItWaits)
	if err != nil {
		return nil, allotmentFault(err, lease, spec)
	}
	spec.Resources.GPUs = allotment.IDs[devices.GPU]
	spec.Resources.TPUs = allotment.IDs[devices.TPU]
	return allotment, nil
}

// deviceCounts returns how many devices a job gets, of each kind that Baton manages. Less than 0 means all.
// Baton manages a kind once anything counts it. From then on, a job that asks for none sees none.
func (r *Runner) deviceCounts(wanted policy.Resources, spec *job.Spec) map[devices.Kind]int {
	counts := map[devices.Kind]int{}
	defaultGPUs := r.config.Settings.Limits.GPUs
	switch {
	case wanted.GPUs != nil:
		counts[devices.GPU] = *wanted.GPUs
	case defaultGPUs != nil:
		counts[devices.GPU] = cmp.Or(gpusInOptions(spec), *defaultGPUs)
	case r.manages(devices.GPU):
		counts[devices.GPU] = gpusInOptions(spec)
	}
	switch {
	case wanted.TPUs != nil:
		counts[devices.TPU] = *wanted.TPUs
	case r.manages(devices.TPU):
		counts[devices.TPU] = 0
	}
	return counts
}

func (r *Runner) manages(kind devices.Kind) bool {
	return r.devices.Declares(kind) || slices.Contains(r.config.CountedKinds, kind)
}

// gpusInOptions reads --gpus from the options of the job's container.
func gpusInOptions(spec *job.Spec) int {
	return dockeropts.GPUsAskedFor(job.ContainerOptions(spec))
}

func allotmentFault(err error, lease Lease, spec *job.Spec) *result.Fault {
	if fault, hasCause := errors.AsType[*result.Fault](err); hasCause {
		if fault.Cause == result.CauseConfig {
			fault.Location = spec.Job.RunsOn.Pos.String()
		}
		return fault
	}
	if lease.Cancelled().Err() != nil {
		return plan.CancelFault("by its runner")
	}
	return &result.Fault{Cause: result.CauseExecutor, Message: "Cannot allot devices: " + err.Error()}
}

// capped returns what is wanted, up to the most. Zero stands for no wish, or for no limit.
func capped[T int64 | float64](wanted, most T) T {
	if wanted == 0 || most == 0 {
		return max(wanted, most)
	}
	return min(wanted, most)
}
