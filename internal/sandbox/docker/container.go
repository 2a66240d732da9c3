package docker

import (
	"baton/internal/sandbox"
	"context"
	"maps"
	"strconv"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
)

// run creates and starts a container, which the sandbox removes when it closes.
func (s *dockerSandbox) run(ctx context.Context, c *blueprint) (string, error) {
	id, err := s.owner.create(ctx, c)
	if err != nil {
		return "", sandbox.CancelledOr(ctx, c.startFault(err))
	}
	s.mu.Lock()
	s.containers = append(s.containers, id)
	s.mu.Unlock()

	if err := s.owner.start(ctx, id); err != nil {
		return "", sandbox.CancelledOr(ctx, c.startFault(err))
	}
	return id, context.Cause(ctx)
}

// create creates a container with the run's label, and returns its id.
func (e *Executor) create(ctx context.Context, c *blueprint) (string, error) {
	engine, err := e.engine()
	if err != nil {
		return "", err
	}
	e.noteUse(c.image.id)
	labels := e.labels()
	maps.Insert(labels, maps.All(c.options.Config.Labels))
	c.options.Config.Image = c.image.id
	c.options.Config.Labels = labels
	creation := client.ContainerCreateOptions{Name: c.options.Name, Config: &c.options.Config, HostConfig: &c.options.Host}
	if c.options.Host.NetworkMode != "" && c.options.Host.NetworkMode.IsUserDefined() {
		endpoints := map[string]*network.EndpointSettings{string(c.options.Host.NetworkMode): {Aliases: c.options.Aliases}}
		creation.NetworkingConfig = &network.NetworkingConfig{EndpointsConfig: endpoints}
	}
	// A request that is given up half-way can leave a container whose id nobody knows.
	created, err := engine.ContainerCreate(context.WithoutCancel(ctx), creation)
	return created.ID, err
}

func (e *Executor) start(ctx context.Context, id string) error {
	engine, err := e.engine()
	if err != nil {
		return err
	}
	_, err = engine.ContainerStart(ctx, id, client.ContainerStartOptions{})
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

// lastLines returns the end of what a container's main process printed, as far as that can be had.
func (e *Executor) lastLines(ctx context.Context, id string) []string {
	engine, err := e.engine()
	if err != nil {
		return nil
	}
	wanted := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(evidenceLines)}
	stream, err := engine.ContainerLogs(ctx, id, wanted)
	if err != nil {
		return nil
	}
	defer stream.Close()
	var text strings.Builder
	_, _ = stdcopy.StdCopy(&text, &text, stream) // What came is better than nothing.
	return strings.FieldsFunc(text.String(), func(r rune) bool { return r == '\n' || r == '\r' })
}
