package kube

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/dockeropts"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// jobContainer names the container in which steps run, and servicePrefix begins the name of each service's.
	jobContainer  = "job"
	servicePrefix = "service-"
	// runnerLabel holds a digest of the runner's name, which may be more than a label can.
	runnerLabel = "baton.dev/runner"
	// actionsMount holds the links by which a Docker action finds the job's folders.
	actionsMount = "/github"
)

// runnerMark returns the value of runnerLabel for a runner.
func runnerMark(name string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(name))) }

// mistake returns a fault in how a workflow or a template describes a pod.
func mistake(location, advice, format string, args ...any) *result.Fault {
	return &result.Fault{
		Cause:    result.CauseConfig,
		Message:  fmt.Sprintf(format, args...),
		Advice:   advice,
		Location: location,
	}
}

// draft is a pod about to be created.
type draft struct {
	pod    *core.Pod
	notice func(string)
	// values are for a Secret of the pod's name, so that no variable is in the pod's spec.
	values map[string][]byte
	// logins go into that Secret too. They are keyed by registry.
	logins map[string]registryLogin
	// jobEnv is what the job container's options set.
	jobEnv   []string
	services []service
	// locations holds where the workflow defines each container.
	locations map[string]string
	// mountsWork says that a volume is a part of the job's folder.
	mountsWork bool
}

// registryLogin is an entry of a Docker configuration file. Auth is "user:password" in base64.
type registryLogin struct {
	Auth string `json:"auth"`
}

// service is what a sandbox must remember of one of the job's services.
type service struct {
	name, container string
	aliases         []string
	// ports maps the service's own ports to those that the workflow publishes.
	ports map[string]string
	// patience is how long its health check may take to pass, or 0 without one.
	patience time.Duration
}

// draft builds a job's pod from its template and from the containers that its workflow wants.
func (c *Cluster) draft(name string, request sandbox.Request, wanted sandbox.Containers) (*draft, error) {
	template := c.Templates.of(request.Labels)
	d := &draft{
		pod:       &core.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
		notice:    request.Notice,
		values:    map[string][]byte{},
		logins:    map[string]registryLogin{},
		locations: map[string]string{},
	}
	d.pod.Name = name
	d.pod.Namespace = ""
	d.pod.GenerateName = ""
	d.pod.OwnerReferences = c.owner()
	meta.SetMetaDataLabel(&d.pod.ObjectMeta, runnerLabel, runnerMark(c.Runner))
	meta.SetMetaDataLabel(&d.pod.ObjectMeta, "app.kubernetes.io/managed-by", "baton")
	meta.SetMetaDataAnnotation(&d.pod.ObjectMeta, runnerLabel, c.Runner)
	meta.SetMetaDataAnnotation(&d.pod.ObjectMeta, "kubectl.kubernetes.io/default-container", jobContainer)

	spec := &d.pod.Spec
	// A job gets the namespace's credentials and addresses only if its template says so.
	spec.AutomountServiceAccountToken = cmp.Or(spec.AutomountServiceAccountToken, new(spec.ServiceAccountName != ""))
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(false))
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(1)))
	spec.RestartPolicy = core.RestartPolicyNever

	job := core.Container{Name: jobContainer}
	if i := slices.IndexFunc(spec.Containers, func(c core.Container) bool { return c.Name == jobContainer }); i >= 0 {
		job = spec.Containers[i]
		spec.Containers = slices.Delete(spec.Containers, i, i+1)
	}
	wantedJob := cmp.Or(wanted.Job, &sandbox.Container{Image: cmp.Or(job.Image, c.Image)})
	if err := d.describeJob(&job, *wantedJob, request.Resources); err != nil {
		return nil, err
	}
	for _, one := range wanted.Services {
		if err := d.addService(one, &job); err != nil {
			return nil, err
		}
	}
	// The job's container comes last, so that it does not wait for its agent while the others' images are pulled.
	spec.Containers = append(spec.Containers, job)
	return d, nil
}

func (d *draft) job() *core.Container { return &d.pod.Spec.Containers[len(d.pod.Spec.Containers)-1] }

func (d *draft) describeJob(job *core.Container, wanted sandbox.Container, resources sandbox.Resources) error {
	if wanted.Image == "" {
		const advice = "give the job a 'container', or the runner an --image or a pod template with one"
		return mistake("", advice, "The job has no image to run in")
	}
	folders := []string{
		sandbox.WorkMount, sandbox.ToolsMount, sandbox.ToolCacheMount, sandbox.ExternalsMount,
		actionsMount, sandbox.HomeMount, sandbox.EventMount,
	}
	for _, dir := range folders {
		d.mount(job, "", dir, false, nil)
	}
	read, err := d.describe(job, wanted)
	if err != nil {
		return err
	}
	d.jobEnv = slices.Concat(read.Config.Env, wanted.Env)
	limit(job, resources)
	return nil
}

// addService adds a service's container to the pod. Its accelerators are taken from the job's container.
func (d *draft) addService(wanted sandbox.Container, job *core.Container) error {
	c := core.Container{
		Name:            fmt.Sprintf("%s%d-%s", servicePrefix, len(d.services)+1, dnsLabel(wanted.Name)),
		Args:            literal(wanted.Command),
		SecurityContext: restrictionsOf(job.SecurityContext),
	}
	read, err := d.describe(&c, wanted)
	if err != nil {
		return err
	}
	c.Command = literal(read.Config.Entrypoint)
	c.WorkingDir = read.Config.WorkingDir
	if wanted.Entrypoint != "" {
		c.Command = literal([]string{wanted.Entrypoint})
	}
	c.Env = secretEnv(d.pod.Name, d.values, slices.Concat(read.Config.Env, wanted.Env, wanted.SecretEnv))
	takeDevices(&c, job)

	s := service{
		name:      wanted.Name,
		container: c.Name,
		aliases:   append(read.Aliases, wanted.Name),
		ports:     map[string]string{},
	}
	if read.Config.Hostname != "" {
		s.aliases = append(s.aliases, read.Config.Hostname)
	}
	for port, bindings := range read.Host.PortBindings {
		own := fmt.Sprint(port.Num())
		// A host port that is empty or 0 asks for any, and the service's own will do.
		s.ports[own] = cmp.Or(strings.TrimPrefix(bindings[0].HostPort, "0"), own)
	}
	s.patience = probe(&c, read)

	// Kubernetes takes only DNS labels. The other names are added by nameServices.
	names := slices.DeleteFunc(slices.Clone(s.aliases), func(name string) bool { return dnsLabel(name) != name })
	if len(names) > 0 {
		d.pod.Spec.HostAliases = append(d.pod.Spec.HostAliases, core.HostAlias{IP: "127.0.0.1", Hostnames: names})
	}
	d.services = append(d.services, s)
	d.pod.Spec.Containers = append(d.pod.Spec.Containers, c)
	return nil
}

// restrictionsOf returns the settings of the job's container that a service must have too, or nil.
// What a namespace's policy demands, it demands of every container.
func restrictionsOf(job *core.SecurityContext) *core.SecurityContext {
	if job == nil {
		return nil
	}
	shared := &core.SecurityContext{AllowPrivilegeEscalation: job.AllowPrivilegeEscalation, SeccompProfile: job.SeccompProfile}
	if job.Capabilities != nil && job.AllowPrivilegeEscalation != nil {
		shared.Capabilities = &core.Capabilities{Drop: slices.Clone(job.Capabilities.Drop)}
	}
	return shared
}

// dnsLabel turns a text into at most 40 lower-case letters, digits and inner hyphens.
func dnsLabel(text string) string {
	hyphenated := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(fmt.Sprintf("%.40s", hyphenated), "-")
}

// literal keeps Kubernetes from expanding $(NAME) in a command.
func literal(words []string) []string {
	var escaped []string
	for _, word := range words {
		escaped = append(escaped, strings.ReplaceAll(word, "$", "$$"))
	}
	return escaped
}

// secretEnv adds the values of NAME=value entries to those of a Secret, and returns variables that refer to them there.
// Of two entries with one name, the later wins.
func secretEnv(secret string, values map[string][]byte, entries []string) []core.EnvVar {
	var env []core.EnvVar
	byName := map[string]string{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		byName[name] = value
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		key := fmt.Sprint("value-", len(values))
		values[key] = []byte(byName[name])
		env = append(env, core.EnvVar{
			Name: name,
			ValueFrom: &core.EnvVarSource{SecretKeyRef: &core.SecretKeySelector{
				LocalObjectReference: core.LocalObjectReference{Name: secret},
				Key:                  key,
			}},
		})
	}
	return env
}

// describe does what the job's container and a service have in common.
func (d *draft) describe(c *core.Container, wanted sandbox.Container) (dockeropts.Options, error) {
	var read dockeropts.Options
	c.Image = wanted.Image
	d.locations[c.Name] = wanted.Location
	named, err := reference.ParseNormalizedNamed(wanted.Image)
	if err != nil {
		return read, mistake(wanted.Location, "", "'%s' is not the name of an image: %v", wanted.Image, err)
	}
	if wanted.Password != "" {
		auth := base64.StdEncoding.EncodeToString([]byte(wanted.Username + ":" + wanted.Password))
		d.logins[reference.Domain(named)] = registryLogin{Auth: auth}
	}
	if err := read.Read(wanted); err != nil {
		return read, err
	}
	return read, d.translate(c, read, wanted.Location)
}

// mount gives a container a volume: the host's folder, or else an empty one. Containers that name the same source share it.
func (d *draft) mount(c *core.Container, source, target string, readOnly bool, empty *core.EmptyDirVolumeSource) {
	if slices.ContainsFunc(c.VolumeMounts, func(m core.VolumeMount) bool { return m.MountPath == target }) {
		return // The template's own mount stands.
	}
	volume := core.Volume{Name: volumeName(cmp.Or(source, c.Name+":"+target))}
	inside, isWork := strings.CutPrefix(source, sandbox.WorkMount+"/")
	switch {
	case isWork:
		d.mountsWork = true
		c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{
			Name:      volumeName(jobContainer + ":" + sandbox.WorkMount),
			SubPath:   inside,
			MountPath: target,
			ReadOnly:  readOnly,
		})
		return
	case path.IsAbs(source):
		volume.HostPath = &core.HostPathVolumeSource{Path: source}
	default:
		volume.EmptyDir = cmp.Or(empty, &core.EmptyDirVolumeSource{})
	}
	if !slices.ContainsFunc(d.pod.Spec.Volumes, func(other core.Volume) bool { return other.Name == volume.Name }) {
		d.pod.Spec.Volumes = append(d.pod.Spec.Volumes, volume)
	}
	c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: volume.Name, MountPath: target, ReadOnly: readOnly})
}

// volumeName names a volume after its source or, if it has none, after "container:target".
func volumeName(identity string) string {
	return fmt.Sprintf("baton-%.6x", sha256.Sum256([]byte(identity)))
}

// secret returns the pod's Secret, or nil if it needs none. If the Secret has logins, the pod is told to pull with it.
func (d *draft) secret() *core.Secret {
	secret := &core.Secret{ObjectMeta: meta.ObjectMeta{Name: d.pod.Name, OwnerReferences: d.pod.OwnerReferences}, Data: d.values}
	if len(d.logins) > 0 {
		secret.Type = core.SecretTypeDockerConfigJson
		d.pod.Spec.ImagePullSecrets = append(d.pod.Spec.ImagePullSecrets, core.LocalObjectReference{Name: d.pod.Name})
		config := map[string]map[string]registryLogin{"auths": d.logins}
		secret.Data[core.DockerConfigJsonKey], _ = json.Marshal(config) // Plain data always encodes.
	}
	if len(secret.Data) == 0 {
		return nil
	}
	return secret
}

// makeWorkspace makes the workspace before the kubelet can. The kubelet would make the folder of a volume's subpath
// as root's, and git refuses a folder of another user's.
func (d *draft) makeWorkspace(dir string) {
	const name = "workspace"
	d.addInit(name, d.job().Image, sandbox.WorkMount, "mkdir", "-p", dir)
	d.locations[name] = d.locations[jobContainer]
}

// addInit runs a command before the job's container, with its rights and one of its mounts.
func (d *draft) addInit(name, image, mount string, command ...string) {
	job := d.job()
	d.pod.Spec.InitContainers = append(d.pod.Spec.InitContainers, core.Container{
		Name:            name,
		Image:           image,
		Command:         literal(command),
		SecurityContext: job.SecurityContext,
		VolumeMounts: slices.DeleteFunc(slices.Clone(job.VolumeMounts), func(m core.VolumeMount) bool {
			return m.MountPath != mount
		}),
		// A quota may demand these of every container.
		Resources: core.ResourceRequirements{
			Requests: computeOf(job.Resources.Requests),
			Limits:   computeOf(job.Resources.Limits),
		},
	})
}

// computeOf returns the CPU and the memory among some resources.
func computeOf(all core.ResourceList) core.ResourceList {
	var compute core.ResourceList
	for name, amount := range all {
		if name == core.ResourceCPU || name == core.ResourceMemory {
			set(&compute, name, amount)
		}
	}
	return compute
}
