package cli

import (
	"baton/internal/runner/daemon"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// watchdogCommand is a runner's helper. Only Baton calls it.
func watchdogCommand() *cobra.Command {
	var logging logFlags
	cmd := &cobra.Command{
		Use:    "watchdog DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// The watchdog must outlive its runner, which gets the same signals.
			signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
			return failed(daemon.Watch(cmd.Context(), args[0], os.Stdin, os.Stdout, logging.logger("watchdog")))
		},
	}
	logging.register(cmd)
	return cmd
}
