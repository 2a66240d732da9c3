package executor

import "strings"

// Resources is what one job may use. A zero limit is none.
type Resources struct {
	// Memory is in bytes.
	Memory int64
	CPUs   float64
	// GPUs and TPUs list the job's own devices. Nil means that Baton does not manage that kind.
	GPUs, TPUs []string
}

// The variables by which CUDA and libtpu are told their devices.
const (
	GPUVariable = "CUDA_VISIBLE_DEVICES"
	TPUVariable = "TPU_VISIBLE_CHIPS"
)

// DeviceEnv returns the variables that show a process its own devices, and hide the others.
func (r Resources) DeviceEnv() (env []string) {
	if r.GPUs != nil {
		env = append(env, GPUVariable+"="+strings.Join(r.GPUs, ","))
	}
	if r.TPUs != nil {
		env = append(env, TPUVariable+"="+strings.Join(r.TPUs, ","))
	}
	return env
}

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
	// The rest is for services. SecretEnv is the entries that hold a secret.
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
	// Writable lists files of the sandbox that the image's user must be able to write, whoever that is.
	Writable []string
}
