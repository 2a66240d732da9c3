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
		return nil, mistake("", "build and push the image, and name it with docker://; or send this job to a runner with Docker", "A pod cannot build the action's Dockerfile")
	}
	// An ephemeral container cannot mount a part of a volume, so it gets links.
	links := []string{agent.ModeLink, actionsMount + "/job", sandbox.WorkMount}
	for inside, outside := range command.Action.Mounts {
		if inside != outside {
			links = append(links, inside, outside)
		}
	}
	linking, err := s.chore(ctx, command.Service, sandbox.Discard{}, links...)
	if err != nil {
		return nil, err
	} else if exit := <-linking.Exited(); exit.Code != 0 {
		return nil, cmp.Or(exit.Err, errors.New("cannot link the job's folders for the action"))
	}
	s.mu.Lock()
	s.actions++
	p := &action{
		podSandbox: s,
		container:  fmt.Sprint("action-", s.actions),
		exited:     make(chan sandbox.Exit, 1),
		drained:    make(chan struct{}),
	}
	s.mu.Unlock()
	if err := p.add(ctx, command); err != nil {
		return nil, refused(err)
	}
	err = s.pod.until(ctx, func(seen sighting) (bool, error) {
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

type action struct {
	*podSandbox
	container string
	exited    chan sandbox.Exit
	drained   chan struct{}
}

// add keeps arguments out of the pod's spec too, by having the kubelet take them from variables.
func (p *action) add(ctx context.Context, command sandbox.Command) error {
	pod := p.pod.look()
	job := pod.Spec.Containers[slices.IndexFunc(pod.Spec.Containers, func(c core.Container) bool {
		return c.Name == jobContainer
	})]
	// Among the job's processes it is not the first, which no signal would end.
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
		ObjectMeta: meta.ObjectMeta{Name: p.name + "-" + p.container, OwnerReferences: p.ownedByPod()},
		Data:       map[string][]byte{},
	}
	added.Env = secretEnv(secret.Name, secret.Data, command.Env)
	if err := p.createSecret(ctx, secret); err != nil {
		return err
	}
	patch, _ := json.Marshal(map[string]map[string][]core.EphemeralContainer{"spec": {"ephemeralContainers": {added}}}) // plain data
	return patiently(ctx, func() error {
		return do(ctx, p.cluster.client.Patch(types.StrategicMergePatchType).Namespace(p.cluster.Namespace).Resource("pods").Name(p.name).SubResource("ephemeralcontainers").Body(patch), nil)
	})
}

func (p *action) follow(command sandbox.Command) {
	defer close(p.drained)
	defer command.Stderr.Close()
	defer command.Stdout.Close()
	reading, stop := context.WithCancel(p.lifetime)
	defer stop()
	exit := sandbox.Exit{Code: -1}
	p.working.Go(func() { // a stream from a node that is lost would never end
		defer stop()
		_ = p.pod.until(reading, func(seen sighting) (bool, error) { return seen.ending() != nil, nil })
	})
	for sent, failures := int64(0), 0; reading.Err() == nil && failures < 20; {
		n, err := p.read(reading, sent, command.Stdout)
		sent += n
		if err != nil && !p.pod.look().away {
			failures++
		}
		// A stream also ends cleanly when the API server stops.
		waiting, done := context.WithTimeout(reading, 3*time.Second)
		over := err == nil && p.pod.until(waiting, p.hasEnded) == nil
		done()
		if over {
			break
		}
		notify.Sleep(reading, time.Second/2)
	}
	exit.Err = p.pod.until(p.lifetime, func(seen sighting) (bool, error) {
		if ended := seen.container(p.container).State.Terminated; ended != nil && seen.ending() == nil {
			exit.Code = int(ended.ExitCode)
			exit.MemoryKills = map[bool]int64{true: 1}[ended.Reason == "OOMKilled"]
			return true, nil
		}
		return false, p.gone(p.lifetime)
	})
	p.exited <- exit
}

func (p *action) hasEnded(seen sighting) (bool, error) {
	return seen.container(p.container).State.Terminated != nil, nil
}

// read passes on the container's output, less what has been sent.
func (p *action) read(ctx context.Context, sent int64, to io.Writer) (int64, error) {
	stream, err := p.cluster.logs(p.name, &core.PodLogOptions{Container: p.container, Follow: true}).Stream(ctx)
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
	ctx, done := context.WithTimeout(p.lifetime, 5*time.Second)
	defer done()
	_ = p.cluster.exec(ctx, p.name, p.container, slices.Concat(p.agent, []string{agent.ModeSignal, agent.SignalName(signal), "container"}), nil, io.Discard) // it may have ended
}
