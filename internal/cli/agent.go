package cli

import (
	"baton/internal/sandbox/agent"

	"github.com/spf13/cobra"
)

// agentCommand is what runs inside containers. Only Baton calls it.
func agentCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "agent MODE ARGUMENT...",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return agent.Main(cmd.Context(), args[0], args[1], args[2:])
		},
	}
}
