package kube

import (
	"baton/internal/base/notify"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// startAction runs a Docker action as an ephemeral container of the job's pod, with the job's volumes and network.
// Only the kubelet knows the image's entrypoint, so no agent is in between.
func (s *podSandbox) startAction(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	if command.Action.Image == "" {
		const advice = "build and push the image, and name it with docker://; or send this job to a runner with Docker"
		return nil, mistake("", advice, "A pod cannot build the action's Dockerfile")
	}
	if err := s.linkFolders(ctx, command); err != nil {
		return nil, err
	}

	s.mu.Lock()
	s.actions++
	p := &action{
		owner:     s,
		container: fmt.Sprint("action-", s.actions),
		exited:    make(chan sandbox.Exit, 1),
		drained:   make(chan struct{}),
	}
	s.mu.Unlock()
	if err := p.add(ctx, command); err != nil {
		return nil, refused(err)
	}

	err := s.pod.until(ctx, func(seen sighting) (bool, error) {
		status := seen.container(p.container)
		if fault := cmp.Or(seen.ending(), startFault(status, "")); fault != nil {
			return false, fault
		}
		return status.State.Running != nil || status.State.Terminated != nil, nil
	})
	if err != nil {
		return nil, err
	}
	s.nameServices()
	s.working.Go(func() { p.follow(command) })
	return p, nil
}

// linkFolders makes links where an action expects the job's folders, since an ephemeral container cannot mount
// a part of a volume.
func (s *podSandbox) linkFolders(ctx context.Context, command sandbox.Command) error {
	links := []string{agent.ModeLink, actionsMount + "/job", sandbox.WorkMount}
	for inside, outside := range command.Action.Mounts {
		if inside != outside {
			links = append(links, inside, outside)
		}
	}
	linking, err := s.chore(ctx, command.Service, sandbox.Discard{}, links...)
	if err != nil {
		return err
	}
	exit := <-linking.Exited()
	switch {
	case exit.Code == 0:
		return nil
	case exit.Err != nil:
		return exit.Err
	}
	return errors.New("cannot link the job's folders for the action")
}

// action is the process of a Docker action, which is an ephemeral container.
type action struct {
	owner     *podSandbox
	container string
	exited    chan sandbox.Exit
	drained   chan struct{}
}

// add adds the action's container to the pod. It keeps the arguments out of the pod's spec, as it does the variables,
// by having the kubelet take them from variables.
func (p *action) add(ctx context.Context, command sandbox.Command) error {
	containers := p.owner.pod.look().pod.Spec.Containers
	job := containers[slices.IndexFunc(containers, func(c core.Container) bool { return c.Name == jobContainer })]
	// The action joins the job's processes. On its own it would be the first process, which no signal would end.
	added := core.EphemeralContainer{
		TargetContainerName: jobContainer,
		EphemeralContainerCommon: core.EphemeralContainerCommon{
			Name:            p.container,
			Image:           command.Action.Image,
			WorkingDir:      command.Dir,
			SecurityContext: job.SecurityContext,
			VolumeMounts: slices.DeleteFunc(slices.Clone(job.VolumeMounts), func(m core.VolumeMount) bool {
				return m.SubPath+m.SubPathExpr != ""
			}),
		},
	}
	if command.Program != "" {
		added.Command = literal([]string{command.Program})
	}
	for i, arg := range command.Args {
		name := fmt.Sprint("BATON_ARGUMENT_", i)
		command.Env = append(command.Env, name+"="+arg)
		added.Args = append(added.Args, "$("+name+")")
	}

	secret := &core.Secret{
		ObjectMeta: meta.ObjectMeta{Name: p.owner.name + "-" + p.container, OwnerReferences: p.owner.ownedByPod()},
		Data:       map[string][]byte{},
	}
	added.Env = secretEnv(secret.Name, secret.Data, command.Env)
	if err := p.owner.createSecret(ctx, secret); err != nil {
		return err
	}

	change := map[string]map[string][]core.EphemeralContainer{"spec": {"ephemeralContainers": {added}}}
	patch, _ := json.Marshal(change) // Plain data always encodes.
	return patiently(ctx, func() error {
		request := p.owner.cluster.patch(types.StrategicMergePatchType, "pods", p.owner.name).SubResource("ephemeralcontainers")
		return do(ctx, request.Body(patch), nil)
	})
}

// follow passes on the action's output, and then its exit.
func (p *action) follow(command sandbox.Command) {
	defer close(p.drained)
	defer command.Stderr.Close()
	defer command.Stdout.Close()
	p.passOutput(command.Stdout)

	exit := sandbox.Exit{Code: -1}
	err := p.owner.pod.until(p.owner.lifetime, func(seen sighting) (bool, error) {
		ended := seen.container(p.container).State.Terminated
		if ended == nil || seen.ending() != nil {
			return false, p.owner.gone(p.owner.lifetime)
		}
		exit.Code = int(ended.ExitCode)
		if ended.Reason == "OOMKilled" {
			exit.MemoryKills = 1
		}
		return true, nil
	})
	exit.Err = err
	p.exited <- exit
}

// passOutput copies the container's log until the container has ended. It resumes a stream that breaks.
func (p *action) passOutput(to io.Writer) {
	const maxFailures = 20
	// statusDelay is how long after the end of its log a container may still be reported as running.
	const statusDelay = 3 * time.Second

	// A stream from a node that is lost would never end, so the pod's end stops it.
	reading, stop := context.WithCancel(p.owner.lifetime)
	defer stop()
	p.owner.working.Go(func() {
		defer stop()
		_ = p.owner.pod.until(reading, func(seen sighting) (bool, error) { return seen.ending() != nil, nil })
	})

	var sent int64
	failures := 0
	for reading.Err() == nil && failures < maxFailures {
		n, err := p.read(reading, sent, to)
		sent += n
		if err != nil && !p.owner.pod.look().away {
			failures++
		}
		// A stream also ends cleanly when the API server stops, so only the container's end counts.
		waiting, done := context.WithTimeout(reading, statusDelay)
		over := err == nil && p.owner.pod.until(waiting, p.hasEnded) == nil
		done()
		if over {
			return
		}
		notify.Sleep(reading, retryPause)
	}
}

func (p *action) hasEnded(seen sighting) (bool, error) {
	return seen.container(p.container).State.Terminated != nil, nil
}

// read passes on the container's output, less what has been sent.
func (p *action) read(ctx context.Context, sent int64, to io.Writer) (int64, error) {
	stream, err := p.owner.cluster.logs(p.owner.name, &core.PodLogOptions{Container: p.container, Follow: true}).Stream(ctx)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	if _, err := io.CopyN(io.Discard, stream, sent); err != nil {
		return 0, err
	}
	return io.Copy(to, stream)
}

func (p *action) Exited() <-chan sandbox.Exit { return p.exited }
func (p *action) Drained() <-chan struct{}    { return p.drained }

func (p *action) Signal(signal sandbox.Signal) {
	ctx, done := context.WithTimeout(p.owner.lifetime, briefRequest)
	defer done()
	argv := slices.Concat(p.owner.agent, []string{agent.ModeSignal, agent.SignalName(signal), "container"})
	_ = p.owner.cluster.exec(ctx, p.owner.name, p.container, argv, nil, io.Discard) // The container may have ended.
}
