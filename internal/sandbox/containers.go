package sandbox

import (
	"baton/internal/engine/result"
	"fmt"
	"path"
	"runtime"
	"strings"
)

// Containers are a job's `container` and `services`.
type Containers struct {
	// Job is nil when the steps run on the host.
	Job      *Container
	Services []Container
}

// Container is one container as a workflow describes it.
type Container struct {
	// Name is a service's key.
	Name  string
	Image string
	// Location is the file:line:col that faults in it point at.
	Location           string
	Username, Password string
	Ports, Volumes     []string
	// Options are words of `docker create`.
	Options []string
	// Env holds NAME=value entries.
	Env []string
	// The remaining fields are for services. SecretEnv holds the entries that hold a secret.
	SecretEnv  []string
	Entrypoint string
	Command    []string
}

// Running is a container as the job context shows it.
type Running struct {
	ID, Network string
	// Ports maps a container's port to the host's.
	Ports map[string]string
}

// Action is the container of a Docker action.
type Action struct {
	// Image is pulled. Without one, Dockerfile is a path in the sandbox to build, with its folder as the context.
	Image, Dockerfile string
	// Mounts maps paths in the container to folders of the sandbox.
	Mounts map[string]string
	// Options are words of `docker create`.
	Options []string
	// Writable lists files of the sandbox that the image's user must be able to write, whoever that is.
	Writable []string
}

// A job container's folders, which are GitHub's but for ToolsMount.
const (
	WorkMount      = "/__w"
	ToolCacheMount = "/__t"
	ExternalsMount = "/__e"
	HomeMount      = "/github/home"
	EventMount     = "/github/workflow"
	// ToolsMount holds the agent and Node.
	ToolsMount = "/__b"
)

// ContainerLayout returns the layout of a job container.
func ContainerLayout(repository, arch string) Layout {
	return Layout{
		OS:        Linux,
		Arch:      arch,
		Workspace: path.Join(WorkMount, repository, repository),
		Temp:      WorkMount + "/_temp",
		Actions:   WorkMount + "/_actions",
		ToolCache: ToolCacheMount,
		Event:     EventMount,
		Home:      HomeMount,
	}
}

// RefuseWindows fails on Windows, and every executor of containers calls it. As with GitHub's runner, Windows runs no
// containers, because the paths in them would be written as Windows paths.
func RefuseWindows() error {
	if runtime.GOOS != "windows" {
		return nil
	}
	return &result.Fault{
		Cause:   result.CauseConfig,
		Message: "Baton on Windows runs no containers",
		Advice:  "run it in WSL 2, or send the job to a Linux runner",
	}
}

// ReportDeadService tells the user of a service that failed while the job ran. Lines are the last that it printed.
func ReportDeadService(request Request, name string, code int, outOfMemory bool, lines []string) {
	text := fmt.Sprintf("The service '%s' exited with code %d while the job ran", name, code)
	if outOfMemory {
		text = fmt.Sprintf("The kernel killed the service '%s' for memory while the job ran", name)
	}
	if len(lines) > 0 {
		request.Log(fmt.Sprintf("The last lines of the service %s:\n%s", name, strings.Join(lines, "\n")))
		text += "; its last line was: " + lines[len(lines)-1]
	}
	request.Notice(text)
}
