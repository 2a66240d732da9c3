package docker

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/dockeropts"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
)

// blueprint is a container about to be created.
type blueprint struct {
	dockeropts.Options
	location string
	image    image
}

func (c *blueprint) mount(source, target string, readOnly bool) {
	c.Host.Mounts = append(c.Host.Mounts, mount.Mount{
		Type:     mount.TypeBind,
		Source:   source,
		Target:   target,
		ReadOnly: readOnly,
	})
}

// describe turns a workflow's container into a blueprint, and gets its image.
func (s *dockerSandbox) describe(ctx context.Context, wanted sandbox.Container) (*blueprint, error) {
	c := &blueprint{location: wanted.Location}
	c.Host.NetworkMode = container.NetworkMode(s.network)
	if err := c.Read(wanted); err != nil {
		return nil, err
	} else if c.TPUs != 0 {
		return nil, mistake(wanted.Location, "give the job TPUs in baton.yml", "The container's options cannot be honoured: --tpu is for Kubernetes")
	}
	var err error
	c.image, err = s.owner.pull(ctx, pullKey{wanted.Image, c.Platform, wanted.Username, wanted.Password}, s.request.Log)
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		located := *fault
		located.Location = wanted.Location
		return nil, &located
	}
	sandbox.LogImage(s.request, wanted.Image, c.image.digest)
	return c, err
}

// limit applies the job's resources. Where the options set a limit too, the lower holds.
func (c *blueprint) limit(resources sandbox.Resources) {
	lower := func(a, b int64) int64 {
		if a <= 0 || b <= 0 {
			return max(a, b, 0)
		}
		return min(a, b)
	}
	c.Host.Memory = lower(c.Host.Memory, resources.Memory)
	if resources.Memory > 0 || c.Host.MemorySwap == 0 {
		c.Host.MemorySwap = c.Host.Memory // no swap, as on the host
	}
	c.Host.NanoCPUs = lower(c.Host.NanoCPUs, int64(resources.CPUs*1e9))
	request := container.DeviceRequest{Capabilities: [][]string{{"gpu"}}}
	switch {
	case len(resources.GPUs) > 0:
		request.DeviceIDs = resources.GPUs
		c.Host.DeviceRequests = []container.DeviceRequest{request}
	case resources.GPUs != nil: // CUDA's images ask for all by default
		c.Config.Env = append(c.Config.Env, "NVIDIA_VISIBLE_DEVICES=void")
	case c.GPUs != 0:
		request.DeviceIDs = c.GPUIDs
		if c.GPUIDs == nil {
			request.Count = c.GPUs
		}
		c.Host.DeviceRequests = []container.DeviceRequest{request}
	}
	for _, id := range resources.TPUs {
		for _, device := range []string{"/dev/accel" + id, "/dev/vfio/" + id, "/dev/vfio/vfio"} {
			if _, err := os.Stat(device); err == nil {
				c.Host.Devices = append(c.Host.Devices, container.DeviceMapping{
					PathOnHost:        device,
					PathInContainer:   device,
					CgroupPermissions: "rwm",
				})
			}
		}
	}
}

// run creates and starts a container, which the sandbox removes when it closes.
func (s *dockerSandbox) run(ctx context.Context, c *blueprint) (string, error) {
	id, err := s.owner.create(ctx, c)
	if err == nil {
		s.mu.Lock()
		s.containers = append(s.containers, id)
		s.mu.Unlock()
		err = s.owner.start(ctx, id)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return id, context.Cause(ctx)
	case len(c.Host.DeviceRequests) > 0 && strings.Contains(err.Error(), "could not select device driver"):
		return id, mistake(c.location, "install the NVIDIA Container Toolkit", "The engine cannot give GPUs to containers")
	case regexp.MustCompile(`port is already allocated|address already in use`).MatchString(err.Error()):
		return id, mistake(c.location, "name only the container's port and read job.services.ID.ports, or pass --parallel 1", "A port that %s must publish is taken", c.image.name)
	case cerrdefs.IsInvalidArgument(err), cerrdefs.IsConflict(err), cerrdefs.IsNotFound(err), regexp.MustCompile(`unable to find (user|group)|error gathering device information`).MatchString(err.Error()):
		return id, mistake(c.location, "", "The engine refuses the container of %s: %s", c.image.name, engineText(err))
	}
	return id, engineFault(fmt.Sprintf("Cannot start the container of %s", c.image.name), err)
}

func engineFault(what string, err error) error {
	fault := &result.Fault{Cause: result.CauseExecutor, Message: what + ": " + engineText(err)}
	if strings.Contains(fault.Message, "no space left on device") { // the API carries no more than the text
		fault.Cause = result.CauseDiskFull
		fault.Advice = "free some space; 'docker system df' shows what the engine holds"
	}
	return fault
}

func (e *Executor) create(ctx context.Context, c *blueprint) (string, error) {
	engine, err := e.engine()
	if err != nil {
		return "", err
	}
	e.noteUse(c.image.id)
	labels := e.labels()
	maps.Insert(labels, maps.All(c.Config.Labels))
	c.Config.Image = c.image.id
	c.Config.Labels = labels
	creation := client.ContainerCreateOptions{Name: c.Name, Config: &c.Config, HostConfig: &c.Host}
	if c.Host.NetworkMode != "" && c.Host.NetworkMode.IsUserDefined() {
		creation.NetworkingConfig = &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{string(c.Host.NetworkMode): {Aliases: c.Aliases}}}
	}
	// A request that is given up half-way can leave a container whose id nobody knows.
	created, err := engine.ContainerCreate(context.WithoutCancel(ctx), creation)
	return created.ID, err
}

func (e *Executor) start(ctx context.Context, id string) error {
	engine, err := e.engine()
	if err == nil {
		_, err = engine.ContainerStart(ctx, id, client.ContainerStartOptions{})
	}
	return err
}

func (e *Executor) inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	engine, err := e.engine()
	if err != nil {
		return container.InspectResponse{}, err
	}
	found, err := engine.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	return found.Container, err
}

// lastLines returns the end of what a container's main process printed.
func (e *Executor) lastLines(ctx context.Context, id string) []string {
	var text strings.Builder
	if engine, err := e.engine(); err == nil {
		if stream, err := engine.ContainerLogs(ctx, id, client.ContainerLogsOptions{
			ShowStdout: true,
			ShowStderr: true,
			Tail:       "12",
		}); err == nil {
			defer stream.Close()
			_, _ = stdcopy.StdCopy(&text, &text, stream) // what came is better than nothing
		}
	}
	return strings.FieldsFunc(text.String(), func(r rune) bool { return r == '\n' || r == '\r' })
}
