package cli

import (
	"baton/internal/base/logs"
	"baton/internal/base/suggest"
	"baton/internal/engine/report"
	"baton/internal/local/runstore"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func runsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List, follow and control a server's runs, or with --local show this machine's",
		Example: `  baton runs list acme/models --status failure
  baton runs --local
  baton runs view --local 12`,
	}
	cmd.PersistentFlags().Bool("local", false, localUsage)

	// With a flag and no subcommand, it is short for `baton runs list`.
	list := listRuns(cmd).RunE
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().NFlag() == 0 {
			return cmd.Help()
		}
		return list(cmd, args)
	}

	cmd.AddCommand(
		listRuns(&cobra.Command{Use: "list [OWNER/NAME]", Short: "List runs, the newest first"}),
		viewRunCommand(),
		watchRunCommand(),
		cancelRunCommand(),
		rerunCommand(),
		reviewCommand(verdict{verb: "approve", state: "approved", forkRoute: "/approve"}),
		reviewCommand(verdict{verb: "reject", state: "rejected", forkRoute: "/cancel"}),
	)
	return cmd
}

// listRuns completes a command that lists runs.
func listRuns(cmd *cobra.Command) *cobra.Command {
	var filter runstore.Filter
	flags := cmd.Flags()
	flags.StringVar(&filter.Workflow, "workflow", "", "only those of a workflow, by `FILE` or name")
	flags.StringVar(&filter.Branch, "branch", "", "only those of a `BRANCH` or tag")
	flags.StringVar(&filter.Event, "event", "", "only those that an `EVENT` started")
	flags.StringVar(&filter.Status, "status", "", "only those with a `STATUS` or conclusion, such as in_progress or failure")
	limit := limitFlag(cmd)
	format := formatFlag(cmd, "text", "json")

	return onRunSource(cmd, func(ctx context.Context, source runSource, args []string) error {
		filter.Repository = optionalArg(args, 0)
		filter.Limit = *limit
		runs, err := source.list(ctx, filter)
		if err != nil {
			return err
		}
		return runTable().print(format, runs, "No runs.")
	})
}

func runTable() table[store.Run] {
	const longestTitle = 50
	return table[store.Run]{
		name:   "runs",
		header: "ID\tSTATUS\tREPOSITORY\tTITLE\tBRANCH\tEVENT\tSTARTED",
		cells: func(r store.Run) []string {
			status := cmp.Or(string(r.Conclusion), string(r.Status))
			title := fmt.Sprintf("%.*s", longestTitle, r.Title)
			return []string{fmt.Sprint(r.ID), status, r.Repository, title, r.Branch(), r.Event, formatTime(r.Started.Time)}
		},
	}
}

func attemptFlag(cmd *cobra.Command) *uint {
	return cmd.Flags().Uint("attempt", 0, "the run's attempt `N` (default: the latest)")
}

func viewRunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "view RUN", Short: "Show a run's jobs, why they wait, and why they failed"}
	attempt := attemptFlag(cmd)
	format := formatFlag(cmd, "text", "json")
	return onRunSource(cmd, func(ctx context.Context, source runSource, args []string) error {
		id, err := runIDOf(args[0])
		if err != nil {
			return err
		}
		return printRun(ctx, source, id, *attempt, format)
	})
}

// printRun shows an attempt as it stands. Only its JSON needs all that the jobs have reported.
func printRun(ctx context.Context, source runSource, id int64, attempt uint, format *choice) error {
	if format.value == "json" {
		run, err := source.whole(ctx, id, attempt)
		if err != nil {
			return err
		}
		return writeJSON(os.Stdout, run)
	}
	run, err := outlineOf(ctx, source, id, attempt)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s\n\n%s", logs.OneLine(runFacts(run.Run)), styleFor(os.Stdout).Summary(run.Report(), ""))
	return err
}

// runFacts says in one line what started a run, and who has acted on it.
// A local run may lack a commit, and that of an older release has only its event.
func runFacts(run query.Run) string {
	var facts strings.Builder
	addKnown := func(format, value string) {
		if value != "" {
			fmt.Fprintf(&facts, format, value)
		}
	}
	fmt.Fprintf(&facts, "Run %d", run.ID)
	addKnown(" of %s", run.Repository)
	addKnown(": %s", run.Event)
	addKnown(" by %s", run.Actor)
	addKnown(" on %s", run.Branch())
	addKnown(" at %.12s", run.Head.ID)

	if run.Pull != nil {
		fmt.Fprintf(&facts, "; pull request %d from %s", run.Pull.Number, run.Pull.HeadRepository)
	}
	addKnown("; approved by %s", run.ApprovedBy)
	if run.Attempt > 1 {
		fmt.Fprintf(&facts, "; attempt %d by %s", run.Attempt, run.TriggeringActor)
	}
	for _, review := range run.Reviews {
		state := "rejected"
		if review.Approved {
			state = "approved"
		}
		fmt.Fprintf(&facts, "; '%s' %s by %s", review.Environment, state, review.Actor)
	}
	addKnown("; cancelled by %s", run.CancelledBy)
	return facts.String()
}

// answersTo reports whether a word is a job's name, its key, its id in the workflow, or its number.
func answersTo(job report.Job, word string) bool {
	isWord := func(name string) bool { return strings.EqualFold(name, word) }
	return slices.ContainsFunc([]string{job.Name, job.Key, job.ID, fmt.Sprint(job.JobID)}, isWord)
}

// jobsCalled finds the jobs that a word stands for.
// ViewCommand is what the error suggests for a list of them.
func jobsCalled(run query.Run, word, viewCommand string) ([]report.Job, error) {
	var found []report.Job
	var names []string
	for _, job := range run.Jobs {
		names = append(names, job.Name)
		if answersTo(job, word) {
			found = append(found, job)
		}
	}
	if len(found) == 0 {
		hint := cmp.Or(suggest.Hint(word, names), fmt.Sprintf("'%s %d' lists them", viewCommand, run.ID))
		return nil, fmt.Errorf("run %d has no job '%s'; %s", run.ID, word, hint)
	}
	return found, nil
}
