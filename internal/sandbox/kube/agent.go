package kube

import (
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"baton/internal/sandbox/inject"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/exec"
)

// readyFile holds the words that start the agent, once all of that has arrived.
const readyFile = sandbox.ToolsMount + "/ready"

// awaitAgent is the script that a job's container starts with. It waits for readyFile, and then becomes the agent.
// It gives up after ten minutes, as when the runner has died. Where sleep knows no fractions, a second counts as 50 rounds.
const awaitAgent = `n=0; until [ -s ` + readyFile + ` ]; do [ $n -lt 30000 ] || exit 1; ` +
	`sleep 0.02 2>/dev/null || { sleep 1; n=$((n+49)); }; n=$((n+1)); done` + "\n" +
	`read agent < ` + readyFile + `; exec $agent ` + agent.ModeServe + ` "$0"`

// receiveFile is the script that stores its standard input. Its arguments are the expected `uname -m`, the file, its size,
// and what is then to be in readyFile. On another kind of machine, it prints that machine's name and fails.
const receiveFile = `[ "$(uname -m)" = "$0" ] || { uname -m; exit 3; }
mkdir -p "${1%/*}" && cat > "$1" && [ $(wc -c < "$1") -eq "$2" ] && chmod 755 "$1" && printf %s "$3" > ` + readyFile

// machineNames has what `uname -m` says for each architecture.
var machineNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// archOf takes either name of an architecture to Go's, which is also that of Kubernetes.
func archOf(machine string) string {
	for arch, name := range machineNames {
		if name == machine {
			return arch
		}
	}
	return machine
}

// giveAgent makes the agent the main process of the job's container. The agent comes from an image, or is sent later.
func (s *podSandbox) giveAgent(d *draft) {
	job := d.job()
	job.Command = literal([]string{"sh", "-c", awaitAgent, s.digest})
	job.Args = nil
	job.WorkingDir = "/"
	if image := s.cluster.AgentImage; image != "" {
		s.agent = []string{sandbox.ToolsMount + "/baton", "agent"}
		s.hasAgent = true
		job.Command = slices.Concat(s.agent, []string{agent.ModeServe, s.digest})
		d.addInit("agent", image, sandbox.ToolsMount, "baton", "agent", agent.ModeInstall, s.agent[0])
	}
}

// sendAgentEarly tries to send the agent before the job's container is reported, and reports whether that worked.
// The kubelet reports a container up to a second after it can be entered. It tries for as long as a start without
// a pull takes. Whatever goes wrong here, sendAgent meets again and names.
func (s *podSandbox) sendAgentEarly(ctx context.Context) bool {
	const usualStart = 2 * time.Second
	const pollInterval = time.Second / 10
	deadline := time.Now().Add(usualStart)
	for time.Now().Before(deadline) && notify.Sleep(ctx, pollInterval) {
		err := s.sendBundle(ctx, runtime.GOARCH, io.Discard)
		if err == nil {
			return true
		}
		if _, entered := errors.AsType[exec.CodeExitError](err); entered {
			return false
		}
	}
	return false
}

// sendAgent sends the agent to the job's container. It guesses the node's architecture, since asking would cost each job
// a round trip. After a wrong guess, the container has said its own.
func (s *podSandbox) sendAgent(ctx context.Context) error {
	const maxGuesses = 3
	const maxFailures = 10
	// A shell exits with these codes for a program that cannot run, or is not there.
	const cannotRun = 126
	const notFound = 127

	arch := runtime.GOARCH
	for failures := 1; ; failures++ {
		var machine lockedBuffer
		err := s.sendBundle(ctx, arch, &machine)
		_, named := errors.AsType[*result.Fault](err)
		exit, exited := errors.AsType[exec.CodeExitError](err)
		switch {
		case err == nil || named || ctx.Err() != nil:
			return err
		case s.pod.look().ending() != nil:
			return s.pod.look().ending()
		case machine.String() != "" && failures < maxGuesses:
			arch = archOf(machine.String())
		case exited && (exit.Code == cannotRun || exit.Code == notFound):
			const advice = "give the runner an --agent-image"
			return mistake("", advice, "The job's image lacks what it takes to receive Baton's agent: %v", err)
		case failures > maxFailures && !s.pod.look().away:
			return &result.Fault{
				Cause:   result.CauseExecutor,
				Message: "Cannot send the agent to the job's pod: " + err.Error(),
			}
		default:
			notify.Sleep(ctx, retryPause)
		}
	}
}

// sendBundle sends the files of the agent for an architecture. If the container has another, it writes its name to machine.
func (s *podSandbox) sendBundle(ctx context.Context, arch string, machine io.Writer) error {
	program, _, err := inject.FindAgent(s.cluster.Agent, arch)
	if err != nil {
		return err
	}
	bundle, err := s.cluster.bundle(ctx, program, "baton")
	if err != nil {
		return err
	}
	dir := filepath.Join(s.cluster.ToolsDir, bundle.Folder)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}

	s.agent = bundle.Agent(sandbox.ToolsMount)
	for i, entry := range entries {
		file := agentFile{
			from:    filepath.Join(dir, entry.Name()),
			to:      path.Join(sandbox.ToolsMount, bundle.Folder, entry.Name()),
			machine: cmp.Or(machineNames[arch], arch),
		}
		if i == len(entries)-1 {
			file.ready = strings.Join(s.agent, " ") + "\n"
		}
		if err := s.sendFile(ctx, file, machine); err != nil {
			return err
		}
	}
	return nil
}

// agentFile is one file of the agent's bundle, on its way to a pod.
type agentFile struct {
	from, to string
	// machine is what `uname -m` must say in the pod.
	machine string
	// ready is what readyFile is to hold afterwards. It is empty for all but the last file.
	ready string
}

// sendFile sends as much of a program or a library as is loaded when it runs.
func (s *podSandbox) sendFile(ctx context.Context, f agentFile, stdout io.Writer) error {
	size, err := inject.LoadedSize(f.from)
	if err != nil {
		return err
	}
	file, err := os.Open(f.from)
	if err != nil {
		return err
	}
	defer file.Close()
	argv := []string{"sh", "-c", receiveFile, f.machine, f.to, fmt.Sprint(size), f.ready}
	return s.cluster.exec(ctx, s.name, jobContainer, argv, io.LimitReader(file, size), stdout)
}
