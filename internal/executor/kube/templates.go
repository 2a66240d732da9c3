package kube

import (
	"baton/internal/textfile"
	"fmt"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// defaultTemplate is the key of the one for jobs that have no other's label.
const defaultTemplate = "default"

// Templates maps a label, in lower case, to the pod of its jobs. Steps run in the container called "job".
type Templates map[string]core.PodTemplateSpec

// ReadTemplates refuses a key that Kubernetes does not have, which it would otherwise drop.
func ReadTemplates(path string) (Templates, error) {
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, err
	}
	var written Templates
	// YAML's own merge keys may override each other, which the strict reading takes for a mistake.
	merged, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = yaml.UnmarshalStrict(merged, &written)
	}
	if err != nil {
		reason := err.Error()
		return nil, fmt.Errorf("%s: expected a pod template, with 'metadata' and 'spec', under each label: %s", path, strings.TrimPrefix(reason, "error unmarshaling JSON: while decoding JSON: json: "))
	}
	templates := Templates{}
	for label, template := range written {
		if _, twice := templates[strings.ToLower(label)]; twice {
			return nil, fmt.Errorf("%s: the label '%s' is there twice, since case does not count", path, label)
		}
		for _, c := range template.Spec.Containers {
			if c.Name != jobContainer && c.Image == "" {
				return nil, fmt.Errorf("%s: under '%s', the container '%s' has no image; the one for steps is called '%s'", path, label, c.Name, jobContainer)
			}
		}
		templates[strings.ToLower(label)] = template
	}
	return templates, nil
}

// Labels lists those that a runner has for its templates' sake.
func (t Templates) Labels() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(t)), func(label string) bool { return label == defaultTemplate })
}

// of returns a copy of the template of a job's first label that has one.
func (t Templates) of(labels []string) *core.PodTemplateSpec {
	for _, label := range labels {
		if template, ok := t[strings.ToLower(label)]; ok {
			return template.DeepCopy()
		}
	}
	return new(t[defaultTemplate]).DeepCopy()
}
