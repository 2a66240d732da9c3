package agent

import (
	"baton/internal/base/filetree"
	"baton/internal/base/notify"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// The modes. One is the first argument of `baton agent`, which only Baton itself runs.
const (
	// ModeServe DIGEST is a container's main process.
	ModeServe = "serve"
	// ModeDial DIGEST joins standard input and output to that agent.
	ModeDial = "dial"
	// ModeShell FILE runs a prepared command on its terminal.
	ModeShell = "shell"
	// ModeExec FILE PROGRAM... becomes a program, with the NUL-separated variables in a file added.
	ModeExec = "exec"
	// ModeWipe DIR empties a folder, and ModeShare DIR lets every user write to it. Both are for root.
	ModeWipe  = "wipe"
	ModeShare = "share"
	// ModeInstall FILE copies this program there.
	ModeInstall = "install"
	// ModeLink NAME TARGET... makes symbolic links, in pairs.
	ModeLink = "link"
	// ModeUnpack FILE DIR unpacks a tar file, and removes it.
	ModeUnpack = "unpack"
	// ModeForward PORT PORT passes connections on from one port of loopback to another.
	ModeForward = "forward"
	// ModeSignal NAME WHOM signals a process by its id, those of this "container", or "all" that it can see.
	ModeSignal = "signal"
	// ModeStep FILE runs a Step, and reports on it within its output.
	ModeStep = "step"
)

// maxParallelism is the most CPUs that an agent uses at once.
const maxParallelism = 4

// Main runs one mode.
func Main(ctx context.Context, mode, argument string, rest []string) error {
	// An abstract socket needs no writable file system.
	address := "@baton-" + argument
	switch mode {
	case ModeServe:
		// The agent shares the container's limit on threads with the job, so it must get by with those that it reserves.
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), maxParallelism))
		// A step that signals all that it can see must not end its own container.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGTERM)
		listener, err := new(net.ListenConfig).Listen(ctx, "unix", address)
		if err != nil {
			return err
		}
		return Serve(listener, argument)
	case ModeDial:
		return joinStdio(ctx, address)
	case ModeShell:
		return shell(ctx, argument)
	case ModeExec:
		return become(argument, rest)
	case ModeWipe:
		return filetree.Empty(argument)
	case ModeShare:
		return os.Chmod(argument, os.ModeSticky|0o777)
	case ModeInstall:
		return install(argument)
	case ModeLink:
		return link(append([]string{argument}, rest...))
	case ModeUnpack:
		return unpack(argument, strings.Join(rest, ""))
	case ModeForward:
		return forward(ctx, argument, strings.Join(rest, ""))
	case ModeSignal:
		return sendSignal(argument, strings.Join(rest, ""))
	case ModeStep:
		return runStep(ctx, argument)
	}
	return errors.New("the agent has no mode " + mode)
}

// joinStdio connects standard input and output to the agent. It waits for the agent to listen,
// since a container counts as started before that.
func joinStdio(ctx context.Context, address string) error {
	const pollInterval = 5 * time.Millisecond
	var dialer net.Dialer
	deadline := time.Now().Add(patience)
	conn, err := dialer.DialContext(ctx, "unix", address)
	for err != nil && time.Now().Before(deadline) && notify.Sleep(ctx, pollInterval) {
		conn, err = dialer.DialContext(ctx, "unix", address)
	}
	if err != nil {
		return err
	}

	// The end of either direction ends the process.
	ended := make(chan error, 2)
	go func() { ended <- copyStream(conn, os.Stdin) }()
	go func() { ended <- copyStream(os.Stdout, conn) }()
	return <-ended
}

// copyStream is io.Copy with a larger buffer. The wrappers hide ReadFrom and WriteTo, which would bring their own.
func copyStream(to io.Writer, from io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, streamBuffer))
	return err
}
