package kube

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/dockeropts"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/mount"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// The names of accelerators among a container's resources.
const (
	gpus core.ResourceName = "nvidia.com/gpu"
	tpus core.ResourceName = "google.com/tpu"
)

// translated lists the options that a pod can express, or that say what it does anyway.
var translated = []string{
	"env", "entrypoint", "workdir", "user", "group-add", "cap-add", "cap-drop", "privileged", "read-only",
	"runtime", "platform", "hostname", "ipc", "memory", "memory-reservation", "shm-size", "cpus", "gpus", "tpu",
	"network-alias", "add-host", "publish", "volume", "tmpfs", "mount",
	"health-cmd", "no-healthcheck", "health-interval", "health-timeout", "health-start-period", "health-retries",
	"init", "label", "rm", "tty", "interactive", "detach",
}

// translate gives a container, and its pod, what the options ask for.
func (d *draft) translate(c *core.Container, read dockeropts.Options, location string) error {
	for _, name := range read.Given {
		if !slices.Contains(translated, name) {
			d.notice(fmt.Sprintf("A pod has nothing like the container option --%s, so it was left out.", name))
		}
	}
	if err := d.translateUser(c, read); err != nil {
		const advice = "a pod knows users and groups only by their numbers"
		return mistake(location, advice, "The container's options cannot be honoured: %v", err)
	}
	translateRights(c.SecurityContext, read)
	translateResources(c, read)
	d.translatePod(c, read)
	d.translateStorage(c, read)
	return nil
}

func translateResources(c *core.Container, read dockeropts.Options) {
	host := read.Host
	limit(c, sandbox.Resources{Memory: host.Memory, CPUs: float64(host.NanoCPUs) / dockeropts.NanoCPUsPerCPU})
	if host.MemoryReservation > 0 {
		set(&c.Resources.Requests, core.ResourceMemory, *resource.NewQuantity(host.MemoryReservation, resource.BinarySI))
	}
	// "All" GPUs are those that the template gives, or else one.
	if _, given := c.Resources.Limits[gpus]; read.GPUs > 0 || read.GPUs == dockeropts.AllGPUs && !given {
		limit(c, sandbox.Resources{GPUCount: new(max(read.GPUs, 1))})
	}
	if read.TPUs > 0 {
		limit(c, sandbox.Resources{TPUCount: &read.TPUs})
	}
}

// translatePod applies those of a container's options that Kubernetes has only for a whole pod.
func (d *draft) translatePod(c *core.Container, read dockeropts.Options) {
	host := read.Host
	spec := &d.pod.Spec
	if name, _, _ := strings.Cut(read.Config.Hostname, "."); name != "" && c.Name == jobContainer {
		spec.Hostname = name
	}
	// A template's runtime may be what confines its jobs.
	if host.Runtime != "" && spec.RuntimeClassName == nil {
		spec.RuntimeClassName = &host.Runtime
	} else if host.Runtime != "" && host.Runtime != *spec.RuntimeClassName {
		d.notice(fmt.Sprintf("The pod has the runtime '%s', so --runtime was left out.", *spec.RuntimeClassName))
	}
	if parts := strings.Split(read.Platform, "/"); len(parts) > 1 {
		spec.NodeSelector = maps.Collect(maps.All(spec.NodeSelector))
		spec.NodeSelector[core.LabelArchStable] = archOf(parts[1])
	}
	for _, pair := range host.ExtraHosts {
		name, address, _ := strings.Cut(strings.Replace(pair, "=", ":", 1), ":")
		spec.HostAliases = append(spec.HostAliases, core.HostAlias{
			IP:        strings.Replace(address, "host-gateway", "127.0.0.1", 1),
			Hostnames: []string{name},
		})
	}
}

// translateUser gives a container a security context, with the user and the groups that the options name.
func (d *draft) translateUser(c *core.Container, read dockeropts.Options) error {
	c.SecurityContext = cmp.Or(c.SecurityContext, &core.SecurityContext{})
	user, group, _ := strings.Cut(read.Config.User, ":")
	if user != "" {
		id, err := numericID(user)
		if err != nil {
			return err
		}
		c.SecurityContext.RunAsUser = &id
	}
	if group != "" {
		id, err := numericID(group)
		if err != nil {
			return err
		}
		c.SecurityContext.RunAsGroup = &id
	}
	for _, name := range read.Host.GroupAdd {
		id, err := numericID(name)
		if err != nil {
			return err
		}
		d.pod.Spec.SecurityContext = cmp.Or(d.pod.Spec.SecurityContext, &core.PodSecurityContext{})
		d.pod.Spec.SecurityContext.SupplementalGroups = append(d.pod.Spec.SecurityContext.SupplementalGroups, id)
	}
	return nil
}

// numericID returns the number of a user or a group. Of names, it knows only those that mean the same in every image.
func numericID(name string) (int64, error) {
	const nobody = 65534
	switch name {
	case "root":
		return 0, nil
	case "nobody", "nogroup":
		return nobody, nil
	}
	id, err := strconv.ParseInt(name, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("'%s' is no number", name)
	}
	return id, nil
}

func translateRights(security *core.SecurityContext, read dockeropts.Options) {
	if read.Host.Privileged {
		security.Privileged = new(true)
	}
	if read.Host.ReadonlyRootfs {
		security.ReadOnlyRootFilesystem = new(true)
	}
	if len(read.Host.CapAdd) == 0 && len(read.Host.CapDrop) == 0 {
		return
	}
	security.Capabilities = cmp.Or(security.Capabilities, &core.Capabilities{})
	security.Capabilities.Add = appendCapabilities(security.Capabilities.Add, read.Host.CapAdd)
	security.Capabilities.Drop = appendCapabilities(security.Capabilities.Drop, read.Host.CapDrop)
}

func appendCapabilities(list []core.Capability, names []string) []core.Capability {
	for _, name := range names {
		list = append(list, core.Capability(strings.TrimPrefix(strings.ToUpper(name), "CAP_")))
	}
	return list
}

func (d *draft) translateStorage(c *core.Container, read dockeropts.Options) {
	inMemory := func() *core.EmptyDirVolumeSource { return &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory} }
	// Jobs ask for the host's IPC to get past the 64 MB of /dev/shm.
	if read.Host.ShmSize > 0 || read.Host.IpcMode.IsHost() {
		shm := inMemory()
		if read.Host.ShmSize > 0 {
			shm.SizeLimit = resource.NewQuantity(read.Host.ShmSize, resource.BinarySI)
		}
		d.mount(c, "", "/dev/shm", false, shm)
	}
	for _, target := range slices.Sorted(maps.Keys(read.Host.Tmpfs)) {
		d.mount(c, "", target, false, inMemory())
	}
	for _, bind := range read.Host.Binds {
		// A bind is SOURCE:TARGET[:OPTIONS].
		parts := append(strings.Split(bind, ":"), "")
		d.mount(c, parts[0], parts[1], slices.Contains(strings.Split(parts[2], ","), "ro"), nil)
	}
	for _, m := range read.Host.Mounts {
		var empty *core.EmptyDirVolumeSource
		if m.Type == mount.TypeTmpfs {
			empty = inMemory()
		}
		d.mount(c, m.Source, m.Target, m.ReadOnly, empty)
	}
}

// probe gives a container the health check in its options, and returns how long Docker would let that fail.
// It returns 0 if there is none.
func probe(c *core.Container, read dockeropts.Options) time.Duration {
	health := read.Config.Healthcheck
	if len(health.Test) < 2 {
		return 0
	}
	// These are Docker's defaults: the first for both the interval and the timeout.
	const usual = 30 * time.Second
	const usualRetries = 3
	timeout := cmp.Or(health.Timeout, usual)
	c.ReadinessProbe = &core.Probe{
		ProbeHandler:   core.ProbeHandler{Exec: &core.ExecAction{Command: literal([]string{"/bin/sh", "-c", health.Test[1]})}},
		PeriodSeconds:  1,
		TimeoutSeconds: int32(max(timeout/time.Second, 1)),
	}
	return health.StartPeriod + time.Duration(cmp.Or(health.Retries, usualRetries))*cmp.Or(health.Interval, usual) + timeout
}
