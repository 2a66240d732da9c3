package docker

import (
	"baton/internal/sandbox"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"
)

// startAction runs a Docker action in a container of its own, which goes when its process has ended.
func (s *dockerSandbox) startAction(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	c, err := s.describeAction(ctx, command.Action)
	if err != nil {
		return nil, err
	}
	words := c.image.commandLine(command.Program, command.Args)
	if len(words) == 0 {
		return nil, mistake("", "give the step 'args' or 'entrypoint'", "The image %s has no command", c.image.name)
	}

	b, err := s.startWithAgent(ctx, c, sandbox.Layout{Workspace: command.Dir, Temp: command.Dir})
	if err != nil {
		return nil, err
	}
	command.Program = words[0]
	command.Args = words[1:]
	command.Action = nil
	process, err := b.Start(ctx, command)
	if err != nil {
		return nil, errors.Join(err, s.remove(b.id))
	}

	watched := watchedProcess{Process: process, exited: make(chan sandbox.Exit, 1)}
	s.actions.Go(func() {
		exit := <-process.Exited()
		select {
		case <-process.Drained():
		case <-time.After(time.Second): // A child holds the output open. It goes with the container.
		}
		err := s.remove(b.id)
		if exit.Err == nil {
			exit.Err = err
		}
		b.Close()
		watched.exited <- exit
	})
	return watched, nil
}

// describeAction turns a Docker action into a blueprint, gets its image, and lets any user write its files.
func (s *dockerSandbox) describeAction(ctx context.Context, action *sandbox.Action) (*blueprint, error) {
	c := &blueprint{}
	c.options.Host.NetworkMode = container.NetworkMode(s.network)
	if err := c.options.Read(sandbox.Container{Options: action.Options}); err != nil {
		return nil, err
	}
	found, err := s.imageOf(ctx, action)
	if err != nil {
		return nil, err
	}
	c.image = found

	if err := share(s.onHost.Home); err != nil {
		return nil, err
	}
	for target, source := range action.Mounts {
		c.mount(s.hostPath(source), target, false)
	}
	for _, file := range action.Writable {
		_ = os.Chmod(s.hostPath(file), 0o666) // This fails for a job container's file, but its agent has done the same.
	}
	return c, nil
}

// imageOf pulls or builds the image of a Docker action.
func (s *dockerSandbox) imageOf(ctx context.Context, action *sandbox.Action) (image, error) {
	if action.Image == "" {
		return s.owner.build(ctx, s.hostPath(action.Dockerfile), s.request.Log)
	}
	pulled, err := s.owner.pull(ctx, pullKey{name: action.Image}, s.request.Log)
	if err != nil {
		return image{}, err
	}
	sandbox.LogImage(s.request, action.Image, pulled.digest)
	return pulled, nil
}

// commandLine follows `docker run`: arguments replace the image's command, and an entrypoint replaces both.
func (i image) commandLine(entrypoint string, args []string) []string {
	switch {
	case entrypoint != "":
		return append([]string{entrypoint}, args...)
	case len(args) > 0:
		return slices.Concat(i.entrypoint, args)
	}
	return slices.Concat(i.entrypoint, i.command)
}
