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

// defaultTemplate is the key of the one for jobs that have no other's label.
const defaultTemplate = "default"

// Templates maps a label, in lower case, to the pod of its jobs. Steps run in the container called "job".
type Templates map[string]core.PodTemplateSpec

// decodeTemplates reads YAML as kubectl does, but refuses all that it would drop.
func decodeTemplates(text []byte) (written Templates, err error) {
	// This reading finds a key that is there twice. The strict one of Kubernetes takes a merge key for that mistake too.
	var documents []any
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		return nil, err
	} else if len(documents) > 1 && slices.ContainsFunc(documents[1:], func(document any) bool { return document != nil }) {
		return nil, errors.New("a second document follows a '---' line")
	}
	if text, err = kubeyaml.YAMLToJSON(text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&written)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		advice := map[bool]string{true: "; put it in quotes"}[wrong.Type.Kind() == reflect.String]
		return nil, fmt.Errorf("'%s' cannot be of the type %s%s", cmp.Or(wrong.Field, "a template"), wrong.Value, advice)
	}
	return written, err
}

// ReadTemplates reads the file of --pod-templates.
func ReadTemplates(path string) (Templates, error) {
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, err
	}
	written, err := decodeTemplates([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: expected a pod template, with 'metadata' and 'spec', under each label: %s", path, strings.TrimPrefix(err.Error(), "json: "))
	}
	templates := Templates{}
	for label, template := range written {
		if _, twice := templates[strings.ToLower(label)]; twice {
			return nil, fmt.Errorf("%s: the label '%s' is there twice, since case does not count", path, label)
		}
		for _, c := range template.Spec.Containers {
			if c.Name == "runner" { // as in a template of GitHub's controller
				return nil, fmt.Errorf("%s: under '%s', rename the container 'runner': the one for steps is called '%s'", path, label, jobContainer)
			} else if c.Name != jobContainer && c.Image == "" {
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
