package job

import (
	"baton/internal/base/shellwords"
	"baton/internal/sandbox"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ContainerOptions returns the words of a job's container options. A mistake in them is reported when the job runs.
func ContainerOptions(spec *Spec) []string {
	job := &jobContexts{facts: &jobFacts{spec: spec, github: spec.Contexts.Get("github").Object()}}
	container, _ := spec.Job.Container.Eval(job.earlyScope())
	words, _ := shellwords.Split(container.Get("options").Text())
	return words
}

// containerPlanner evaluates `container` and `services` for an executor, before the job has a sandbox.
type containerPlanner struct {
	spec       *Spec
	runnerName string
	clock      *clock
	secrets    *redactor
	report     *reporter
	forge      *forgeTokens
	// jobEnv is set by plan to the job container's `env`, secrets included.
	jobEnv []string
}

// plan implements sandbox.Request.Containers.
func (p *containerPlanner) plan(provisional sandbox.Layout) (sandbox.Containers, error) {
	if p.spec.Leg.Container == "" && p.spec.Job.Services == nil {
		return sandbox.Containers{}, nil
	}
	job := &jobContexts{facts: describeJob(p.spec, p.runnerName, provisional), clock: p.clock, report: p.report}
	scope := job.earlyScope()
	// A container's credentials may read the job's env.
	if err := evaluateJobEnv(p.spec, scope); err != nil {
		return sandbox.Containers{}, err
	}
	jobContainer, err := p.jobContainer(scope)
	if err != nil {
		return sandbox.Containers{}, err
	}
	services, err := p.services(scope)
	if err != nil {
		return sandbox.Containers{}, err
	}
	return sandbox.Containers{Job: jobContainer, Services: services}, nil
}

// jobContainer returns the container that the steps run in, or nil if they run in none.
func (p *containerPlanner) jobContainer(scope expr.Scope) (*sandbox.Container, error) {
	if p.spec.Leg.Container == "" {
		return nil, nil
	}
	definition, err := p.spec.Job.Container.Eval(scope)
	if err != nil {
		return nil, err
	}
	container, err := p.container(definition)
	if err != nil {
		return nil, err
	}
	container.Image = p.spec.Leg.Container
	container.Location = cmp.Or(definition, p.spec.Job.RunsOn).Pos.String()
	p.jobEnv = slices.Concat(container.Env, container.SecretEnv)
	container.SecretEnv = nil
	return &container, nil
}

// services returns the service containers, less those with an empty image.
func (p *containerPlanner) services(scope expr.Scope) ([]sandbox.Container, error) {
	definitions, err := p.spec.Job.Services.Eval(scope)
	if err != nil {
		return nil, err
	}
	var services []sandbox.Container
	for name, definition := range definitions.Entries() {
		service, err := p.container(definition)
		if err != nil {
			return nil, err
		}
		if service.Image == "" {
			continue
		}
		service.Name = name.Text()
		service.Location = definition.Pos.String()
		service.SecretEnv = p.forge.fillAll(p.clock.cancelled, service.SecretEnv)
		services = append(services, service)
	}
	return services, nil
}

// container reads an evaluated definition, which is an image's name or a mapping.
func (p *containerPlanner) container(definition *schema.Node) (sandbox.Container, error) {
	image := strings.TrimSpace(cmp.Or(definition.Text(), definition.Get("image").Text()))
	credentials := definition.Get("credentials")
	c := sandbox.Container{
		Image:      strings.TrimPrefix(image, "docker://"),
		Username:   credentials.Get("username").Text(),
		Password:   p.forge.fill(p.clock.cancelled, credentials.Get("password").Text()),
		Ports:      definition.Get("ports").Texts(),
		Volumes:    definition.Get("volumes").Texts(),
		Entrypoint: definition.Get("entrypoint").Text(),
	}
	p.secrets.add(c.Password)
	for name, value := range definition.Get("env").Entries() {
		entry := name.Text() + "=" + value.Text()
		if p.secrets.holds(value.Text()) {
			c.SecretEnv = append(c.SecretEnv, entry)
		} else {
			c.Env = append(c.Env, entry)
		}
	}

	var err error
	c.Options, err = wordsOf(definition, "options")
	if err != nil {
		return sandbox.Container{}, err
	}
	c.Command, err = wordsOf(definition, "command")
	if err != nil {
		return sandbox.Container{}, err
	}
	return c, nil
}

// wordsOf splits the value of a key as a shell would.
func wordsOf(definition *schema.Node, key string) ([]string, error) {
	value := definition.Get(key)
	words, err := shellwords.Split(value.Text())
	if err != nil {
		return nil, schema.Problems{{Pos: value.Pos, Message: fmt.Sprintf("In '%s', %v", key, err)}}
	}
	return words, nil
}
