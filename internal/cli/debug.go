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

// The answers to what happens after the shell.
const (
	answerRetry = "r"
	answerShell = "s"
	answerGoOn  = "g"
)

// debugger lends the terminal to one failed step at a time. It implements job.Debugger.
type debugger struct {
	stream     *tui.Stream
	interrupts *interrupts
	// turn holds a value while a step has the terminal.
	turn chan struct{}
}

// Debug opens a shell in place of a failed step, and reports whether the user then wants the step retried.
func (d *debugger) Debug(ctx context.Context, failure string, shell func() error) bool {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return false
	}
	resume := d.stream.Pause()
	defer resume()

	fmt.Fprintf(os.Stderr, "\nbaton: %s\n", logs.OneLine(failure))
	tell("baton: Opening a shell in its place. Other jobs go on, and their output waits. Leave with 'exit'.")
	answer := answerShell
	for ctx.Err() == nil {
		switch answer {
		case answerRetry:
			return true
		case answerGoOn:
			return false
		case answerShell:
			err := d.lendTerminal(shell)
			if ctx.Err() != nil {
				complain(fmt.Errorf("the shell was closed: %w", context.Cause(ctx)))
				return false
			}
			if err != nil {
				complain(fmt.Errorf("cannot open a shell: %w", err))
			}
		}
		answer = ask(ctx, "baton: [r]etry the step, open the [s]hell again, or [g]o on? ")
	}
	return false
}

// lendTerminal runs the shell, which has the terminal and Ctrl-C meanwhile.
func (d *debugger) lendTerminal(shell func() error) error {
	d.interrupts.lent.Store(true)
	defer d.interrupts.lent.Store(false)
	defer tui.ReclaimTerminal()
	return shell()
}

// ask returns the first letter of a line that the user types, or answerGoOn when no answer can come.
func ask(ctx context.Context, question string) string {
	input, err := cancelreader.NewReader(os.Stdin)
	if err != nil {
		return answerGoOn
	}
	defer input.Close()
	stopWatching := context.AfterFunc(ctx, func() { input.Cancel() })
	defer stopWatching()

	fmt.Fprint(os.Stderr, question)
	line, err := bufio.NewReader(input).ReadString('\n')
	if err != nil {
		fmt.Fprintln(os.Stderr)
		return answerGoOn
	}
	return fmt.Sprintf("%.1s", strings.ToLower(strings.TrimSpace(line)))
}
