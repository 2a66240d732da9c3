package cli

import (
	"baton/internal/base/logs"
	"baton/internal/engine/diagnose"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// usualFlakyDays is how far `baton flaky` looks back, unless it is told otherwise.
const usualFlakyDays = 30

func flakyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flaky [OWNER/NAME]",
		Short: "List the jobs and tests that both passed and failed on one commit, and the runners that failures follow",
		Long: `List the jobs and tests that both passed and failed on one commit, and the runners that failures follow.

With --local it looks at the runs that this machine has kept, by default of the repository that you
are in. Two of those count as one commit only if their uncommitted changes are the same too.`,
	}
	cmd.Flags().Bool("local", false, localUsage)
	days := cmd.Flags().Uint16("days", usualFlakyDays, "look back this many `DAYS`")
	format := formatFlag(cmd, "text", "json")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && !isLocal(cmd) {
			return errors.New("expected: baton flaky OWNER/NAME, or --local for this machine's own runs")
		}
		return nil
	}

	return onRunSource(cmd, func(ctx context.Context, source runSource, args []string) error {
		repository := optionalArg(args, 0)
		if len(args) == 0 {
			here, err := openRepository(ctx, ".")
			if err != nil {
				return err
			}
			repository = here.Name
		}
		found, err := source.flaky(ctx, repository, *days)
		if err != nil {
			return err
		}
		return printInstability(found, format)
	})
}

func printInstability(found diagnose.Instability, format *choice) error {
	if format.value == "json" {
		return writeJSON(os.Stdout, found)
	}
	flaky := table[diagnose.Flaky]{
		header: "COMMITS\tLAST RUN\tWORKFLOW\tJOB\tTEST",
		cells: func(f diagnose.Flaky) []string {
			return []string{fmt.Sprint(f.Commits), fmt.Sprint(f.LastRun), filepath.Base(f.Workflow), f.Job, f.Test}
		},
	}
	if err := flaky.print(format, found.Flaky, "No job has both passed and failed on one commit."); err != nil {
		return err
	}
	for _, r := range found.Runners {
		fmt.Printf("Failures follow the runner '%s': %d of %d tries there, and %d of %d of the same jobs elsewhere.\n",
			logs.OneLine(r.Runner), r.Failed, r.Tries, r.FailedElsewhere, r.TriesElsewhere)
	}
	return nil
}
