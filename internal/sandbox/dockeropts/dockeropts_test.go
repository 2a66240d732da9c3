package dockeropts_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/dockeropts"
	"slices"
	"strings"
	"testing"
)

func TestGPUsAskedFor(t *testing.T) {
	for words, want := range map[string]int{
		"--ipc host":            0,
		"--gpus all":            dockeropts.AllGPUs,
		"--gpus=2":              2,
		`--gpus "device=0,3,5"`: 3,
	} {
		if got := dockeropts.GPUsAskedFor(strings.Fields(words)); got != want {
			t.Errorf("%s: got %d, want %d", words, got, want)
		}
	}
}

func TestAnEntrypointCanBeAList(t *testing.T) {
	for words, want := range map[string][]string{
		"--entrypoint=[/bin/server, --port=1, --peer=[::1]:2] --tpu=4": {"/bin/server", "--port=1", "--peer=[::1]:2"},
		"--entrypoint=[one] --tpu=4":                                   {"one"},
		"--entrypoint one --tpu 4":                                     {"one"},
		"--entrypoint=[a, b --tpu=4":                                   nil,
	} {
		var read dockeropts.Options
		if err := read.Read(sandbox.Container{Options: strings.Fields(words)}); (err != nil) != (want == nil) || err == nil && (read.TPUs != 4 || !slices.Equal(read.Config.Entrypoint, want)) {
			t.Errorf("%s: %q, %d TPUs, %v", words, read.Config.Entrypoint, read.TPUs, err)
		}
	}
}
