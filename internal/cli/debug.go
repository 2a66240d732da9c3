package cli

import (
	"baton/internal/base/logs"
	"baton/internal/cli/tui"
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/muesli/cancelreader"
)

// debugger lends the terminal to one failed step at a time. It implements job.Debugger.
type debugger struct {
	stream     *tui.Stream
	interrupts *interrupts
	turn       chan struct{}
}

func (d *debugger) Debug(ctx context.Context, failure string, shell func() error) bool {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return false
	}
	defer d.stream.Pause()()
	fmt.Fprintf(os.Stderr, "\nbaton: %s\nbaton: Opening a shell in its place. Other jobs go on, and their output waits. Leave with 'exit'.\n", logs.OneLine(failure))
	for answer := "s"; ctx.Err() == nil; answer = ask(ctx, "baton: [r]etry the step, open the [s]hell again, or [g]o on? ") {
		switch answer {
		case "r":
			return true
		case "g":
			return false
		case "s":
			d.interrupts.lent.Store(true)
			err := shell()
			tui.ReclaimTerminal()
			d.interrupts.lent.Store(false)
			if ctx.Err() != nil {
				complain(fmt.Errorf("the shell was closed: %w", context.Cause(ctx)))
				return false
			} else if err != nil {
				complain(fmt.Errorf("cannot open a shell: %w", err))
			}
		}
	}
	return false
}

// ask returns the first letter of a line that the user types, or "g" when no answer can come.
func ask(ctx context.Context, question string) string {
	input, err := cancelreader.NewReader(os.Stdin)
	if err != nil {
		return "g"
	}
	defer input.Close()
	defer context.AfterFunc(ctx, func() { input.Cancel() })()
	fmt.Fprint(os.Stderr, question)
	line, err := bufio.NewReader(input).ReadString('\n')
	if err != nil {
		fmt.Fprintln(os.Stderr)
		return "g"
	}
	return fmt.Sprintf("%.1s", strings.ToLower(strings.TrimSpace(line)))
}
