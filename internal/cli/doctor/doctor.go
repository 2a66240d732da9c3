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

func ok(name, detail string) Check { return Check{Name: name, Status: OK, Detail: detail} }

func absent(name, detail, advice string) Check {
	return Check{Name: name, Status: Absent, Detail: detail, Advice: advice}
}

func broken(name, detail, advice string) Check {
	return Check{Name: name, Status: Broken, Detail: detail, Advice: advice}
}

// lacking is absent for an error, which may have advice of its own.
func lacking(name string, err error) Check {
	if fault, isFault := errors.AsType[*result.Fault](err); isFault {
		return absent(name, fault.Message, fault.Advice)
	}
	return absent(name, err.Error(), "")
}

// Examine runs every check. It uses no network but the engine's socket.
func Examine(ctx context.Context, home, agent string) []Check {
	engine, arch := checkEngine(ctx)
	agentCheck := checkAgent(agent, arch)
	if runtime.GOOS == "windows" {
		engine = absent("engine", "Baton on Windows runs no containers", "run such jobs under WSL")
		agentCheck = ok("agent", "only containers need one")
	}
	return []Check{
		checkGit(ctx),
		checkNode(ctx, home),
		engine,
		agentCheck,
		checkCgroups(),
		checkDevices(ctx),
		checkDisk(home),
		checkShell(),
	}
}

func checkGit(ctx context.Context) Check {
	version, err := exec.CommandContext(ctx, "git", "--version").Output()
	if err != nil {
		return broken("git", err.Error(), "install git")
	}
	return ok("git", strings.TrimSpace(string(version)))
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
			return ok("shell", "steps run in "+path)
		}
	}
	return absent("shell", fmt.Sprintf("neither %s nor %s is on PATH", preferred, other), "install "+preferred)
}

func checkNode(ctx context.Context, home string) Check {
	finder := node.New(node.Config{ToolCache: local.ToolCache(home), Offline: true})
	defer finder.Close()
	program, err := finder.Find(ctx, job.CurrentNode)
	if err != nil || program.Notice != "" {
		detail := fmt.Sprintf("no Node %d is in the tool cache or on PATH", job.CurrentNode)
		return absent("node", detail, "the first JavaScript action downloads it, as does 'baton actions prefetch'")
	}
	return ok("node", fmt.Sprintf("Node %d at %s", job.CurrentNode, program.Path))
}

// checkEngine also returns the architecture of the engine's containers, or this machine's if there is no engine.
func checkEngine(ctx context.Context) (Check, string) {
	engine, err := docker.Connect(ctx)
	if err != nil {
		return lacking("engine", err), runtime.GOARCH
	}
	defer engine.Close()
	version, err := engine.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return lacking("engine", err), runtime.GOARCH
	}
	detail := fmt.Sprintf("Docker %s, API %s, %s/%s", version.Version, version.APIVersion, version.Os, version.Arch)
	return ok("engine", detail), version.Arch
}

func checkAgent(given, arch string) Check {
	program, static, err := inject.FindAgent(given, arch)
	if err != nil {
		return lacking("agent", err)
	}
	if !static {
		check := ok("agent", program+" is not static, so its libraries go into containers with it")
		check.Advice = "CGO_ENABLED=0 builds one that is"
		return check
	}
	return ok("agent", program+" is a static build for linux/"+arch)
}

func checkCgroups() Check {
	version, err := tryCgroup()
	switch {
	case err == nil:
		return ok("cgroups", fmt.Sprintf("version %d; host jobs can be limited", version))
	case runtime.GOOS == "windows":
		return ok("cgroups", "Job Objects limit jobs in their place")
	case runtime.GOOS != "linux":
		return absent("cgroups", "only Linux has them, so host jobs cannot be limited", "run such jobs in a container")
	}
	const advice = "start Baton with 'systemd-run --user --scope -p Delegate=yes baton ...', or as root"
	return absent("cgroups", fmt.Sprintf("host jobs cannot be limited: %v", err), advice)
}

// tryCgroup makes a group with limits and removes it again. It returns the version of cgroups.
func tryCgroup() (int, error) {
	limits := cgroup.Limits{Memory: 1 << 30, CPUs: 1, Processes: 1024}
	group, err := cgroup.Self().Child(fmt.Sprint("baton-doctor-", os.Getpid()), limits)
	if err != nil {
		return 0, err
	}
	return group.Version(), group.Destroy()
}

func checkDevices(ctx context.Context) Check {
	cards, err := devices.Discover(ctx)
	if err != nil {
		return absent("devices", err.Error(), "mend NVIDIA's driver, or declare the devices with 'baton run --device'")
	}
	if len(cards) == 0 {
		const advice = "declare accelerators with 'baton run --device gpu=0,1', or tpu=0,1,2,3"
		return absent("devices", "no GPU was found with nvidia-smi", advice)
	}
	var names []string
	for _, card := range cards {
		names = append(names, card.Index+": "+card.Name)
	}
	return ok("devices", strings.Join(names, ", "))
}

func checkDisk(home string) Check {
	const leastFree = 256 << 20
	free, err := writableSpace(home)
	if err != nil {
		return broken("disk", err.Error(), "set BATON_HOME to a folder that you can write")
	}
	detail := fmt.Sprintf("%s free in %s", bytesize.Format(free), home)
	if free < leastFree {
		return broken("disk", detail, "free some space ('baton cache prune'), or set BATON_HOME to a larger disk")
	}
	return ok("disk", detail)
}

// writableSpace checks that a folder can be written, and returns how many bytes are free in it.
func writableSpace(dir string) (int64, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	probe, err := os.MkdirTemp(dir, "probe")
	if err != nil {
		return 0, err
	}
	if err := os.Remove(probe); err != nil {
		return 0, err
	}
	return filetree.FreeSpace(dir)
}
