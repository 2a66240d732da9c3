package hookserver

import (
	"baton/internal/base/shellwords"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"cmp"
	"maps"
	"slices"
	"strings"
)

// entries returns variables as NAME=value entries, sorted by name.
func entries(variables map[string]string) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		list = append(list, name+"="+variables[name])
	}
	return list
}

// volumes writes mounts as `docker create --volume` takes them.
func volumes(mounts []hookclient.Mount) []string {
	var list []string
	for _, m := range mounts {
		volume := strings.TrimPrefix(m.Source+":"+m.Target, ":")
		if m.ReadOnly {
			volume += ":ro"
		}
		list = append(list, volume)
	}
	return list
}

// words splits a command line of the workflow's.
func words(line string) ([]string, error) {
	split, err := shellwords.Split(line)
	if err != nil {
		return nil, &result.Fault{
			Cause:   result.CauseConfig,
			Message: "In a container's options or arguments, " + err.Error(),
		}
	}
	return split, nil
}

// containerOf translates a container from the protocol's terms.
// It takes every variable for a secret, since the protocol does not say which are.
func containerOf(c hookclient.Container) (sandbox.Container, error) {
	login := *cmp.Or(c.Registry, &hookclient.Registry{})
	options, err := words(c.CreateOptions)
	if err != nil {
		return sandbox.Container{}, err
	}
	args, err := words(strings.Join(c.EntryPointArgs, " "))
	if err != nil {
		return sandbox.Container{}, err
	}
	return sandbox.Container{
		Name:       c.ContextName,
		Image:      c.Image,
		Username:   login.Username,
		Password:   login.Password,
		Ports:      c.Ports,
		Volumes:    volumes(c.UserMounts),
		Options:    options,
		SecretEnv:  entries(c.Env),
		Entrypoint: c.EntryPoint,
		Command:    args,
	}, nil
}

func containersOf(args hookclient.Args) (sandbox.Containers, error) {
	var wanted sandbox.Containers
	if args.Job != nil && args.Job.Image != "" {
		own, err := containerOf(*args.Job)
		if err != nil {
			return sandbox.Containers{}, err
		}
		// SecretEnv is only for services. A job container's variables never reach its configuration.
		own.Env = own.SecretEnv
		own.SecretEnv = nil
		wanted.Job = &own
	}
	for _, described := range args.Services {
		service, err := containerOf(described)
		if err != nil {
			return sandbox.Containers{}, err
		}
		wanted.Services = append(wanted.Services, service)
	}
	return wanted, nil
}

func runningOf(c sandbox.Running) hookclient.Running {
	running := hookclient.Running{ID: c.ID, Network: c.Network, Ports: map[string]hookclient.Port{}}
	for own, published := range c.Ports {
		running.Ports[own] = hookclient.Port(published)
	}
	return running
}
