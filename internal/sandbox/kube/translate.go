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
const translated = "env entrypoint workdir user group-add cap-add cap-drop privileged read-only runtime platform hostname ipc memory memory-reservation shm-size cpus gpus tpu " +
	"network-alias add-host publish volume tmpfs mount health-cmd no-healthcheck health-interval health-timeout health-start-period health-retries init label rm tty interactive detach"

// translate gives a container, and its pod, what the options ask for.
func (d *draft) translate(c *core.Container, read dockeropts.Options, location string) error {
	for _, name := range read.Given {
		if !slices.Contains(strings.Fields(translated), name) {
			d.notice(fmt.Sprintf("A pod has nothing like the container option --%s, so it was left out.", name))
		}
	}
	if err := d.translateUser(c, read); err != nil {
		return mistake(location, "a pod knows users and groups only by their numbers", "The container's options cannot be honoured: %v", err)
	}
	host := read.Host
	spec := &d.Spec
	limit(c, sandbox.Resources{Memory: host.Memory, CPUs: float64(host.NanoCPUs) / 1e9})
	if host.MemoryReservation > 0 {
		set(&c.Resources.Requests, core.ResourceMemory, *resource.NewQuantity(host.MemoryReservation, resource.BinarySI))
	}
	if _, given := c.Resources.Limits[gpus]; read.GPUs > 0 || read.GPUs == dockeropts.AllGPUs && !given {
		limit(c, sandbox.Resources{GPUCount: new(max(read.GPUs, 1))})
	}
	if read.TPUs > 0 {
		limit(c, sandbox.Resources{TPUCount: &read.TPUs})
	}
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
	d.translateStorage(c, read)
	return nil
}

func (d *draft) translateUser(c *core.Container, read dockeropts.Options) (err error) {
	security := cmp.Or(c.SecurityContext, &core.SecurityContext{})
	number := func(name string) *int64 {
		id, parseErr := strconv.ParseInt(cmp.Or(map[string]string{
			"root":    "0",
			"nobody":  "65534",
			"nogroup": "65534",
		}[name], name), 10, 32)
		if parseErr != nil {
			err = fmt.Errorf("'%s' is no number", name)
		}
		return &id
	}
	user, group, _ := strings.Cut(read.Config.User, ":")
	if user != "" {
		security.RunAsUser = number(user)
	}
	if group != "" {
		security.RunAsGroup = number(group)
	}
	for _, name := range read.Host.GroupAdd {
		d.Spec.SecurityContext = cmp.Or(d.Spec.SecurityContext, &core.PodSecurityContext{})
		d.Spec.SecurityContext.SupplementalGroups = append(d.Spec.SecurityContext.SupplementalGroups, *number(name))
	}
	if read.Host.Privileged {
		security.Privileged = new(true)
	}
	if read.Host.ReadonlyRootfs {
		security.ReadOnlyRootFilesystem = new(true)
	}
	capabilities := cmp.Or(security.Capabilities, &core.Capabilities{})
	for list, names := range map[*[]core.Capability][]string{
		&capabilities.Add:  read.Host.CapAdd,
		&capabilities.Drop: read.Host.CapDrop,
	} {
		for _, name := range names {
			security.Capabilities = capabilities
			*list = append(*list, core.Capability(strings.TrimPrefix(strings.ToUpper(name), "CAP_")))
		}
	}
	c.SecurityContext = security
	return err
}

func (d *draft) translateStorage(c *core.Container, read dockeropts.Options) {
	inMemory := func() *core.EmptyDirVolumeSource { return &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory} }
	// Jobs ask for the host's IPC to get past the 64 MB of /dev/shm.
	if shm := inMemory(); read.Host.ShmSize > 0 || read.Host.IpcMode.IsHost() {
		if read.Host.ShmSize > 0 {
			shm.SizeLimit = resource.NewQuantity(read.Host.ShmSize, resource.BinarySI)
		}
		d.mount(c, "", "/dev/shm", false, shm)
	}
	for _, target := range slices.Sorted(maps.Keys(read.Host.Tmpfs)) {
		d.mount(c, "", target, false, inMemory())
	}
	for _, bind := range read.Host.Binds {
		parts := append(strings.Split(bind, ":"), "")
		d.mount(c, parts[0], parts[1], slices.Contains(strings.Split(parts[2], ","), "ro"), nil)
	}
	for _, m := range read.Host.Mounts {
		d.mount(c, m.Source, m.Target, m.ReadOnly, map[mount.Type]*core.EmptyDirVolumeSource{mount.TypeTmpfs: inMemory()}[m.Type])
	}
}

func set(list *core.ResourceList, name core.ResourceName, amount resource.Quantity) {
	if *list == nil {
		*list = core.ResourceList{}
	}
	(*list)[name] = amount
}

// limit sets the numbers of devices. For memory and CPUs, the lower of two limits holds.
func limit(c *core.Container, wanted sandbox.Resources) {
	for name, amount := range map[core.ResourceName]*resource.Quantity{
		core.ResourceMemory: resource.NewQuantity(wanted.Memory, resource.BinarySI),
		core.ResourceCPU:    resource.NewMilliQuantity(int64(wanted.CPUs*1000), resource.DecimalSI),
	} {
		if known, limited := c.Resources.Limits[name]; amount.Sign() > 0 && (!limited || amount.Cmp(known) < 0) {
			set(&c.Resources.Limits, name, *amount)
			if amount.Cmp(c.Resources.Requests[name]) < 0 {
				delete(c.Resources.Requests, name)
			}
		}
	}
	for name, count := range map[core.ResourceName]*int{gpus: wanted.GPUCount, tpus: wanted.TPUCount} {
		if count == nil {
			continue
		}
		delete(c.Resources.Requests, name) // which must equal the limit, and so may be left out
		delete(c.Resources.Limits, name)
		if *count > 0 {
			set(&c.Resources.Limits, name, *resource.NewQuantity(int64(*count), resource.DecimalSI))
		}
	}
}

// takeDevices has a service's accelerators come out of the job's, since a node has one set for the two.
func takeDevices(service, job *core.Container) {
	left := func(name core.ResourceName) *int {
		taken := service.Resources.Limits[name]
		held := job.Resources.Limits[name]
		return new(int(held.Value() - taken.Value()))
	}
	limit(job, sandbox.Resources{GPUCount: left(gpus), TPUCount: left(tpus)})
}

// probe makes a health check of the options, and returns how long Docker would let it fail.
func probe(c *core.Container, read dockeropts.Options) time.Duration {
	health := read.Config.Healthcheck
	if len(health.Test) < 2 {
		return 0
	}
	const usual = 30 * time.Second
	timeout := cmp.Or(health.Timeout, usual)
	c.ReadinessProbe = &core.Probe{
		ProbeHandler:   core.ProbeHandler{Exec: &core.ExecAction{Command: literal([]string{"/bin/sh", "-c", health.Test[1]})}},
		PeriodSeconds:  1,
		TimeoutSeconds: int32(max(timeout/time.Second, 1)),
	}
	return health.StartPeriod + time.Duration(cmp.Or(health.Retries, 3))*cmp.Or(health.Interval, usual) + timeout
}
