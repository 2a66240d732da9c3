package daemon

import (
	"baton/internal/base/logs"
	"baton/internal/base/proctree"
	"baton/internal/sandbox/host"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// runProgram runs a program of the machine's owner, and returns the last lines of its output.
// Its error completes "the program ...".
func runProgram(ctx context.Context, argv []string, dir string, env []string, timeout time.Duration) (string, error) {
	ctx, done := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("did not end in %v", timeout))
	defer done()
	var output lastBytes
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = env
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second
	host.KeepQuotes(cmd)
	err := proctree.RunLeavingDaemons(cmd)

	text := strings.TrimSpace(logs.Plain(string(output)))
	lastLine := text[strings.LastIndex(text, "\n")+1:]
	if text != "" {
		text += "\n"
	}
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // The program may leave a daemon behind.
		return text, nil
	case ctx.Err() != nil:
		return text, context.Cause(ctx)
	case lastLine == "":
		return text, fmt.Errorf("failed (%s)", err.Error())
	default:
		return text, fmt.Errorf("failed (%s): %.300s", err.Error(), lastLine)
	}
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (b *lastBytes) Write(p []byte) (int, error) {
	const kept = 256 << 10
	*b = append(*b, p...)
	if len(*b) > 2*kept {
		*b = bytes.Clone((*b)[len(*b)-kept:])
	}
	return len(p), nil
}
