package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/download"
	"baton/internal/engine/policy"
	"baton/internal/runner"
	"baton/internal/sandbox/devices"
	"baton/internal/sandbox/docker"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// The range of --processes. The agent in a container needs some threads of its own, and Linux has no higher process id.
const (
	fewestProcesses = 32
	mostProcesses   = 1 << 22
)

// machineFlags say what this machine lends to jobs.
type machineFlags struct {
	memory     bytesize.Size
	cpus       float64
	processes  int64
	gpus       int
	devices    []string
	docker     docker.Config
	imageQuota bytesize.Size
}

func (f *machineFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.memory, "memory", "most memory for each job, as in 16G")
	flags.Float64Var(&f.cpus, "cpus", 0, "most CPU time for each job, as a `NUMBER` of cores")
	flags.Int64Var(&f.processes, "processes", 0,
		"most processes and threads for each job, as a `NUMBER` (default: a share of what the machine allows)")
	flags.IntVar(&f.gpus, "gpus", 0, "give `N` GPUs to each job for which baton.yml names no number")
	flags.StringArrayVar(&f.devices, "device", nil,
		"declare this machine's accelerators, as `KIND=IDS`: gpu=0,1 or tpu=0,1,2,3")
	flags.BoolVar(&f.docker.Pull, "pull", false, "pull images that are present too")
	f.imageQuota = docker.DefaultImageQuota
	flags.Var(&f.imageQuota, "image-quota", "most that the images which Baton has pulled or built may take; 0 keeps them all")
	flags.StringVar(&f.docker.Socket, "container-daemon-socket", "",
		"mount the engine's socket at `PATH` into jobs, which gives them root on its machine")
	agentFlag(cmd, &f.docker.Agent)
}

func agentFlag(cmd *cobra.Command, agent *string) {
	cmd.Flags().StringVar(agent, "agent", os.Getenv("BATON_AGENT"),
		"`FILE` with the Linux build of Baton to run in containers ($BATON_AGENT)")
}

// apply adds the flags to settings, whose Node must be set already. Slots is how many jobs can run at once.
func (f *machineFlags) apply(cmd *cobra.Command, settings *runner.Settings, slots int) error {
	cpusInRange := f.cpus >= policy.MinCPUs && f.cpus <= math.MaxInt16 // This is false for NaN too.
	switch {
	case f.memory != 0 && f.memory < policy.MinMemory:
		return errors.New("--memory must be at least 6M; give a unit, as in 16G")
	case f.cpus != 0 && !cpusInRange:
		return fmt.Errorf("--cpus must be from %v to %d", policy.MinCPUs, math.MaxInt16)
	case f.processes != 0 && (f.processes < fewestProcesses || f.processes > mostProcesses):
		return fmt.Errorf("--processes must be from %d to %d", fewestProcesses, mostProcesses)
	case f.gpus < 0:
		return errors.New("--gpus cannot be negative")
	}
	settings.Limits = policy.Resources{Memory: int64(f.memory), CPUs: f.cpus}
	settings.Processes = runner.ProcessLimit(f.processes, slots)
	if cmd.Flags().Changed("gpus") {
		settings.Limits.GPUs = &f.gpus
	}

	settings.Docker = f.docker
	settings.Docker.ImageQuota = int64(f.imageQuota)
	settings.Docker.Policy = download.DefaultPolicy()
	settings.Docker.Offline = settings.Node.Offline
	settings.Docker.Socket = strings.TrimPrefix(f.docker.Socket, "unix://")
	if f.docker.Socket == "-" { // This is act's word for none.
		settings.Docker.Socket = ""
	}
	if socket := settings.Docker.Socket; socket != "" && !filepath.IsAbs(socket) && !strings.HasPrefix(socket, "/") {
		return errors.New("--container-daemon-socket needs the full path of a socket, such as /var/run/docker.sock")
	}

	declared, err := devices.ParseDeclared(f.devices)
	if err != nil {
		return err
	}
	settings.Devices = declared
	return nil
}

// parsePlatforms reads the values of -P, and returns the image for each label in lower case.
func parsePlatforms(pairs []string) (map[string]string, error) {
	targets := map[string]string{}
	for _, pair := range pairs {
		label, target, _ := strings.Cut(pair, "=")
		if label == "" || target == "" {
			return nil, fmt.Errorf("-P %s: expected LABEL=IMAGE or LABEL=%s", pair, runner.OnHost)
		}
		targets[strings.ToLower(label)] = target
	}
	return targets, nil
}
