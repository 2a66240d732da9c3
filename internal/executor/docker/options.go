package docker

import (
	"baton/internal/bytesize"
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

// GPUsAskedFor returns what a container's options say with --gpus. Mistakes in them are reported when it starts.
func GPUsAskedFor(options []string) int {
	var c blueprint
	_ = c.apply(options)
	return c.gpus
}

// apply reads the words of `docker create`. Any option that is not listed here is an error.
func (c *blueprint) apply(words []string) error {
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
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("'%s' is no option", flags.Arg(0))
	}
	if err != nil && (flags.NArg() > 0 || strings.Contains(strings.Join(words, " "), "'")) {
		err = fmt.Errorf("%w; only double quotes group words", err)
	}
	// A bare name asks for this machine's value, which containers get only through Baton's --env.
	c.config.Env = slices.DeleteFunc(c.config.Env, func(entry string) bool { return !strings.Contains(entry, "=") })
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

func (c *blueprint) defineProcess(flags *pflag.FlagSet) {
	host := &c.host
	flags.StringVar(&c.name, "name", "", "")
	flags.StringVar(&c.platform, "platform", "", "")
	flags.StringVarP(&c.config.User, "user", "u", "", "")
	flags.StringVarP(&c.config.WorkingDir, "workdir", "w", "", "")
	flags.StringArrayVarP(&c.config.Env, "env", "e", nil, "")
	flags.FuncP("label", "l", "", assign(&c.config.Labels, "="))
	flags.Func("entrypoint", "", func(text string) error {
		c.config.Entrypoint = []string{text}
		return nil
	})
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

func (c *blueprint) defineResources(flags *pflag.FlagSet) {
	host := &c.host
	flags.VarP((*bytesize.Size)(&host.Memory), "memory", "m", "")
	flags.Var((*bytesize.Size)(&host.MemoryReservation), "memory-reservation", "")
	flags.Var((*bytesize.Size)(&host.ShmSize), "shm-size", "")
	flags.Func("memory-swap", "", func(text string) error {
		if host.MemorySwap = -1; text == "-1" {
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
	flags.Func("gpus", "", c.setGPUs)
	flags.Func("device", "", func(text string) error {
		parts := append(strings.Split(text, ":"), "", "")
		host.Devices = append(host.Devices, container.DeviceMapping{PathOnHost: parts[0], PathInContainer: cmp.Or(parts[1], parts[0]), CgroupPermissions: cmp.Or(parts[2], "rwm")})
		return nil
	})
}

func (c *blueprint) setGPUs(text string) (err error) {
	text = strings.Trim(text, `"'`)
	switch ids, named := strings.CutPrefix(text, "device="); {
	case text == "all" || ids == "all":
		c.gpus = AllGPUs
	case named:
		c.gpuIDs = strings.Split(ids, ",")
		c.gpus = len(c.gpuIDs)
	default:
		if c.gpus, err = strconv.Atoi(strings.TrimPrefix(text, "count=")); err != nil || c.gpus < 0 {
			return errors.New("expected all, a number or device=IDS")
		}
	}
	return nil
}

func (c *blueprint) defineNetwork(flags *pflag.FlagSet) {
	host := &c.host
	flags.StringVarP(&c.config.Hostname, "hostname", "h", "", "")
	for _, name := range []string{"network", "net"} {
		flags.StringVar((*string)(&host.NetworkMode), name, string(host.NetworkMode), "")
	}
	flags.StringArrayVar(&c.aliases, "network-alias", nil, "")
	flags.StringArrayVar(&host.ExtraHosts, "add-host", nil, "")
	flags.Func("dns", "", func(text string) error {
		address, err := netip.ParseAddr(text)
		host.DNS = append(host.DNS, address)
		return err
	})
	flags.FuncP("publish", "p", "", c.publish)
}

// publish reads [[ADDRESS:]HOST:]CONTAINER[/PROTOCOL]. With no address a port stays on loopback, not on every network that a laptop is on.
func (c *blueprint) publish(text string) error {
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
	if c.host.PortBindings == nil {
		c.host.PortBindings, c.config.ExposedPorts = network.PortMap{}, network.PortSet{}
	}
	c.config.ExposedPorts[port] = struct{}{}
	c.host.PortBindings[port] = append(c.host.PortBindings[port], network.PortBinding{HostIP: address, HostPort: parts[1]})
	return nil
}

func (c *blueprint) defineStorage(flags *pflag.FlagSet) {
	flags.FuncP("volume", "v", "", func(text string) error {
		if strings.Contains(text, ":") {
			c.host.Binds = append(c.host.Binds, text)
		} else {
			c.host.Mounts = append(c.host.Mounts, mount.Mount{Type: mount.TypeVolume, Target: text})
		}
		return nil
	})
	flags.Func("tmpfs", "", assign(&c.host.Tmpfs, ":"))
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
		c.host.Mounts = append(c.host.Mounts, m)
		return err
	})
}

func (c *blueprint) defineHealth(flags *pflag.FlagSet) {
	health := &container.HealthConfig{} // what it leaves empty comes from the image
	c.config.Healthcheck = health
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
