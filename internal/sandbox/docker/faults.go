package docker

import (
	"baton/internal/base/download"
	"baton/internal/engine/result"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	cerrdefs "github.com/containerd/errdefs"

	"github.com/moby/moby/client"
)

// evidenceLines is how many of the last lines of a container or a build go with a fault.
const evidenceLines = 12

func unreachableFault(err error) error {
	advice := "start Docker, or set DOCKER_HOST to its socket ('docker context inspect' shows it)"
	if errors.Is(err, os.ErrPermission) || strings.Contains(err.Error(), "permission denied") {
		advice = "add yourself to the group 'docker', or use a rootless engine"
	}
	return &result.Fault{
		Cause:   result.CauseExecutor,
		Advice:  advice,
		Message: "Cannot reach a Docker engine at " + download.Redact(cmp.Or(os.Getenv("DOCKER_HOST"), client.DefaultDockerHost)),
	}
}

// mistake returns a fault in how a workflow describes a container.
func mistake(location, advice, format string, args ...any) error {
	return &result.Fault{
		Cause:    result.CauseConfig,
		Message:  fmt.Sprintf(format, args...),
		Advice:   advice,
		Location: location,
	}
}

// engineText returns an engine's error without the words that every one has.
func engineText(err error) string {
	return strings.ReplaceAll(err.Error(), "Error response from daemon: ", "")
}

// engineFault returns the fault for a failure of the engine itself. What says what could not be done.
func engineFault(what string, err error) error {
	fault := &result.Fault{Cause: result.CauseExecutor, Message: what + ": " + engineText(err)}
	if strings.Contains(fault.Message, "no space left on device") { // The API carries no more than the text.
		fault.Cause = result.CauseDiskFull
		fault.Advice = "free some space; 'docker system df' shows what the engine holds"
	}
	return fault
}

// startFault gives a cause to the engine's failure to create or start the container.
func (c *blueprint) startFault(err error) error {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case len(c.options.Host.DeviceRequests) > 0 && says("could not select device driver"):
		return mistake(c.location, "install the NVIDIA Container Toolkit", "The engine cannot give GPUs to containers")
	case says("port is already allocated"), says("address already in use"):
		const advice = "name only the container's port and read job.services.ID.ports, or pass --parallel 1"
		return mistake(c.location, advice, "A port that %s must publish is taken", c.image.name)
	case cerrdefs.IsInvalidArgument(err), cerrdefs.IsConflict(err), cerrdefs.IsNotFound(err),
		says("unable to find user"), says("unable to find group"), says("error gathering device information"):
		return mistake(c.location, "", "The engine refuses the container of %s: %s", c.image.name, engineText(err))
	}
	return engineFault("Cannot start the container of "+c.image.name, err)
}
