package kube

import (
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"baton/internal/sandbox/inject"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/exec"
)

// readyFile holds the words that start the agent, once all of that has arrived.
const readyFile = sandbox.ToolsMount + "/ready"

// awaitAgent gives up after ten minutes, as when the runner has died.
const awaitAgent = `n=0; until [ -s ` + readyFile + ` ]; do [ $n -lt 30000 ] || exit 1; sleep 0.02 2>/dev/null || { sleep 1; n=$((n+49)); }; n=$((n+1)); done
read agent < ` + readyFile + `; exec $agent ` + agent.ModeServe + ` "$0"`

// receiveFile takes the machine, the file, its size, and what is then to be in readyFile.
const receiveFile = `[ "$(uname -m)" = "$0" ] || { uname -m; exit 3; }
mkdir -p "${1%/*}" && cat > "$1" && [ $(wc -c < "$1") -eq "$2" ] && chmod 755 "$1" && printf %s "$3" > ` + readyFile

// machines has what uname says for each architecture.
func machines() map[string]string {
	return map[string]string{"amd64": "x86_64", "arm64": "aarch64"}
}

// archOf takes either name of an architecture to Go's, which is also that of Kubernetes.
func archOf(machine string) string {
	for arch, name := range machines() {
		if name == machine {
			return arch
		}
	}
	return machine
}

// giveAgent has the job's container become the agent.
func (s *podSandbox) giveAgent(d *draft) {
	job := d.job()
	job.Command = literal([]string{"sh", "-c", awaitAgent, s.digest})
	job.Args = nil
	job.WorkingDir = "/"
	if image := s.cluster.AgentImage; image != "" {
		s.agent = []string{sandbox.ToolsMount + "/baton", "agent"}
		s.hasAgent = true
		job.Command = slices.Concat(s.agent, []string{agent.ModeServe, s.digest})
		d.addInit("agent", image, sandbox.ToolsMount, "baton", "agent", agent.ModeInstall, s.agent[0])
	}
}

// makeWorkspace comes before the kubelet, which would make the folder of a volume's subpath as root's. Git refuses another's.
func (d *draft) makeWorkspace(dir string) {
	const name = "workspace"
	d.addInit(name, d.job().Image, sandbox.WorkMount, "mkdir", "-p", dir)
	d.locations[name] = d.locations[jobContainer]
}

// addInit runs a command before the job's container, with its rights and one of its mounts.
func (d *draft) addInit(name, image, mount string, command ...string) {
	job := d.job()
	d.Spec.InitContainers = append(d.Spec.InitContainers, core.Container{
		Name:            name,
		Image:           image,
		Command:         literal(command),
		SecurityContext: job.SecurityContext,
		VolumeMounts: slices.DeleteFunc(slices.Clone(job.VolumeMounts), func(m core.VolumeMount) bool {
			return m.MountPath != mount
		}),
		Resources: core.ResourceRequirements{
			Requests: computeOf(job.Resources.Requests),
			Limits:   computeOf(job.Resources.Limits),
		}, // a quota may demand them
	})
}

func computeOf(all core.ResourceList) (compute core.ResourceList) {
	for name, amount := range all {
		if name == core.ResourceCPU || name == core.ResourceMemory {
			set(&compute, name, amount)
		}
	}
	return compute
}

// createPod makes the Secret first, since a kubelet that misses it waits long to look again.
func (s *podSandbox) createPod(ctx context.Context, d *draft) error {
	secret := d.secret()
	created := &core.Pod{}
	if secret != nil {
		if err := s.createSecret(ctx, secret); err != nil {
			return refused(err)
		}
	}
	err := s.cluster.create(ctx, "pods", d.Pod, created, s.name)
	for apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") {
		_, quota, _ := strings.Cut(err.Error(), "exceeded quota: ")
		s.wait("the namespace has no room in the quota " + quota)
		if !notify.Sleep(ctx, 2*time.Second) {
			return context.Cause(ctx)
		}
		err = s.cluster.create(ctx, "pods", d.Pod, created, s.name)
	}
	if err != nil {
		return refused(err)
	}
	s.pod.note(func(seen *sighting) { seen.Pod = created })
	s.working.Go(func() { s.pod.follow(s.lifetime, s.cluster, s.name) })
	if secret == nil {
		return nil
	}
	patch, _ := json.Marshal(map[string]meta.ObjectMeta{"metadata": {OwnerReferences: s.ownedByPod()}}) // plain data
	return refused(patiently(ctx, func() error {
		return do(ctx, s.cluster.client.Patch(types.MergePatchType).Namespace(s.cluster.Namespace).Resource("secrets").Name(s.name).Body(patch), nil)
	}))
}

func (s *podSandbox) createSecret(ctx context.Context, secret *core.Secret) error {
	s.mu.Lock()
	s.secrets = append(s.secrets, secret.Name)
	s.mu.Unlock()
	return s.cluster.create(ctx, "secrets", secret, nil, secret.Name)
}

func (s *podSandbox) ownedByPod() []meta.OwnerReference {
	return []meta.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: s.name, UID: s.pod.look().UID}}
}

// lacksRight tells a refusal of the runner from that of a pod by a policy.
func lacksRight(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") || apierrors.IsUnauthorized(err)
}

// refused gives the API server's answer its cause.
func refused(err error) error {
	switch {
	case err == nil:
		return nil
	case lacksRight(err):
		return &result.Fault{
			Cause:   result.CauseExecutor,
			Message: "The cluster refuses the runner: " + err.Error(),
			Advice:  "give it the role that docs/kubernetes.md lists",
		}
	case isAway(err):
		return &result.Fault{Cause: result.CauseExecutor, Message: "Cannot reach the cluster: " + err.Error()}
	}
	return mistake("", "", "The cluster refuses the job's pod: %v", err)
}

// wait says each new reason once.
func (s *podSandbox) wait(reason string) {
	if reason != s.reason {
		s.reason = reason
		s.request.Waiting(reason)
	}
}

// awaitContainers returns once they have all started.
func (s *podSandbox) awaitContainers(ctx context.Context, d *draft) error {
	told := map[string]bool{}
	nextLook := time.Now().Add(5 * time.Second)
	knocked := s.hasAgent
	return s.pod.until(ctx, func(seen sighting) (bool, error) {
		s.wait(seen.queued())
		started := len(seen.Status.ContainerStatuses) > 0
		for _, c := range seen.containers() {
			if fault := startFault(c, d.locations[c.Name]); fault != nil {
				return false, fault
			} else if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 && seen.Status.Reason == "" && seen.DeletionTimestamp == nil && !strings.HasPrefix(c.Name, "service-") {
				fault := mistake(d.locations[c.Name], "", "The pod's container '%s' exited with code %d before the job began", c.Name, ended.ExitCode)
				fault.Evidence = s.cluster.lastLines(s.name, c.Name)
				return false, fault
			}
			started = started && c.State.Waiting == nil
		}
		if fault := seen.ending(); fault != nil {
			return false, fault
		}
		if !started && seen.Spec.NodeName != "" && !knocked {
			knocked = true
			s.hasAgent = s.sendAgentEarly(ctx)
			return s.hasAgent && len(d.Spec.Containers) == 1, nil
		}
		if !started && seen.Spec.NodeName != "" && time.Now().After(nextLook) {
			nextLook = time.Now().Add(10 * time.Second)
			s.tellEvents(ctx, told)
		}
		return started, nil
	})
}

// tellEvents logs what a pod's status does not say of a slow start: a pull, a volume that will not mount.
func (s *podSandbox) tellEvents(ctx context.Context, told map[string]bool) {
	var events core.EventList
	only := &meta.ListOptions{FieldSelector: "involvedObject.name=" + s.name}
	_ = do(ctx, s.cluster.request(http.MethodGet, "events", "").VersionedParams(only, s.cluster.codec), &events) // they only adorn the wait
	for _, e := range events.Items {
		if (e.Reason == "Pulling" || e.Type == core.EventTypeWarning && e.Reason != "FailedScheduling") && !told[e.Message] {
			told[e.Message] = true
			s.lastEvent = e.Message
			s.request.Log(e.Message)
		}
	}
}

// sendAgentEarly knocks for as long as a start without a pull takes: the kubelet reports a container up to a second after it can be entered.
// What goes wrong here, sendAgent meets again and names.
func (s *podSandbox) sendAgentEarly(ctx context.Context) bool {
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline) && notify.Sleep(ctx, time.Second/10); {
		err := s.sendBundle(ctx, runtime.GOARCH, io.Discard)
		if _, entered := errors.AsType[exec.CodeExitError](err); err == nil || entered {
			return err == nil
		}
	}
	return false
}

// sendAgent guesses the node's architecture, since asking would cost each job a round trip.
func (s *podSandbox) sendAgent(ctx context.Context) error {
	arch := runtime.GOARCH
	failures := 0
	for {
		var machine lockedBuffer
		err := s.sendBundle(ctx, arch, &machine)
		_, named := errors.AsType[*result.Fault](err)
		exit, exited := errors.AsType[exec.CodeExitError](err)
		failures++
		switch {
		case err == nil || named || ctx.Err() != nil:
			return err
		case s.pod.look().ending() != nil:
			return s.pod.look().ending()
		case machine.String() != "" && failures < 3:
			arch = archOf(machine.String())
		case exited && exit.Code > 125 && exit.Code < 128:
			return mistake("", "give the runner an --agent-image", "The job's image lacks what it takes to receive Baton's agent: %v", err)
		case failures > 10 && !s.pod.look().away:
			return &result.Fault{
				Cause:   result.CauseExecutor,
				Message: "Cannot send the agent to the job's pod: " + err.Error(),
			}
		default:
			notify.Sleep(ctx, time.Second/2)
		}
	}
}

func (s *podSandbox) sendBundle(ctx context.Context, arch string, machine io.Writer) error {
	program, _, err := inject.FindAgent(s.cluster.Agent, arch)
	if err != nil {
		return err
	}
	bundle, bundleErr := s.cluster.bundle(ctx, program, "baton")
	dir := filepath.Join(s.cluster.ToolsDir, bundle.Folder)
	entries, err := os.ReadDir(dir)
	s.agent = bundle.Agent(sandbox.ToolsMount)
	err = cmp.Or(bundleErr, err)
	for i := 0; i < len(entries) && err == nil; i++ {
		ready := map[bool]string{true: strings.Join(s.agent, " ") + "\n"}[i == len(entries)-1]
		err = s.sendFile(ctx, filepath.Join(dir, entries[i].Name()), machine, cmp.Or(machines()[arch], arch), path.Join(sandbox.ToolsMount, bundle.Folder, entries[i].Name()), ready)
	}
	return err
}

func (s *podSandbox) sendFile(ctx context.Context, from string, stdout io.Writer, machine, to, ready string) error {
	size, sizeErr := inject.LoadedSize(from)
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return cmp.Or(sizeErr, s.cluster.exec(ctx, s.name, jobContainer, []string{"sh", "-c", receiveFile, machine, to, fmt.Sprint(size), ready}, io.LimitReader(file, size), stdout))
}
