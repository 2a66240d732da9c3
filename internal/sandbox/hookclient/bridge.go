package hookclient

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"context"
	"errors"
	"net"
	"strings"
)

// reroute points a command at the runner's services by this machine's network address, since a hook gives containers
// no way to its loopback. The services still demand the job's token.
func (s *hookSandbox) reroute(ctx context.Context, command *sandbox.Command) error {
	if command.Service == "" {
		return nil
	}
	s.bridging.Lock()
	defer s.bridging.Unlock()
	if s.bridge == nil {
		if err := s.openBridge(ctx, command.Service); err != nil {
			return err
		}
	}

	bridged := s.bridge.Addr().String()
	for i, entry := range command.Env {
		command.Env[i] = strings.ReplaceAll(entry, "http://"+command.Service+"/", "http://"+bridged+"/")
	}
	command.Service = bridged
	return nil
}

// openBridge listens on this machine's network address, and passes connections on to an address of its loopback.
func (s *hookSandbox) openBridge(ctx context.Context, loopback string) error {
	ip, err := networkAddress()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(ip.String(), "0"))
	if err != nil {
		return err
	}
	s.bridge = listener
	s.working.Go(func() { _ = agent.Relay(s.lifetime, listener, loopback) }) // Close ends the relay.
	return nil
}

// networkAddress returns this machine's first address that others can reach.
func networkAddress() (net.IP, error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.IsGlobalUnicast() {
			return own.IP, nil
		}
	}
	return nil, errors.New("this machine has no address at which a container could reach the artifact and cache services")
}
