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
	r := &runner{spec: spec, github: spec.Contexts.Get("github").Object()}
	options, _ := spec.Job.Container.Eval(r.jobScope(newVariables()))
	words, _ := shellwords.Split(options.Get("options").Text())
	return words
}

// containers evaluates `container` and `services`, whose credentials may read the job's env.
func (r *runner) containers(provisional sandbox.Layout) (wanted sandbox.Containers, err error) {
	if r.spec.Leg.Container == "" && r.spec.Job.Services == nil {
		return wanted, nil
	}
	r.layout = provisional
	r.describeJob()
	scope := r.jobScope(newVariables())
	if err := r.evaluateEnv(scope); err != nil {
		return wanted, err
	}
	if image := r.spec.Leg.Container; image != "" {
		definition, err := r.spec.Job.Container.Eval(scope)
		if err != nil {
			return wanted, err
		}
		container, err := r.container(definition)
		if err != nil {
			return wanted, err
		}
		container.Image = image
		container.Location = cmp.Or(definition, r.spec.Job.RunsOn).Pos.String()
		r.containerEnv = slices.Concat(container.Env, container.SecretEnv)
		wanted.Job = &container
		container.SecretEnv = nil
	}
	services, err := r.spec.Job.Services.Eval(scope)
	for name, definition := range services.Entries() {
		service, serviceErr := r.container(definition)
		service.Name = name.Text()
		err = cmp.Or(err, serviceErr)
		if service.Image != "" {
			service.Location = definition.Pos.String()
			service.SecretEnv = r.withToken(r.cancelled, service.SecretEnv...)
			wanted.Services = append(wanted.Services, service)
		}
	}
	return wanted, err
}

func (r *runner) container(definition *schema.Node) (sandbox.Container, error) {
	credentials := definition.Get("credentials")
	c := sandbox.Container{
		Image:      strings.TrimPrefix(strings.TrimSpace(cmp.Or(definition.Text(), definition.Get("image").Text())), "docker://"),
		Username:   credentials.Get("username").Text(),
		Password:   r.withToken(r.cancelled, credentials.Get("password").Text())[0],
		Ports:      definition.Get("ports").Texts(),
		Volumes:    definition.Get("volumes").Texts(),
		Entrypoint: definition.Get("entrypoint").Text(),
	}
	r.masker.Add(c.Password)
	for name, value := range definition.Get("env").Entries() {
		if entry := name.Text() + "=" + value.Text(); r.masker.Holds(value.Text()) {
			c.SecretEnv = append(c.SecretEnv, entry)
		} else {
			c.Env = append(c.Env, entry)
		}
	}
	for key, words := range map[string]*[]string{"options": &c.Options, "command": &c.Command} {
		var err error
		if *words, err = shellwords.Split(definition.Get(key).Text()); err != nil {
			return c, schema.Problems{{Pos: definition.Get(key).Pos, Message: fmt.Sprintf("In '%s', %v", key, err)}}
		}
	}
	return c, nil
}

// describeContainers adds `container` and `services` to the job context.
func (r *runner) describeContainers(job *expr.Object) *expr.Object {
	describe := func(c sandbox.Running) *expr.Object {
		return expr.NewObject().SetString("id", c.ID).SetString("network", c.Network)
	}
	if c := r.layout.Container; c != nil {
		job.Set("container", describe(*c).Value())
	}
	if len(r.layout.Services) > 0 {
		services := expr.NewObject()
		for name, c := range r.layout.Services {
			services.Set(name, describe(c).Set("ports", expr.ObjectOf(c.Ports).Value()).Value())
		}
		job.Set("services", services.Value())
	}
	return job
}
