package dockeropts_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/dockeropts"
	"fmt"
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
		err := read.Read(sandbox.Container{Options: strings.Fields(words)})
		if (err != nil) != (want == nil) || err == nil && (read.TPUs != 4 || !slices.Equal(read.Config.Entrypoint, want)) {
			t.Errorf("%s: %q, %d TPUs, %v", words, read.Config.Entrypoint, read.TPUs, err)
		}
	}
}

func TestAPortStaysOnLoopbackUnlessItNamesAnAddress(t *testing.T) {
	for text, want := range map[string]string{
		"80":                "127.0.0.1::80/tcp",
		"8080:80":           "127.0.0.1:8080:80/tcp",
		"0.0.0.0:53:53/udp": "0.0.0.0:53:53/udp",
		"1-2:80":            "",
		"host:1:80":         "",
	} {
		var read dockeropts.Options
		err := read.Read(sandbox.Container{Ports: []string{text}})
		got := ""
		for port, bindings := range read.Host.PortBindings {
			got = fmt.Sprintf("%s:%s:%s", bindings[0].HostIP, bindings[0].HostPort, port)
		}
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}
