package docker

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/dockeropts"
	"context"
	"errors"
	"os"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
)

// blueprint is a container about to be created.
type blueprint struct {
	options dockeropts.Options
	// location is where the workflow describes the container.
	location string
	image    image
}

func (c *blueprint) mount(source, target string, readOnly bool) {
	c.options.Host.Mounts = append(c.options.Host.Mounts, mount.Mount{
		Type:     mount.TypeBind,
		Source:   source,
		Target:   target,
		ReadOnly: readOnly,
	})
}

// describe turns a workflow's container into a blueprint, and gets its image.
func (s *dockerSandbox) describe(ctx context.Context, wanted sandbox.Container) (*blueprint, error) {
	c := &blueprint{location: wanted.Location}
	c.options.Host.NetworkMode = container.NetworkMode(s.network)
	if err := c.options.Read(wanted); err != nil {
		return nil, err
	}
	if c.options.TPUs != 0 {
		return nil, mistake(wanted.Location, "give the job TPUs in baton.yml",
			"The container's options cannot be honoured: --tpu is for Kubernetes")
	}

	key := pullKey{name: wanted.Image, platform: c.options.Platform, username: wanted.Username, password: wanted.Password}
	pulled, err := s.owner.pull(ctx, key, s.request.Log)
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		// Other jobs share the fault, so the location goes into a copy.
		located := *fault
		located.Location = wanted.Location
		return nil, &located
	}
	if err != nil {
		return nil, err
	}
	c.image = pulled
	sandbox.LogImage(s.request, wanted.Image, pulled.digest)
	return c, nil
}

// limit applies the job's resources. Where the options set a limit too, the lower holds.
func (c *blueprint) limit(resources sandbox.Resources) {
	c.options.Host.Memory = lowerLimit(c.options.Host.Memory, resources.Memory)
	if resources.Memory > 0 || c.options.Host.MemorySwap == 0 {
		c.options.Host.MemorySwap = c.options.Host.Memory // There is no swap, as on the host.
	}
	c.options.Host.NanoCPUs = lowerLimit(c.options.Host.NanoCPUs, int64(resources.CPUs*dockeropts.NanoCPUsPerCPU))
	if limit := resources.Processes.Container; limit > 0 {
		if own := c.options.Host.PidsLimit; own != nil {
			limit = lowerLimit(*own, limit)
		}
		c.options.Host.PidsLimit = &limit
	}
	c.giveGPUs(resources.GPUs)
	c.giveTPUs(resources.TPUs)
}

// lowerLimit returns the lower of two limits, of which one that is not positive is no limit.
func lowerLimit(a, b int64) int64 {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

// giveGPUs gives the container the job's GPUs. Where Baton allots none, allotted is nil, and the options decide.
func (c *blueprint) giveGPUs(allotted []string) {
	request := container.DeviceRequest{Capabilities: [][]string{{"gpu"}}}
	switch {
	case len(allotted) > 0:
		request.DeviceIDs = allotted
		c.options.Host.DeviceRequests = []container.DeviceRequest{request}
	case allotted != nil: // CUDA's images ask for all GPUs by default.
		c.options.Config.Env = append(c.options.Config.Env, "NVIDIA_VISIBLE_DEVICES=void")
	case c.options.GPUs != 0:
		request.DeviceIDs = c.options.GPUIDs
		if c.options.GPUIDs == nil {
			request.Count = c.options.GPUs
		}
		c.options.Host.DeviceRequests = []container.DeviceRequest{request}
	}
}

// giveTPUs gives the container whichever device files this machine has for the TPUs.
func (c *blueprint) giveTPUs(allotted []string) {
	for _, id := range allotted {
		for _, device := range []string{"/dev/accel" + id, "/dev/vfio/" + id, "/dev/vfio/vfio"} {
			if _, err := os.Stat(device); err == nil {
				c.options.Host.Devices = append(c.options.Host.Devices, container.DeviceMapping{
					PathOnHost:        device,
					PathInContainer:   device,
					CgroupPermissions: "rwm",
				})
			}
		}
	}
}
