package options_test

import (
	"baton/internal/executor"
	"baton/internal/executor/options"
	"slices"
	"strings"
	"testing"
)

func TestGPUsAskedFor(t *testing.T) {
	for words, want := range map[string]int{"--ipc host": 0, "--gpus all": options.AllGPUs, "--gpus=2": 2, `--gpus "device=0,3,5"`: 3} {
		if got := options.GPUsAskedFor(strings.Fields(words)); got != want {
			t.Errorf("%s: got %d, want %d", words, got, want)
		}
	}
}

func TestAnEntrypointCanBeAList(t *testing.T) {
	for words, want := range map[string][]string{
		"--entrypoint=[/bin/server, --port=1, --peer=[::1]:2] --tpu=4": {"/bin/server", "--port=1", "--peer=[::1]:2"},
		"--entrypoint=[one] --tpu=4":                                   {"one"}, "--entrypoint one --tpu 4": {"one"}, "--entrypoint=[a, b --tpu=4": nil,
	} {
		var read options.Options
		if err := read.Read(executor.Container{Options: strings.Fields(words)}); (err != nil) != (want == nil) || err == nil && (read.TPUs != 4 || !slices.Equal(read.Config.Entrypoint, want)) {
			t.Errorf("%s: %q, %d TPUs, %v", words, read.Config.Entrypoint, read.TPUs, err)
		}
	}
}
