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
	jobContainer = "job"
	// runnerLabel holds a digest of the runner's name, which may be more than a label can.
	runnerLabel = "baton.dev/runner"
	// actionsMount holds the links by which a Docker action finds the job's folders.
	actionsMount = "/github"
)

func runnerMark(name string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(name))) }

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
	*core.Pod
	notice func(string)
	// values are for a Secret of the pod's name, so that no variable is in the pod's spec. Logins go there too.
	values map[string][]byte
	logins map[string]map[string]string
	// jobEnv is what the job container's options set.
	jobEnv   []string
	services []service
	// locations holds where the workflow defines each container.
	locations map[string]string
	// mountsWork says that a volume is a part of the job's folder.
	mountsWork bool
}

// service is what must be remembered of one.
type service struct {
	name, container string
	aliases         []string
	// ports maps its own to those that the workflow publishes.
	ports map[string]string
	// patience is how long its health check may take to pass, or 0 without one.
	patience time.Duration
}

func (c *Cluster) draft(name string, request sandbox.Request, wanted sandbox.Containers) (*draft, error) {
	template := c.Templates.of(request.Labels)
	d := &draft{
		Pod:       &core.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
		notice:    request.Notice,
		values:    map[string][]byte{},
		logins:    map[string]map[string]string{},
		locations: map[string]string{},
	}
	d.Name = name
	d.Namespace = ""
	d.GenerateName = ""
	d.OwnerReferences = c.owner()
	meta.SetMetaDataLabel(&d.ObjectMeta, runnerLabel, runnerMark(c.Runner))
	meta.SetMetaDataLabel(&d.ObjectMeta, "app.kubernetes.io/managed-by", "baton")
	meta.SetMetaDataAnnotation(&d.ObjectMeta, runnerLabel, c.Runner)
	meta.SetMetaDataAnnotation(&d.ObjectMeta, "kubectl.kubernetes.io/default-container", jobContainer)
	spec := &d.Spec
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
	if err := d.describeJob(&job, *cmp.Or(wanted.Job, &sandbox.Container{Image: cmp.Or(job.Image, c.Image)}), request.Resources); err != nil {
		return nil, err
	}
	for _, one := range wanted.Services {
		if err := d.addService(one, &job); err != nil {
			return nil, err
		}
	}
	// It comes last, so that it does not wait for its agent while the others' images are pulled.
	spec.Containers = append(spec.Containers, job)
	return d, nil
}

func (d *draft) job() *core.Container { return &d.Spec.Containers[len(d.Spec.Containers)-1] }

func (d *draft) describeJob(job *core.Container, wanted sandbox.Container, resources sandbox.Resources) error {
	if wanted.Image == "" {
		return mistake("", "give the job a 'container', or the runner an --image or a pod template with one", "The job has no image to run in")
	}
	for _, dir := range []string{sandbox.WorkMount, sandbox.ToolsMount, sandbox.ToolCacheMount, sandbox.ExternalsMount, actionsMount, sandbox.HomeMount, sandbox.EventMount} {
		d.mount(job, "", dir, false, nil)
	}
	read, err := d.describe(job, wanted)
	d.jobEnv = slices.Concat(read.Config.Env, wanted.Env)
	limit(job, resources)
	return err
}

func (d *draft) addService(wanted sandbox.Container, job *core.Container) error {
	c := core.Container{
		Name: fmt.Sprintf("service-%d-%s", len(d.services)+1, dnsLabel(wanted.Name)),
		Args: literal(wanted.Command),
	}
	if job.SecurityContext != nil { // what a namespace's policy demands, it demands of every container
		c.SecurityContext = &core.SecurityContext{
			AllowPrivilegeEscalation: job.SecurityContext.AllowPrivilegeEscalation,
			SeccompProfile:           job.SecurityContext.SeccompProfile,
		}
		if restricted := job.SecurityContext.Capabilities; restricted != nil && c.SecurityContext.AllowPrivilegeEscalation != nil {
			c.SecurityContext.Capabilities = &core.Capabilities{Drop: slices.Clone(restricted.Drop)}
		}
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
	c.Env = secretEnv(d.Name, d.values, slices.Concat(read.Config.Env, wanted.Env, wanted.SecretEnv))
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
		s.ports[fmt.Sprint(port.Num())] = cmp.Or(strings.TrimPrefix(bindings[0].HostPort, "0"), fmt.Sprint(port.Num()))
	}
	s.patience = probe(&c, read)
	if names := slices.DeleteFunc(slices.Clone(s.aliases), func(name string) bool {
		return dnsLabel(name) != name
	}); len(names) > 0 {
		d.Spec.HostAliases = append(d.Spec.HostAliases, core.HostAlias{IP: "127.0.0.1", Hostnames: names})
	}
	d.services = append(d.services, s)
	d.Spec.Containers = append(d.Spec.Containers, c)
	return nil
}

func dnsLabel(text string) string {
	return strings.Trim(fmt.Sprintf("%.40s", regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(text), "-")), "-")
}

// literal keeps Kubernetes from expanding $(NAME) in a command.
func literal(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, strings.ReplaceAll(word, "$", "$$"))
	}
	return escaped
}

// secretEnv puts the values of NAME=value entries, of which a later one wins, in those of a Secret.
func secretEnv(secret string, values map[string][]byte, entries []string) (env []core.EnvVar) {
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
func (d *draft) describe(c *core.Container, wanted sandbox.Container) (read dockeropts.Options, err error) {
	c.Image = wanted.Image
	d.locations[c.Name] = wanted.Location
	named, err := reference.ParseNormalizedNamed(wanted.Image)
	if err != nil {
		return read, mistake(wanted.Location, "", "'%s' is not the name of an image: %v", wanted.Image, err)
	}
	if wanted.Password != "" {
		d.logins[reference.Domain(named)] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte(wanted.Username + ":" + wanted.Password))}
	}
	if err := read.Read(wanted); err != nil {
		return read, err
	}
	return read, d.translate(c, read, wanted.Location)
}

// mount gives a container a volume: the host's folder, or else an empty one. Containers that name the same source share it.
func (d *draft) mount(c *core.Container, source, target string, readOnly bool, empty *core.EmptyDirVolumeSource) {
	if slices.ContainsFunc(c.VolumeMounts, func(m core.VolumeMount) bool { return m.MountPath == target }) {
		return // the template's own stands
	}
	volume := core.Volume{Name: fmt.Sprintf("baton-%.6x", sha256.Sum256([]byte(cmp.Or(source, c.Name+":"+target))))}
	switch inside, isWork := strings.CutPrefix(source, sandbox.WorkMount+"/"); {
	case isWork:
		d.mountsWork = true
		c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{
			Name:      fmt.Sprintf("baton-%.6x", sha256.Sum256([]byte(jobContainer+":"+sandbox.WorkMount))),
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
	if !slices.ContainsFunc(d.Spec.Volumes, func(other core.Volume) bool { return other.Name == volume.Name }) {
		d.Spec.Volumes = append(d.Spec.Volumes, volume)
	}
	c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: volume.Name, MountPath: target, ReadOnly: readOnly})
}

// secret returns the pod's, or nil if it needs none.
func (d *draft) secret() *core.Secret {
	secret := &core.Secret{ObjectMeta: meta.ObjectMeta{Name: d.Name, OwnerReferences: d.OwnerReferences}, Data: d.values}
	if len(d.logins) > 0 {
		secret.Type = core.SecretTypeDockerConfigJson
		d.Spec.ImagePullSecrets = append(d.Spec.ImagePullSecrets, core.LocalObjectReference{Name: d.Name})
		secret.Data[core.DockerConfigJsonKey], _ = json.Marshal(map[string]map[string]map[string]string{"auths": d.logins}) // plain data
	}
	if len(secret.Data) == 0 {
		return nil
	}
	return secret
}
