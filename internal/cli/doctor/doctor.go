// Package doctor finds out what a machine has for running jobs, by trying each thing.
package doctor

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/local"
	"baton/internal/sandbox/cgroup"
	"baton/internal/sandbox/devices"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/inject"
	"baton/internal/source/node"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/moby/moby/client"
)

// Status is how a check came out.
type Status string

// Absent is for what only some workflows need, and Broken for what all do.
const (
	OK     Status = "ok"
	Absent Status = "absent"
	Broken Status = "broken"
)

// Check is one finding. Its JSON is stable.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`
}

// Examine runs every check. It uses no network but the engine's socket.
func Examine(ctx context.Context, home, agent string) []Check {
	engine, arch := checkEngine(ctx)
	agentCheck := checkAgent(agent, arch)
	if runtime.GOOS == "windows" {
		engine = Check{"engine", Absent, "Baton on Windows runs no containers", "run such jobs under WSL"}
		agentCheck = Check{"agent", OK, "only containers need one", ""}
	}
	return []Check{checkGit(ctx), checkNode(ctx, home), engine, agentCheck, checkCgroups(), checkDevices(ctx), checkDisk(home), checkShell()}
}

func lacking(name string, err error) Check {
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		return Check{name, Absent, fault.Message, fault.Advice}
	}
	return Check{name, Absent, err.Error(), ""}
}

func checkGit(ctx context.Context) Check {
	version, err := exec.CommandContext(ctx, "git", "--version").Output()
	if err != nil {
		return Check{"git", Broken, err.Error(), "install git"}
	}
	return Check{"git", OK, strings.TrimSpace(string(version)), ""}
}

// checkShell looks for the shell of steps that name none.
func checkShell() Check {
	preferred := "bash"
	other := "sh"
	if runtime.GOOS == "windows" {
		preferred = "pwsh"
		other = "powershell"
	}
	for _, name := range []string{preferred, other} {
		if path, err := exec.LookPath(name); err == nil {
			return Check{"shell", OK, "steps run in " + path, ""}
		}
	}
	return Check{"shell", Absent, fmt.Sprintf("neither %s nor %s is on PATH", preferred, other), "install " + preferred}
}

func checkNode(ctx context.Context, home string) Check {
	finder := node.New(node.Config{ToolCache: local.ToolCache(home), Offline: true})
	defer finder.Close()
	program, err := finder.Find(ctx, job.CurrentNode)
	if err != nil || program.Notice != "" {
		return Check{"node", Absent, fmt.Sprintf("no Node %d is in the tool cache or on PATH", job.CurrentNode), "the first JavaScript action downloads it, as does 'baton actions prefetch'"}
	}
	return Check{"node", OK, fmt.Sprintf("Node %d at %s", job.CurrentNode, program.Path), ""}
}

func checkEngine(ctx context.Context) (check Check, arch string) {
	engine, err := docker.Connect(ctx)
	if err != nil {
		return lacking("engine", err), runtime.GOARCH
	}
	defer engine.Close()
	version, err := engine.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return lacking("engine", err), runtime.GOARCH
	}
	return Check{"engine", OK, fmt.Sprintf("Docker %s, API %s, %s/%s", version.Version, version.APIVersion, version.Os, version.Arch), ""}, version.Arch
}

func checkAgent(given, arch string) Check {
	program, static, err := inject.FindAgent(given, arch)
	switch {
	case err != nil:
		return lacking("agent", err)
	case !static:
		return Check{"agent", OK, program + " is not static, so its libraries go into containers with it", "CGO_ENABLED=0 builds one that is"}
	}
	return Check{"agent", OK, program + " is a static build for linux/" + arch, ""}
}

func checkCgroups() Check {
	group, err := cgroup.Create(fmt.Sprint("baton-doctor-", os.Getpid()), 1<<30, 1)
	if err == nil {
		err = group.Destroy()
	}
	switch {
	case err == nil:
		return Check{"cgroups", OK, fmt.Sprintf("version %d; host jobs can be limited", group.Version()), ""}
	case runtime.GOOS == "windows":
		return Check{"cgroups", OK, "Job Objects limit jobs in their place", ""}
	case runtime.GOOS != "linux":
		return Check{"cgroups", Absent, "only Linux has them, so host jobs cannot be limited", "run such jobs in a container"}
	}
	return Check{"cgroups", Absent, fmt.Sprintf("host jobs cannot be limited: %v", err), "start Baton with 'systemd-run --user --scope -p Delegate=yes baton ...', or as root"}
}

func checkDevices(ctx context.Context) Check {
	cards, err := devices.Discover(ctx)
	if err != nil {
		return Check{"devices", Absent, err.Error(), "mend NVIDIA's driver, or declare the devices with 'baton run --device'"}
	} else if len(cards) == 0 {
		return Check{"devices", Absent, "no GPU was found with nvidia-smi", "declare accelerators with 'baton run --device gpu=0,1', or tpu=0,1,2,3"}
	}
	var names []string
	for _, card := range cards {
		names = append(names, card.Index+": "+card.Name)
	}
	return Check{"devices", OK, strings.Join(names, ", "), ""}
}

func checkDisk(home string) Check {
	const least = 256 << 20
	err := os.MkdirAll(home, 0o700)
	if err == nil {
		var probe string
		probe, err = os.MkdirTemp(home, "probe")
		err = cmp.Or(err, os.Remove(probe))
	}
	free, spaceErr := filetree.FreeSpace(home)
	if err = cmp.Or(err, spaceErr); err != nil {
		return Check{"disk", Broken, err.Error(), "set BATON_HOME to a folder that you can write"}
	}
	check := Check{"disk", OK, fmt.Sprintf("%s free in %s", bytesize.Format(free), home), ""}
	if free < least {
		check.Status = Broken
		check.Advice = "free some space ('baton cache prune'), or set BATON_HOME to a larger disk"
	}
	return check
}
