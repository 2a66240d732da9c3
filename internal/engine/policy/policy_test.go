package policy_test

import (
	"baton/internal/engine/policy"
	"reflect"
	"strings"
	"testing"
)

func TestEachSettingComesFromTheNarrowestRule(t *testing.T) {
	p, err := policy.Parse("baton.yml", `
defaults: {memory: 8G, gpus: 1}
labels:
  Big: {memory: 60 GiB, cpus: 16}
  small: {memory: 1g, cpus: 0.5, tpus: 4}
jobs:
  lint: {gpus: 0}
  empty:
`)
	if err != nil {
		t.Fatal(err)
	}

	want := policy.Resources{Memory: 60 << 30, CPUs: 16, GPUs: new(0), TPUs: new(4)}
	if got := p.For("LINT", []string{"big", "small"}).Resources; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	want = policy.Resources{Memory: 8 << 30, GPUs: new(1)}
	if got := p.For("empty", []string{"other"}).Resources; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestMistakesHaveAPosition(t *testing.T) {
	for text, want := range map[string]string{
		"defaults: {memory: 16}":               "baton.yml:1:20: '16' is no memory limit",
		"defaults: {memory: lots}":             "baton.yml:1:20: 'lots' is no memory limit",
		"defaults: {gpus: 1.5}":                "baton.yml:1:18: 'gpus' must be a whole number",
		"defaults: {cpus: 0}":                  "baton.yml:1:18: 'cpus' must be from",
		"defaults: {retries: -1}":              "baton.yml:1:21: 'retries' must be a whole number",
		"defaults: {retry-memory: 2}":          "baton.yml:1:26: '2' is no memory limit",
		"defaults: {queue-timeout-minutes: 0}": "must be above 0",
		"jobs: {a: {gpu: 1}}":                  "did you mean 'gpus'",
	} {
		if _, err := policy.Parse("baton.yml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAFileThatSaysNothingIsNoMistake(t *testing.T) {
	for _, text := range []string{"", "# nothing yet\n", "jobs:\n"} {
		if _, err := policy.Parse("baton.yml", text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}
