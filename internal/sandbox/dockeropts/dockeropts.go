// Package dockeropts reads a container's `options`, `ports` and `volumes`, which are words of `docker create`.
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

// Options are in the Docker engine's terms, whichever executor honours them.
type Options struct {
	Config         container.Config
	Host           container.HostConfig
	Aliases        []string
	Name, Platform string
	// GPUs is how many --gpus asks for, or AllGPUs. Those that it names are used only where Baton allots none.
	GPUs   int
	GPUIDs []string
	// TPUs is --tpu, which Google's container hooks have.
	TPUs int
	// Given names the options that were used.
	Given []string
}

// GPUsAskedFor returns what a container's options say with --gpus. Mistakes in them are reported when it starts.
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
func joinLists(words []string) (joined []string) {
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
	} else if !strings.HasSuffix(list, "]") {
		return errors.New("its list is not closed")
	}
	c.Config.Entrypoint = strings.Split(strings.TrimSuffix(list, "]"), ",")
	for i, word := range c.Config.Entrypoint {
		c.Config.Entrypoint[i] = strings.TrimSpace(word)
	}
	return nil
}

// apply refuses any option that is not listed here.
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
	err := flags.Parse(words)
	flags.Visit(func(given *pflag.Flag) { c.Given = append(c.Given, given.Name) })
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("'%s' is no option", flags.Arg(0))
	}
	if err != nil && (flags.NArg() > 0 || strings.Contains(strings.Join(words, " "), "'")) {
		err = fmt.Errorf("%w; only double quotes group words", err)
	}
	// A bare name asks for this machine's value, which containers get only through Baton's --env.
	c.Config.Env = slices.DeleteFunc(c.Config.Env, func(entry string) bool { return !strings.Contains(entry, "=") })
	return err
}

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
		host.NanoCPUs = int64(cpus * 1e9)
		return err
	})
	flags.StringVar(&host.CpusetCpus, "cpuset-cpus", "", "")
	flags.StringVar(&host.CpusetMems, "cpuset-mems", "", "")
	flags.Int64VarP(&host.CPUShares, "cpu-shares", "c", 0, "")
	flags.Func("pids-limit", "", func(text string) error {
		limit, err := strconv.ParseInt(text, 10, 64)
		host.PidsLimit = &limit
		return err
	})
	flags.Func("ulimit", "", func(text string) error {
		name, limits, _ := strings.Cut(text, "=")
		first, second, _ := strings.Cut(limits, ":")
		soft, softErr := strconv.ParseInt(first, 10, 64)
		hard, hardErr := strconv.ParseInt(cmp.Or(second, first), 10, 64)
		host.Ulimits = append(host.Ulimits, &container.Ulimit{Name: name, Soft: soft, Hard: hard})
		return cmp.Or(softErr, hardErr)
	})
	flags.IntVar(&c.TPUs, "tpu", 0, "")
	flags.Func("gpus", "", c.setGPUs)
	flags.Func("device", "", func(text string) error {
		parts := append(strings.Split(text, ":"), "", "")
		host.Devices = append(host.Devices, container.DeviceMapping{
			PathOnHost:        parts[0],
			PathInContainer:   cmp.Or(parts[1], parts[0]),
			CgroupPermissions: cmp.Or(parts[2], "rwm"),
		})
		return nil
	})
}

func (c *Options) setGPUs(text string) (err error) {
	text = strings.Trim(text, `"'`)
	switch ids, named := strings.CutPrefix(text, "device="); {
	case text == "all" || ids == "all":
		c.GPUs = AllGPUs
	case named:
		c.GPUIDs = strings.Split(ids, ",")
		c.GPUs = len(c.GPUIDs)
	default:
		c.GPUs, err = strconv.Atoi(strings.TrimPrefix(text, "count="))
		if err != nil || c.GPUs < 0 {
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
		host.DNS = append(host.DNS, address)
		return err
	})
	flags.FuncP("publish", "p", "", c.publish)
}

// publish reads [[ADDRESS:]HOST:]CONTAINER[/PROTOCOL]. With no address a port stays on loopback, not on every network that a laptop is on.
func (c *Options) publish(text string) error {
	parts := append([]string{"127.0.0.1", ""}, strings.Split(text, ":")...)
	if len(parts) == 4 {
		parts[1] = parts[0]
	}
	parts = parts[len(parts)-3:]
	address, addressErr := netip.ParseAddr(parts[0])
	port, portErr := network.ParsePort(parts[2])
	if _, err := strconv.ParseUint(cmp.Or(parts[1], "0"), 10, 16); cmp.Or(addressErr, portErr, err) != nil {
		return errors.New("expected [[ADDRESS:]HOST:]CONTAINER[/udp], with single ports")
	}
	if c.Host.PortBindings == nil {
		c.Host.PortBindings = network.PortMap{}
		c.Config.ExposedPorts = network.PortSet{}
	}
	c.Config.ExposedPorts[port] = struct{}{}
	c.Host.PortBindings[port] = append(c.Host.PortBindings[port], network.PortBinding{HostIP: address, HostPort: parts[1]})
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
	flags.Func("mount", "", func(text string) error {
		fields, err := csv.NewReader(strings.NewReader(text)).Read()
		m := mount.Mount{Type: mount.TypeVolume}
		for _, field := range fields {
			switch key, value, _ := strings.Cut(field, "="); key {
			case "type":
				m.Type = mount.Type(value)
			case "source", "src":
				m.Source = value
			case "target", "destination", "dst":
				m.Target = value
			case "readonly", "ro":
				m.ReadOnly = value != "false" && value != "0"
			default:
				err = fmt.Errorf("its key '%s' is not supported", key)
			}
		}
		c.Host.Mounts = append(c.Host.Mounts, m)
		return err
	})
}

func (c *Options) defineHealth(flags *pflag.FlagSet) {
	health := &container.HealthConfig{} // what it leaves empty comes from the image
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
