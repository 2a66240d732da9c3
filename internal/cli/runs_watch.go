package cli

import (
	"baton/internal/cli/tui"
	"baton/internal/engine/report"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
)

func watchRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch RUN",
		Short: "Follow a run until it ends",
		Long: `Follow a run until it ends, and then show it. Ctrl-C leaves it running.

Exit codes: 0 success, 1 the run failed or was cancelled, or the server refused, 2 bad usage.`,
	}
	format := formatFlag(cmd, "text", "json")
	return onRunSource(cmd, func(ctx context.Context, source runSource, args []string) error {
		run, err := findRun(ctx, source, args[0], 0)
		if err != nil {
			return err
		}
		return watchRun(ctx, source, run, format)
	})
}

// watchRun shows a run until it ends, and then gives its conclusion as an exit code.
func watchRun(ctx context.Context, source runSource, start query.Followed, format *choice) error {
	watch := watchAsLines
	if isTerminal(os.Stdout) && tui.InForeground(os.Stdout) && format.value == "text" {
		watch = watchAsTree
	}
	run, err := watch(ctx, source, start)
	if err != nil {
		return err
	}
	if err := patiently(ctx, func() error { return printRun(ctx, source, run.ID, uint(run.Attempt), format) }); err != nil {
		return err
	}
	return exitCodeFor(run.Conclusion)
}

// watchAsLines prints a line on standard error each time that a job's state changes.
func watchAsLines(ctx context.Context, source runSource, start query.Followed) (query.Run, error) {
	said := map[jobKey]string{}
	return follow(ctx, source, start, func(run query.Run, changed []report.Job) error {
		if run.Status == store.Completed { // The summary follows.
			return nil
		}
		for _, job := range changed {
			key := keyOfJob(job)
			state := cmp.Or(string(job.Conclusion), job.Reason)
			if state == "" && len(job.History) > 0 {
				state = "running on " + job.History[len(job.History)-1].Runner
			}
			if said[key] != state {
				said[key] = state
				tell("[%s] %s", job.Name, state)
			}
		}
		return nil
	})
}

func watchAsTree(ctx context.Context, source runSource, start query.Followed) (query.Run, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	var jobs atomic.Pointer[[]report.Job]
	jobs.Store(new([]report.Job))

	var last query.Run
	var followErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		last, followErr = follow(ctx, source, start, func(run query.Run, _ []report.Job) error {
			jobs.Store(new(slices.Clone(run.Jobs)))
			return nil
		})
	}()

	footer := fmt.Sprintf("Ctrl-C stops watching; 'baton runs cancel %d' stops the run", start.ID)
	if _, local := source.(localRuns); local {
		footer = "Ctrl-C stops watching; the run goes on"
	}
	live := tui.Live{
		Out:       os.Stdout,
		Style:     styleFor(os.Stdout),
		Jobs:      func() []report.Job { return *jobs.Load() },
		Interrupt: func() { leave(exitInterrupted) },
		Footer:    func() string { return footer },
	}
	if err := live.Show(ended); err != nil {
		complain(fmt.Errorf("cannot draw the live tree: %w", err))
	}
	<-ended
	return last, followErr
}
