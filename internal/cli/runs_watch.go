package cli

import (
	"baton/internal/base/notify"
	"baton/internal/cli/tui"
	"baton/internal/engine/report"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"cmp"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
)

const (
	// followPause is the time between two looks at a run.
	followPause = 100 * time.Millisecond
	// outagePause takes its place while the server cannot be reached.
	outagePause = 500 * time.Millisecond
)

// follow passes on a run each time that it may have changed, until it has ended. It waits out a server that is away.
// With attempt 0, it stays with the attempt that is the latest at first.
func follow(ctx context.Context, source runSource, id int64, attempt uint, changed func(query.Run) error) (query.Run, error) {
	var tag string
	var wasAway bool
	for {
		run, newTag, err := source.read(ctx, id, attempt, tag)
		if run != nil {
			attempt = uint(run.Attempt)
			err = changed(*run)
		}

		pause := followPause
		switch {
		case err == nil && run != nil && run.Status == store.Completed:
			return *run, nil
		case err == nil:
			tag = newTag
		case restclient.Passing(err):
			if !wasAway {
				complain(fmt.Errorf("%w (trying on)", err))
			}
			tag = "" // The run is passed on again even if it is the same, since changed may not have got through it.
			pause = outagePause
		default:
			return query.Run{}, err
		}
		wasAway = err != nil

		if !notify.Sleep(ctx, pause) {
			return query.Run{}, exitInterrupted
		}
	}
}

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
		return watchRun(ctx, source, run.ID, format)
	})
}

// watchRun shows a run until it ends, and then gives its conclusion as an exit code.
func watchRun(ctx context.Context, source runSource, id int64, format *choice) error {
	watch := watchAsLines
	if isTerminal(os.Stdout) && tui.InForeground(os.Stdout) && format.value == "text" {
		watch = watchAsTree
	}
	run, err := watch(ctx, source, id)
	if err != nil {
		return err
	}
	if err := printRun(run, format); err != nil {
		return err
	}
	return exitCodeFor(run.Conclusion)
}

// watchAsLines prints a line on standard error each time that a job's state changes.
func watchAsLines(ctx context.Context, source runSource, id int64) (query.Run, error) {
	type jobKey struct{ workflow, key string }
	said := map[jobKey]string{}
	return follow(ctx, source, id, 0, func(run query.Run) error {
		if run.Status == store.Completed { // The summary follows.
			return nil
		}
		for _, job := range run.Jobs {
			key := jobKey{job.Workflow, job.Key}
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

func watchAsTree(ctx context.Context, source runSource, id int64) (query.Run, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	var jobs atomic.Pointer[[]report.Job]
	jobs.Store(new([]report.Job))

	var last query.Run
	var followErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		last, followErr = follow(ctx, source, id, 0, func(run query.Run) error {
			jobs.Store(&run.Jobs)
			return nil
		})
	}()

	footer := fmt.Sprintf("Ctrl-C stops watching; 'baton runs cancel %d' stops the run", id)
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
