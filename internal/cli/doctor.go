package cli

import (
	"baton/internal/base/logs"
	"baton/internal/cli/doctor"
	"baton/internal/local/history"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what this machine has for running jobs, and how to mend what it lacks",
		Long: `Show what this machine has for running jobs, and how to mend what it lacks.

"absent" marks what only some workflows need; "broken" what stops every run.

Exit codes: 0 nothing is broken, 1 something is, 2 bad usage.`,
		Args: cobra.NoArgs,
	}
	var agent string
	agentFlag(cmd, &agent)
	format := formatFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		home, err := history.Home()
		if err != nil {
			return err
		}
		checks := doctor.Examine(cmd.Context(), home, agent)
		if err := printChecks(checks, format); err != nil {
			return err
		}
		if slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Status == doctor.Broken }) {
			return exitFailure
		}
		return nil
	}
	return cmd
}

func printChecks(checks []doctor.Check, format *choice) error {
	if format.value == "json" {
		return writeJSON(os.Stdout, map[string][]doctor.Check{"checks": checks})
	}
	for _, c := range checks {
		fmt.Printf("%-7s %-8s %s\n", c.Status, c.Name, logs.OneLine(c.Detail))
		if c.Advice != "" {
			fmt.Printf("%16s → %s\n", "", logs.OneLine(c.Advice))
		}
	}
	return nil
}
