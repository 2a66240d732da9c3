package runner

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"baton/internal/sandbox/devices"
	"cmp"
	"errors"
)

// Allowance decides what each job may use.
type Allowance struct {
	Policy policy.Policy
	// Flags is what the machine's owner set: the default for a job, and for memory and CPUs also the most.
	Flags   policy.Resources
	Devices *devices.Pool
	// Counted leaves it to the executor to pick devices.
	Counted bool
	// GPUsInOptions reads --gpus from a container's options. Less than 0 means all.
	GPUsInOptions func(options []string) int
}

// allot sets a job's resources, once its devices are free.
func (a Allowance) allot(lease Job, spec *job.Spec) (*devices.Allotment, *result.Fault) {
	wanted := a.Policy.For(spec.Job.ID, spec.Leg.Labels)
	spec.Resources = sandbox.Resources{
		Memory: capped(wanted.Memory, a.Flags.Memory),
		CPUs:   capped(wanted.CPUs, a.Flags.CPUs),
	}
	if a.Counted {
		spec.Resources.GPUCount = cmp.Or(wanted.GPUs, a.Flags.GPUs)
		spec.Resources.TPUCount = wanted.TPUs
		return &devices.Allotment{}, nil
	}
	// A kind is managed once anything counts it. From then on, a job that asks for none sees none.
	counts := map[devices.Kind]int{}
	if a.Devices.Declares(devices.GPU) || a.Flags.GPUs != nil || a.Policy.Sets(func(r policy.Rule) bool {
		return r.GPUs != nil
	}) {
		counts[devices.GPU] = cmp.Or(a.GPUsInOptions(job.ContainerOptions(spec)), *cmp.Or(a.Flags.GPUs, new(0)))
		if wanted.GPUs != nil {
			counts[devices.GPU] = *wanted.GPUs
		}
	}
	if a.Devices.Declares(devices.TPU) || a.Policy.Sets(func(r policy.Rule) bool { return r.TPUs != nil }) {
		counts[devices.TPU] = *cmp.Or(wanted.TPUs, new(0))
	}
	allotment, err := a.Devices.Allot(lease.Cancelled(), counts, func(reason string) { lease.Log(0, []byte(reason+"\n")) })
	if err != nil {
		fault, named := errors.AsType[*result.Fault](err)
		switch {
		case named && fault.Cause == result.CauseConfig:
			fault.Location = spec.Job.RunsOn.Pos.String()
		case named:
		case lease.Cancelled().Err() != nil:
			fault = plan.CancelFault("by its runner")
		default:
			fault = &result.Fault{Cause: result.CauseExecutor, Message: "Cannot allot devices: " + err.Error()}
		}
		return nil, fault
	}
	spec.Resources.GPUs = allotment.IDs[devices.GPU]
	spec.Resources.TPUs = allotment.IDs[devices.TPU]
	return allotment, nil
}

func capped[T int64 | float64](wanted, most T) T {
	if wanted == 0 || most == 0 {
		return max(wanted, most)
	}
	return min(wanted, most)
}
