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
			} else if err := s.publish(ctx, published, own); err != nil {
				return err
			}
		}
		s.layout.Services[one.name] = sandbox.Running{ID: one.container, Ports: one.ports}
	}
	s.nameServices()
	return nil
}

func (s *podSandbox) awaitHealth(ctx context.Context, one service, began time.Time, location string) error {
	return s.pod.until(ctx, func(seen sighting) (bool, error) {
		status := seen.container(one.container)
		fault := &result.Fault{Cause: result.CauseConfig, Location: location}
		switch ended := status.State.Terminated; {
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

// firstWord calls its function when there is any output.
type firstWord struct {
	sandbox.Discard
	heard func()
}

func (f firstWord) Write(p []byte) (int, error) {
	f.heard()
	return len(p), nil
}

// publish makes a service's port answer under another number too, as `ports` would on a host.
func (s *podSandbox) publish(ctx context.Context, published, own string) error {
	listening := make(chan struct{})
	process, err := s.chore(ctx, "", firstWord{heard: sync.OnceFunc(func() { close(listening) })}, agent.ModeForward, published, own)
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

// nameServices adds the names that Kubernetes refuses, such as those with an underscore. The kubelet rewrites the file for each new container.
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
	hosts, err := fs.ReadFile(s.FS("/etc"), "hosts")
	if err != nil || s.WriteFiles(map[string][]byte{"/etc/hosts": fmt.Appendf(hosts, "\n127.0.0.1 %s\n", strings.Join(odd, " "))}) != nil {
		s.request.Notice(fmt.Sprintf("Only root can give a pod a name such as '%s'; reach that service on localhost.", odd[0]))
	}
}

// reportDeadServices names each service that ended badly under the job, whose steps see only a refused connection.
func (s *podSandbox) reportDeadServices() {
	seen := s.pod.look()
	for _, one := range s.services {
		ended := seen.container(one.container).State.Terminated
		if _, started := s.layout.Services[one.name]; !started || ended == nil || ended.ExitCode == 0 || seen.ending() != nil {
			continue
		}
		sandbox.ReportDeadService(s.request, one.name, int(ended.ExitCode), ended.Reason == "OOMKilled", s.cluster.lastLines(s.name, one.container))
	}
}
