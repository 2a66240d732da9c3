package kube

import (
	"baton/internal/sandbox"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func set(list *core.ResourceList, name core.ResourceName, amount resource.Quantity) {
	if *list == nil {
		*list = core.ResourceList{}
	}
	(*list)[name] = amount
}

// limit applies resources to a container. A number of devices replaces the container's own.
// For memory and CPUs, the lower of the two limits holds.
func limit(c *core.Container, wanted sandbox.Resources) {
	for name, amount := range map[core.ResourceName]*resource.Quantity{
		core.ResourceMemory: resource.NewQuantity(wanted.Memory, resource.BinarySI),
		core.ResourceCPU:    resource.NewMilliQuantity(int64(wanted.CPUs*1000), resource.DecimalSI),
	} {
		if known, limited := c.Resources.Limits[name]; amount.Sign() > 0 && (!limited || amount.Cmp(known) < 0) {
			set(&c.Resources.Limits, name, *amount)
			if amount.Cmp(c.Resources.Requests[name]) < 0 {
				delete(c.Resources.Requests, name)
			}
		}
	}
	for name, count := range map[core.ResourceName]*int{gpus: wanted.GPUCount, tpus: wanted.TPUCount} {
		if count == nil {
			continue
		}
		delete(c.Resources.Requests, name) // A request must equal the limit, and so may be left out.
		delete(c.Resources.Limits, name)
		if *count > 0 {
			set(&c.Resources.Limits, name, *resource.NewQuantity(int64(*count), resource.DecimalSI))
		}
	}
}

// takeDevices has a service's accelerators come out of the job's, since a node has one set for the two.
func takeDevices(service, job *core.Container) {
	left := func(name core.ResourceName) *int {
		taken := service.Resources.Limits[name]
		held := job.Resources.Limits[name]
		return new(int(held.Value() - taken.Value()))
	}
	limit(job, sandbox.Resources{GPUCount: left(gpus), TPUCount: left(tpus)})
}
