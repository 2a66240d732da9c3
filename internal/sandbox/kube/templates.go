package kube

import (
	"baton/internal/base/textfile"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	core "k8s.io/api/core/v1"
	kubeyaml "sigs.k8s.io/yaml"
)

// defaultTemplate is the key of the template for jobs whose labels name no other.
const defaultTemplate = "default"

// Templates maps a label, in lower case, to the pod of its jobs. Steps run in the container called "job".
type Templates map[string]core.PodTemplateSpec

// decodeTemplates reads YAML as kubectl does, but refuses all that it would drop.
func decodeTemplates(text []byte) (Templates, error) {
	// This reading finds a key that is there twice. The strict one of Kubernetes takes a merge key for that mistake too.
	var documents []any
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		return nil, err
	}
	if len(documents) > 1 && slices.ContainsFunc(documents[1:], func(document any) bool { return document != nil }) {
		return nil, errors.New("a second document follows a '---' line")
	}

	asJSON, err := kubeyaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(asJSON))
	decoder.DisallowUnknownFields()
	var written Templates
	err = decoder.Decode(&written)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		advice := ""
		if wrong.Type.Kind() == reflect.String {
			advice = "; put it in quotes"
		}
		return nil, fmt.Errorf("'%s' cannot be of the type %s%s", cmp.Or(wrong.Field, "a template"), wrong.Value, advice)
	}
	if err != nil {
		return nil, err
	}
	return written, nil
}

// ReadTemplates reads the file of --pod-templates.
func ReadTemplates(path string) (Templates, error) {
	const maxSize = 1 << 20
	text, err := textfile.Read(path, maxSize)
	if err != nil {
		return nil, err
	}
	written, err := decodeTemplates([]byte(text))
	if err != nil {
		reason := strings.TrimPrefix(err.Error(), "json: ")
		return nil, fmt.Errorf("%s: expected a pod template, with 'metadata' and 'spec', under each label: %s", path, reason)
	}

	templates := Templates{}
	for label, template := range written {
		if _, twice := templates[strings.ToLower(label)]; twice {
			return nil, fmt.Errorf("%s: the label '%s' is there twice, since case does not count", path, label)
		}
		if err := checkContainers(template.Spec.Containers); err != nil {
			return nil, fmt.Errorf("%s: under '%s', %w", path, label, err)
		}
		templates[strings.ToLower(label)] = template
	}
	return templates, nil
}

// checkContainers finds a container of a template that was probably meant to be the one for steps.
func checkContainers(containers []core.Container) error {
	for _, c := range containers {
		if c.Name == "runner" { // A template of GitHub's controller calls it so.
			return fmt.Errorf("rename the container 'runner': the one for steps is called '%s'", jobContainer)
		}
		if c.Name != jobContainer && c.Image == "" {
			return fmt.Errorf("the container '%s' has no image; the one for steps is called '%s'", c.Name, jobContainer)
		}
	}
	return nil
}

// Labels lists the labels that a runner has because it has these templates.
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
