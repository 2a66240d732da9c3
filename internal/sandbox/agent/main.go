package agent

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// The first argument of `baton agent`, which only Baton itself runs.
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

// Main runs one mode.
func Main(ctx context.Context, mode, argument string, rest []string) error {
	// An abstract socket needs no writable file system.
	address := "@baton-" + argument
	switch mode {
	case ModeServe:
		// A step that signals all that it can see must not end its own container.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGTERM)
		listener, err := new(net.ListenConfig).Listen(ctx, "unix", address)
		if err != nil {
			return err
		}
		return Serve(listener, argument)
	case ModeDial:
		return relay(ctx, address)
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

// relay waits for the agent to listen, since a container counts as started before it does.
func relay(ctx context.Context, address string) error {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", address)
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline) && pause(ctx, 5*time.Millisecond); {
		conn, err = dialer.DialContext(ctx, "unix", address)
	}
	if err != nil {
		return err
	}
	ended := make(chan error, 2) // either direction ends the process
	carry := func(to io.Writer, from io.Reader) {
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 128<<10))
		ended <- err
	}
	go carry(conn, os.Stdin)
	go carry(os.Stdout, conn)
	return <-ended
}

// prepareShell hands a command over in a private file, since an exec's environment would pass through the engine.
func (s *server) prepareShell(_ context.Context, c command) (string, error) {
	file, err := os.CreateTemp(s.opened().Layout().Temp, "shell-")
	if err != nil {
		return "", err
	}
	return file.Name(), cmp.Or(gob.NewEncoder(file).Encode(c), file.Close())
}

func shell(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	var c command
	if err := cmp.Or(gob.NewDecoder(file).Decode(&c), file.Close(), os.Remove(path)); err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT) // Ctrl-C is the shell's
	box, err := host.Here(sandbox.Layout{Workspace: c.Dir})
	if err != nil {
		return err
	}
	return box.Interact(ctx, c.local())
}

func become(envFile string, argv []string) error {
	data, err := os.ReadFile(envFile)
	for entry := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == 0 }) {
		name, value, _ := strings.Cut(entry, "=")
		err = cmp.Or(err, os.Setenv(name, value))
	}
	if err != nil || len(argv) == 0 {
		return cmp.Or(err, errors.New("the image has no command"))
	}
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, argv, os.Environ())
}
