package sandbox

import (
	"strings"
)

// Resources is what one job may use. A zero limit is none.
type Resources struct {
	// Memory is in bytes.
	Memory    int64
	CPUs      float64
	Processes ProcessLimit
	// GPUs and TPUs list the job's own devices. Nil means that Baton does not manage that kind.
	GPUs, TPUs []string
	// GPUCount and TPUCount are set in place of the lists where the executor picks the devices.
	// Nil leaves the number to the executor too.
	GPUCount, TPUCount *int
}

// The variables by which CUDA and libtpu are told their devices.
const (
	GPUVariable = "CUDA_VISIBLE_DEVICES"
	TPUVariable = "TPU_VISIBLE_CHIPS"
)

// DeviceEnv returns the variables that show a process its own devices, and hide the others.
func (r Resources) DeviceEnv() []string {
	var env []string
	if r.GPUs != nil {
		env = append(env, GPUVariable+"="+strings.Join(r.GPUs, ","))
	}
	if r.TPUs != nil {
		env = append(env, TPUVariable+"="+strings.Join(r.TPUs, ","))
	}
	return env
}
