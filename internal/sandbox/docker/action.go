package docker

import (
	"baton/internal/sandbox"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"
)

// startAction runs a Docker action in a container of its own, which goes when its process has ended.
func (s *dockerSandbox) startAction(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	c := &blueprint{}
	c.Host.NetworkMode = container.NetworkMode(s.network)
	err := c.Read(sandbox.Container{Options: command.Action.Options})
	if err != nil {
		return nil, err
	}
	if action := command.Action; action.Image != "" {
		c.image, err = s.owner.pull(ctx, pullKey{name: action.Image}, s.request.Log)
		sandbox.LogImage(s.request, action.Image, c.image.digest)
	} else {
		c.image, err = s.owner.build(ctx, s.hostPath(action.Dockerfile), s.request.Log)
	}
	if err = cmp.Or(err, share(s.onHost.Home)); err != nil {
		return nil, err
	}
	for target, source := range command.Action.Mounts {
		c.mount(s.hostPath(source), target, false)
	}
	for _, file := range command.Action.Writable {
		_ = os.Chmod(s.hostPath(file), 0o666) // a job container's agent has done so already
	}
	// As in `docker run`: arguments replace the image's command, and an entrypoint replaces both.
	words := slices.Concat(c.image.entrypoint, command.Args)
	if command.Program != "" {
		words = append([]string{command.Program}, command.Args...)
	} else if len(command.Args) == 0 {
		words = slices.Concat(words, c.image.command)
	}
	if len(words) == 0 {
		return nil, mistake("", "give the step 'args' or 'entrypoint'", "The image %s has no command", c.image.name)
	}
	b, err := s.startBox(ctx, c, sandbox.Layout{Workspace: command.Dir, Temp: command.Dir})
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
	watched := watchedProcess{process, make(chan sandbox.Exit, 1)}
	s.actions.Go(func() {
		exit := <-process.Exited()
		select {
		case <-process.Drained():
		case <-time.After(time.Second): // a child holds the output, and goes with the container
		}
		exit.Err = cmp.Or(exit.Err, s.remove(b.id))
		b.Close()
		watched.exited <- exit
	})
	return watched, nil
}
