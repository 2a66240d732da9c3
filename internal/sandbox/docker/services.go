package docker

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
)

const secretsMount = "/__s"

func (s *dockerSandbox) startService(ctx context.Context, wanted sandbox.Container) (sandbox.Running, error) {
	c, err := s.describe(ctx, wanted)
	if err != nil {
		return sandbox.Running{}, err
	}
	c.Aliases = append(c.Aliases, wanted.Name)
	c.Config.Env = append(c.Config.Env, wanted.Env...)
	c.Config.Cmd = wanted.Command
	if wanted.Entrypoint != "" {
		c.Config.Entrypoint = []string{wanted.Entrypoint}
	}
	resources := sandbox.Resources{}
	if c.GPUs != 0 {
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
	running := sandbox.Running{ID: id, Network: string(c.Host.NetworkMode), Ports: map[string]string{}}
	for port, bindings := range found.NetworkSettings.Ports {
		if len(bindings) > 0 {
			running.Ports[fmt.Sprint(port.Num())] = bindings[0].HostPort
		}
	}
	return running, nil
}

// reportDeadServices explains the refused connections that the steps have seen.
func (s *dockerSandbox) reportDeadServices() {
	ctx, stop := cleanupContext()
	defer stop()
	for _, name := range slices.Sorted(maps.Keys(s.layout.Services)) {
		id := s.layout.Services[name].ID
		if id == "" { // it failed the job by not starting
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
	words, agentErr := s.owner.agentFor(ctx, c.image, s.request.Log)
	file, err := os.CreateTemp(s.owner.host.WorkDir, filepath.Base(s.root)+"-service-")
	if err = cmp.Or(agentErr, err); err != nil {
		return err
	}
	_, err = file.WriteString(strings.Join(env, "\x00"))
	c.mount(file.Name(), secretsMount, true)
	c.mount(s.owner.toolsDir(), toolsMount, true)
	launcher := slices.Concat(words, []string{agent.ModeExec, secretsMount})

	if c.Config.Entrypoint == nil {
		c.Config.Entrypoint = c.image.entrypoint
		if len(c.Config.Cmd) == 0 {
			c.Config.Cmd = c.image.command
		}
	}
	c.Config.Entrypoint = slices.Concat(launcher, slices.DeleteFunc(slices.Clone(c.Config.Entrypoint), func(word string) bool { return word == "" }))
	health := *cmp.Or(c.Config.Healthcheck, &container.HealthConfig{})
	if len(health.Test) == 0 {
		health.Test = c.image.healthTest
	}
	if len(health.Test) > 1 {
		shell := map[string][]string{"CMD-SHELL": {"/bin/sh", "-c"}}[health.Test[0]]
		health.Test = slices.Concat([]string{"CMD"}, launcher, shell, health.Test[1:])
		c.Config.Healthcheck = &health
	}
	return cmp.Or(err, file.Chmod(0o644), file.Close()) // for any user inside; the folder keeps out those outside
}

// awaitHealth waits while a health check says "starting". With none there is no wait, as on GitHub.
func (s *dockerSandbox) awaitHealth(ctx context.Context, id string, wanted sandbox.Container) (container.InspectResponse, error) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		found, err := s.owner.inspect(ctx, id)
		if err != nil {
			return found, engineFault("Cannot inspect the service "+wanted.Name, err)
		}
		state := found.State
		fault := &result.Fault{Cause: result.CauseConfig, Location: wanted.Location}
		switch {
		case state.Health == nil || state.Running && state.Health.Status == container.Healthy:
			return found, nil
		case state.OOMKilled && !state.Running:
			fault.Cause = result.CauseOutOfMemory
			fault.Message = fmt.Sprintf("The kernel killed the service '%s' for memory", wanted.Name)
		case !state.Running:
			fault.Message = fmt.Sprintf("The service '%s' exited with code %d before it was healthy", wanted.Name, state.ExitCode)
		case state.Health.Status != container.Starting:
			fault.Message = fmt.Sprintf("The service '%s' failed its health check", wanted.Name)
		default:
			select {
			case <-ctx.Done():
				return found, context.Cause(ctx)
			case <-time.After(pause):
				continue
			}
		}
		fault.Evidence = s.owner.lastLines(ctx, id)
		if checks := state.Health.Log; len(checks) > 0 && strings.TrimSpace(checks[len(checks)-1].Output) != "" {
			fault.Evidence = append(fault.Evidence, "health check: "+strings.TrimSpace(checks[len(checks)-1].Output))
		}
		return found, fault
	}
}
