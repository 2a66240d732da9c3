package kube

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"
)

// connectServices waits until each service is healthy, and makes it reachable by its published ports and its names.
func (s *podSandbox) connectServices(ctx context.Context, d *draft) error {
	began := time.Now()
	s.layout.Services = map[string]sandbox.Running{}
	for _, one := range s.services {
		if err := s.awaitHealth(ctx, one, began, d.locations[one.container]); err != nil {
			return err
		}
		for own, published := range one.ports {
			if own == published {
				continue
			}
			if err := s.publish(ctx, published, own); err != nil {
				return err
			}
		}
		s.layout.Services[one.name] = sandbox.Running{ID: one.container, Ports: one.ports}
	}
	s.nameServices()
	return nil
}

// awaitHealth waits until a service passes its health check, if it has one. Its time to do so runs from began.
func (s *podSandbox) awaitHealth(ctx context.Context, one service, began time.Time, location string) error {
	return s.pod.until(ctx, func(seen sighting) (bool, error) {
		status := seen.container(one.container)
		fault := &result.Fault{Cause: result.CauseConfig, Location: location}
		ended := status.State.Terminated
		switch {
		case seen.ending() != nil:
			return false, seen.ending()
		case one.patience == 0 || status.Ready:
			return true, nil
		case ended != nil && ended.Reason == "OOMKilled":
			fault.Cause = result.CauseOutOfMemory
			fault.Message = fmt.Sprintf("The kernel killed the service '%s' for memory", one.name)
		case ended != nil:
			fault.Message = fmt.Sprintf("The service '%s' exited with code %d before it was healthy", one.name, ended.ExitCode)
		case time.Since(began) > one.patience && !seen.away:
			fault.Message = fmt.Sprintf("The service '%s' failed its health check", one.name)
		default:
			return false, nil
		}
		fault.Evidence = s.cluster.lastLines(s.name, one.container)
		return false, fault
	})
}

// outputSignal is a stream that calls onOutput for each write, and keeps nothing.
type outputSignal struct{ onOutput func() }

func (outputSignal) Close() error { return nil }

func (f outputSignal) Write(p []byte) (int, error) {
	f.onOutput()
	return len(p), nil
}

// publish makes a service's port answer under another number too, as `ports` would on a host.
func (s *podSandbox) publish(ctx context.Context, published, own string) error {
	listening := make(chan struct{})
	stdout := outputSignal{onOutput: sync.OnceFunc(func() { close(listening) })}
	process, err := s.chore(ctx, "", stdout, agent.ModeForward, published, own)
	if err != nil {
		return err
	}
	select {
	case <-listening:
	case <-process.Exited():
		s.request.Notice(fmt.Sprintf("The port %s cannot be published in the pod; the service is on port %s.", published, own))
	}
	return nil
}

// nameServices adds to /etc/hosts the services' names that Kubernetes refuses, such as those with an underscore.
// It must be called after each new container, for which the kubelet rewrites the file.
func (s *podSandbox) nameServices() {
	var odd []string
	for _, one := range s.services {
		for _, name := range one.aliases {
			if dnsLabel(name) != name {
				odd = append(odd, name)
			}
		}
	}
	if odd == nil {
		return
	}
	if err := s.addHosts(odd); err != nil {
		s.request.Notice(fmt.Sprintf("Only root can give a pod a name such as '%s'; reach that service on localhost.", odd[0]))
	}
}

// addHosts makes names stand for the pod's loopback.
func (s *podSandbox) addHosts(names []string) error {
	hosts, err := fs.ReadFile(s.FS("/etc"), "hosts")
	if err != nil {
		return err
	}
	hosts = fmt.Appendf(hosts, "\n127.0.0.1 %s\n", strings.Join(names, " "))
	return s.WriteFiles(map[string][]byte{"/etc/hosts": hosts})
}

// reportDeadServices names each service that ended badly under the job, whose steps see only a refused connection.
func (s *podSandbox) reportDeadServices() {
	seen := s.pod.look()
	for _, one := range s.services {
		ended := seen.container(one.container).State.Terminated
		if _, started := s.layout.Services[one.name]; !started || ended == nil || ended.ExitCode == 0 || seen.ending() != nil {
			continue
		}
		lastLines := s.cluster.lastLines(s.name, one.container)
		sandbox.ReportDeadService(s.request, one.name, int(ended.ExitCode), ended.Reason == "OOMKilled", lastLines)
	}
}
