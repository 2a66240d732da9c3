// Package dockeropts reads a container's `options`, `ports` and `volumes`, which are words of `docker create`.
// Every executor of containers uses it, whether or not it talks to a Docker engine.
package dockeropts

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/spf13/pflag"
)

// AllGPUs is the count that `--gpus all` asks for.
const AllGPUs = -1

// NanoCPUsPerCPU converts a number of CPUs to the engine's unit.
const NanoCPUsPerCPU = 1e9

// Options are in the Docker engine's terms, whichever executor honours them.
type Options struct {
	Config         container.Config
	Host           container.HostConfig
	Aliases        []string
	Name, Platform string
	// GPUs is how many GPUs --gpus asks for, or AllGPUs.
	// GPUIDs are those that it names. They are used only where Baton allots none.
	GPUs   int
	GPUIDs []string
	// TPUs is the value of --tpu, which Google's container hooks have.
	TPUs int
	// Given names the options that were used.
	Given []string
}

// GPUsAskedFor returns how many GPUs a container's options ask for with --gpus.
// It passes over mistakes in the options, which are reported when the container starts.
func GPUsAskedFor(options []string) int {
	var c Options
	_ = c.apply(options)
	return c.GPUs
}

// Read adds what a workflow says of a container.
func (c *Options) Read(wanted sandbox.Container) error {
	words := joinLists(wanted.Options)
	for _, port := range wanted.Ports {
		words = append(words, "--publish="+port)
	}
	for _, volume := range wanted.Volumes {
		words = append(words, "--volume="+volume)
	}
	if err := c.apply(words); err != nil {
		return &result.Fault{
			Cause:    result.CauseConfig,
			Location: wanted.Location,
			Message:  "The container's options cannot be honoured: " + err.Error(),
		}
	}
	return nil
}

// joinLists makes one word again of "--entrypoint=[a, b]", which Google's container hooks have.
func joinLists(words []string) []string {
	var joined []string
	open := false
	for _, word := range words {
		if open {
			joined[len(joined)-1] += " " + word
		} else {
			joined = append(joined, word)
		}
		open = (open || strings.HasPrefix(word, "--entrypoint=[")) && !strings.HasSuffix(word, "]")
	}
	return joined
}

func (c *Options) setEntrypoint(text string) error {
	list, isList := strings.CutPrefix(text, "[")
	c.Config.Entrypoint = []string{text}
	if !isList {
		return nil
	}
	if !strings.HasSuffix(list, "]") {
		return errors.New("its list is not closed")
	}
	c.Config.Entrypoint = strings.Split(strings.TrimSuffix(list, "]"), ",")
	for i, word := range c.Config.Entrypoint {
		c.Config.Entrypoint[i] = strings.TrimSpace(word)
	}
	return nil
}

// apply parses words into c. It refuses any option that is not defined here.
func (c *Options) apply(words []string) error {
	flags := pflag.NewFlagSet("options", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	c.defineProcess(flags)
	c.defineResources(flags)
	c.defineNetwork(flags)
	c.defineStorage(flags)
	c.defineHealth(flags)
	// These change nothing for a container that Baton starts, attaches to and removes itself.
	for name, short := range map[string]string{"rm": "", "tty": "t", "interactive": "i", "detach": "d"} {
		flags.BoolP(name, short, false, "")
	}

	// What was read before a mistake is kept, for GPUsAskedFor.
	err := flags.Parse(words)
	flags.Visit(func(given *pflag.Flag) { c.Given = append(c.Given, given.Name) })
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("'%s' is no option", flags.Arg(0))
	}
	if err != nil && (flags.NArg() > 0 || strings.Contains(strings.Join(words, " "), "'")) {
		err = fmt.Errorf("%w; only double quotes group words", err)
	}
	// A variable without a value asks for this machine's value, which containers get only through Baton's --env.
	c.Config.Env = slices.DeleteFunc(c.Config.Env, func(entry string) bool { return !strings.Contains(entry, "=") })
	return err
}

// assign returns the setter of an option that adds a key and a value, parted by separator, to a map.
func assign(target *map[string]string, separator string) func(string) error {
	return func(text string) error {
		if *target == nil {
			*target = map[string]string{}
		}
		key, value, _ := strings.Cut(text, separator)
		(*target)[key] = value
		return nil
	}
}

func (c *Options) defineProcess(flags *pflag.FlagSet) {
	host := &c.Host
	flags.StringVar(&c.Name, "name", "", "")
	flags.StringVar(&c.Platform, "platform", "", "")
	flags.StringVarP(&c.Config.User, "user", "u", "", "")
	flags.StringVarP(&c.Config.WorkingDir, "workdir", "w", "", "")
	flags.StringArrayVarP(&c.Config.Env, "env", "e", nil, "")
	flags.FuncP("label", "l", "", assign(&c.Config.Labels, "="))
	flags.Func("entrypoint", "", c.setEntrypoint)
	flags.StringArrayVar(&host.GroupAdd, "group-add", nil, "")
	flags.StringArrayVar(&host.CapAdd, "cap-add", nil, "")
	flags.StringArrayVar(&host.CapDrop, "cap-drop", nil, "")
	flags.StringArrayVar(&host.SecurityOpt, "security-opt", nil, "")
	flags.BoolVar(&host.Privileged, "privileged", false, "")
	flags.BoolVar(&host.ReadonlyRootfs, "read-only", false, "")
	flags.BoolFunc("init", "", func(text string) error {
		host.Init = new(text == "true")
		return nil
	})
	flags.StringVar(&host.Runtime, "runtime", "", "")
	flags.Func("sysctl", "", assign(&host.Sysctls, "="))
	flags.StringVar((*string)(&host.IpcMode), "ipc", "", "")
	flags.StringVar((*string)(&host.PidMode), "pid", "", "")
	flags.StringVar((*string)(&host.UTSMode), "uts", "", "")
	flags.StringVar((*string)(&host.UsernsMode), "userns", "", "")
	flags.StringVar((*string)(&host.CgroupnsMode), "cgroupns", "", "")
	flags.StringVar((*string)(&host.RestartPolicy.Name), "restart", "", "")
}

func (c *Options) defineResources(flags *pflag.FlagSet) {
	host := &c.Host
	flags.VarP((*bytesize.Size)(&host.Memory), "memory", "m", "")
	flags.Var((*bytesize.Size)(&host.MemoryReservation), "memory-reservation", "")
	flags.Var((*bytesize.Size)(&host.ShmSize), "shm-size", "")
	flags.Func("memory-swap", "", func(text string) error {
		host.MemorySwap = -1
		if text == "-1" {
			return nil
		}
		return (*bytesize.Size)(&host.MemorySwap).Set(text)
	})
	flags.Func("cpus", "", func(text string) error {
		cpus, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return err
		}
		host.NanoCPUs = int64(cpus * NanoCPUsPerCPU)
		return nil
	})
	flags.StringVar(&host.CpusetCpus, "cpuset-cpus", "", "")
	flags.StringVar(&host.CpusetMems, "cpuset-mems", "", "")
	flags.Int64VarP(&host.CPUShares, "cpu-shares", "c", 0, "")
	flags.Func("pids-limit", "", func(text string) error {
		limit, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return err
		}
		host.PidsLimit = &limit
		return nil
	})
	flags.Func("ulimit", "", c.addUlimit)
	flags.IntVar(&c.TPUs, "tpu", 0, "")
	flags.Func("gpus", "", c.setGPUs)
	flags.Func("device", "", func(text string) error {
		// The text is HOST[:CONTAINER[:PERMISSIONS]].
		parts := append(strings.Split(text, ":"), "", "")
		host.Devices = append(host.Devices, container.DeviceMapping{
			PathOnHost:        parts[0],
			PathInContainer:   cmp.Or(parts[1], parts[0]),
			CgroupPermissions: cmp.Or(parts[2], "rwm"),
		})
		return nil
	})
}

// addUlimit reads NAME=SOFT[:HARD].
func (c *Options) addUlimit(text string) error {
	name, limits, _ := strings.Cut(text, "=")
	softText, hardText, _ := strings.Cut(limits, ":")
	soft, err := strconv.ParseInt(softText, 10, 64)
	if err != nil {
		return err
	}
	hard, err := strconv.ParseInt(cmp.Or(hardText, softText), 10, 64)
	if err != nil {
		return err
	}
	c.Host.Ulimits = append(c.Host.Ulimits, &container.Ulimit{Name: name, Soft: soft, Hard: hard})
	return nil
}

func (c *Options) setGPUs(text string) error {
	text = strings.Trim(text, `"'`)
	ids, named := strings.CutPrefix(text, "device=")
	switch {
	case ids == "all":
		c.GPUs = AllGPUs
	case named:
		c.GPUIDs = strings.Split(ids, ",")
		c.GPUs = len(c.GPUIDs)
	default:
		count, err := strconv.Atoi(strings.TrimPrefix(text, "count="))
		c.GPUs = count
		if err != nil || count < 0 {
			return errors.New("expected all, a number or device=IDS")
		}
	}
	return nil
}

func (c *Options) defineNetwork(flags *pflag.FlagSet) {
	host := &c.Host
	flags.StringVarP(&c.Config.Hostname, "hostname", "h", "", "")
	for _, name := range []string{"network", "net"} {
		flags.StringVar((*string)(&host.NetworkMode), name, string(host.NetworkMode), "")
	}
	flags.StringArrayVar(&c.Aliases, "network-alias", nil, "")
	flags.StringArrayVar(&host.ExtraHosts, "add-host", nil, "")
	flags.Func("dns", "", func(text string) error {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return err
		}
		host.DNS = append(host.DNS, address)
		return nil
	})
	flags.FuncP("publish", "p", "", c.publish)
}

var errBadPort = errors.New("expected [[ADDRESS:]HOST:]CONTAINER[/udp], with single ports")

// publish reads [[ADDRESS:]HOST:]CONTAINER[/PROTOCOL].
// With no address a port stays on loopback, and is not opened to every network that a laptop is on.
func (c *Options) publish(text string) error {
	parts := strings.Split(text, ":")
	addressText := "127.0.0.1"
	if len(parts) >= 3 {
		addressText = parts[len(parts)-3]
	}
	hostPort := ""
	if len(parts) >= 2 {
		hostPort = parts[len(parts)-2]
	}

	address, err := netip.ParseAddr(addressText)
	if err != nil {
		return errBadPort
	}
	if _, err := strconv.ParseUint(cmp.Or(hostPort, "0"), 10, 16); err != nil {
		return errBadPort
	}
	port, err := network.ParsePort(parts[len(parts)-1])
	if err != nil {
		return errBadPort
	}

	if c.Host.PortBindings == nil {
		c.Host.PortBindings = network.PortMap{}
		c.Config.ExposedPorts = network.PortSet{}
	}
	c.Config.ExposedPorts[port] = struct{}{}
	c.Host.PortBindings[port] = append(c.Host.PortBindings[port], network.PortBinding{HostIP: address, HostPort: hostPort})
	return nil
}

func (c *Options) defineStorage(flags *pflag.FlagSet) {
	flags.FuncP("volume", "v", "", func(text string) error {
		if strings.Contains(text, ":") {
			c.Host.Binds = append(c.Host.Binds, text)
		} else {
			c.Host.Mounts = append(c.Host.Mounts, mount.Mount{Type: mount.TypeVolume, Target: text})
		}
		return nil
	})
	flags.Func("tmpfs", "", assign(&c.Host.Tmpfs, ":"))
	flags.Func("mount", "", c.addMount)
}

// addMount reads comma-separated fields such as type=bind,source=/a,target=/b,readonly.
func (c *Options) addMount(text string) error {
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return err
	}
	m := mount.Mount{Type: mount.TypeVolume}
	for _, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		switch key {
		case "type":
			m.Type = mount.Type(value)
		case "source", "src":
			m.Source = value
		case "target", "destination", "dst":
			m.Target = value
		case "readonly", "ro":
			m.ReadOnly = value != "false" && value != "0"
		default:
			return fmt.Errorf("its key '%s' is not supported", key)
		}
	}
	c.Host.Mounts = append(c.Host.Mounts, m)
	return nil
}

func (c *Options) defineHealth(flags *pflag.FlagSet) {
	health := &container.HealthConfig{} // What the options leave empty comes from the image.
	c.Config.Healthcheck = health
	flags.Func("health-cmd", "", func(text string) error {
		health.Test = []string{"CMD-SHELL", text}
		return nil
	})
	flags.BoolFunc("no-healthcheck", "", func(string) error {
		health.Test = []string{"NONE"}
		return nil
	})
	flags.DurationVar(&health.Interval, "health-interval", 0, "")
	flags.DurationVar(&health.Timeout, "health-timeout", 0, "")
	flags.DurationVar(&health.StartPeriod, "health-start-period", 0, "")
	flags.IntVar(&health.Retries, "health-retries", 0, "")
}
