package docker

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
)

// secretsMount is the file from which the agent reads a service's secret variables.
const secretsMount = "/__s"

// startService starts a service's container, and waits until it is healthy.
func (s *dockerSandbox) startService(ctx context.Context, wanted sandbox.Container) (sandbox.Running, error) {
	c, err := s.describe(ctx, wanted)
	if err != nil {
		return sandbox.Running{}, err
	}
	c.options.Aliases = append(c.options.Aliases, wanted.Name)
	c.options.Config.Env = append(c.options.Config.Env, wanted.Env...)
	c.options.Config.Cmd = wanted.Command
	if wanted.Entrypoint != "" {
		c.options.Config.Entrypoint = []string{wanted.Entrypoint}
	}
	resources := sandbox.Resources{Processes: s.request.Resources.Processes}
	if c.options.GPUs != 0 {
		resources.GPUs = s.request.Resources.GPUs
	}
	c.limit(resources)
	if len(wanted.SecretEnv) > 0 {
		if err := s.hideEnv(ctx, c, wanted.SecretEnv); err != nil {
			return sandbox.Running{}, err
		}
	}

	id, err := s.run(ctx, c)
	if err != nil {
		return sandbox.Running{}, err
	}
	s.request.Log("Starting the service " + wanted.Name)
	found, err := s.awaitHealth(ctx, id, wanted)
	if err != nil {
		return sandbox.Running{}, err
	}

	running := sandbox.Running{ID: id, Network: string(c.options.Host.NetworkMode), Ports: map[string]string{}}
	for port, bindings := range found.NetworkSettings.Ports {
		if len(bindings) > 0 {
			running.Ports[fmt.Sprint(port.Num())] = bindings[0].HostPort
		}
	}
	return running, nil
}

// reportDeadServices names each service that failed while the job ran. The steps saw only refused connections.
func (s *dockerSandbox) reportDeadServices() {
	ctx, stop := cleanupContext()
	defer stop()
	for _, name := range slices.Sorted(maps.Keys(s.layout.Services)) {
		id := s.layout.Services[name].ID
		if id == "" { // The service never started, which has failed the job already.
			continue
		}
		found, err := s.owner.inspect(ctx, id)
		if err != nil || found.State.Running || found.State.ExitCode == 0 {
			continue
		}
		sandbox.ReportDeadService(s.request, name, found.State.ExitCode, found.State.OOMKilled, s.owner.lastLines(ctx, id))
	}
}

// hideEnv keeps secrets out of the container's configuration: the agent reads them from a file and
// then becomes the service's own command, which stays the first process. Health checks go the same way.
func (s *dockerSandbox) hideEnv(ctx context.Context, c *blueprint, env []string) error {
	words, err := s.owner.agentFor(ctx, c.image, s.request.Log)
	if err != nil {
		return err
	}
	file, err := s.writeSecrets(env)
	if err != nil {
		return fmt.Errorf("write a service's secret variables: %w", err)
	}
	c.mount(file, secretsMount, true)
	c.mount(s.owner.toolsDir(), toolsMount, true)
	launcher := slices.Concat(words, []string{agent.ModeExec, secretsMount})

	if c.options.Config.Entrypoint == nil {
		c.options.Config.Entrypoint = c.image.entrypoint
		if len(c.options.Config.Cmd) == 0 {
			c.options.Config.Cmd = c.image.command
		}
	}
	entrypoint := slices.DeleteFunc(slices.Clone(c.options.Config.Entrypoint), func(word string) bool { return word == "" })
	c.options.Config.Entrypoint = slices.Concat(launcher, entrypoint)

	health := *cmp.Or(c.options.Config.Healthcheck, &container.HealthConfig{})
	if len(health.Test) == 0 {
		health.Test = c.image.healthTest
	}
	if len(health.Test) > 1 {
		var shell []string
		if health.Test[0] == "CMD-SHELL" {
			shell = []string{"/bin/sh", "-c"}
		}
		health.Test = slices.Concat([]string{"CMD"}, launcher, shell, health.Test[1:])
		c.options.Config.Healthcheck = &health
	}
	return nil
}

// writeSecrets writes variables to a new file for agent.ModeExec, and returns its path.
func (s *dockerSandbox) writeSecrets(env []string) (string, error) {
	file, err := os.CreateTemp(s.owner.host.WorkDir, filepath.Base(s.root)+"-service-")
	if err != nil {
		return "", err
	}
	if _, err := file.WriteString(strings.Join(env, "\x00")); err != nil {
		return "", errors.Join(err, file.Close())
	}
	// Any user of the container may read the file. The folder keeps this machine's other users out.
	if err := errors.Join(file.Chmod(0o644), file.Close()); err != nil {
		return "", err
	}
	return file.Name(), nil
}

// awaitHealth waits while a health check says "starting". With none there is no wait, as on GitHub.
func (s *dockerSandbox) awaitHealth(ctx context.Context, id string, wanted sandbox.Container) (container.InspectResponse, error) {
	const firstPause = 50 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, time.Second) {
		found, err := s.owner.inspect(ctx, id)
		if err != nil {
			return found, engineFault("Cannot inspect the service "+wanted.Name, err)
		}
		state := found.State
		if state.Health == nil || state.Running && state.Health.Status == container.Healthy {
			return found, nil
		}
		if !state.Running || state.Health.Status != container.Starting {
			return found, unhealthyFault(wanted, state, s.owner.lastLines(ctx, id))
		}
		select {
		case <-ctx.Done():
			return found, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// unhealthyFault says why a service that has a health check will never pass it.
func unhealthyFault(wanted sandbox.Container, state *container.State, lastLines []string) *result.Fault {
	fault := &result.Fault{Cause: result.CauseConfig, Location: wanted.Location, Evidence: lastLines}
	switch {
	case state.Running:
		fault.Message = fmt.Sprintf("The service '%s' failed its health check", wanted.Name)
	case state.OOMKilled:
		fault.Cause = result.CauseOutOfMemory
		fault.Message = fmt.Sprintf("The kernel killed the service '%s' for memory", wanted.Name)
	default:
		fault.Message = fmt.Sprintf("The service '%s' exited with code %d before it was healthy", wanted.Name, state.ExitCode)
	}
	if checks := state.Health.Log; len(checks) > 0 {
		if output := strings.TrimSpace(checks[len(checks)-1].Output); output != "" {
			fault.Evidence = append(fault.Evidence, "health check: "+output)
		}
	}
	return fault
}
