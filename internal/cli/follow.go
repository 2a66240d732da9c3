package cli

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/cli/tui"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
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

// follow passes on a run each time that it changes, until it has ended. It waits out a server that is away.
func (s session) follow(id int64, attempt uint, changed func(query.Run) error) (run query.Run, err error) {
	for tag, away := "", false; ; {
		var next *query.Run
		next, tag, err = restclient.Await[query.Run](s.ctx, s.Endpoint, runPath(id, attempt), tag)
		if next != nil {
			run = *next
			attempt = uint(next.Attempt)
			if err = changed(run); err != nil {
				tag = ""
			}
		}
		switch {
		case err == nil && run.Status == store.Completed:
			return run, nil
		case err != nil && !restclient.Passing(err):
			return run, err
		case err != nil && !away:
			complain(fmt.Errorf("%w (trying on)", err))
		}
		away = err != nil
		if !notify.Sleep(s.ctx, map[bool]time.Duration{
			false: 100 * time.Millisecond,
			true:  500 * time.Millisecond,
		}[away]) {
			return run, exitInterrupted
		}
	}
}

func watchRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch RUN",
		Short: "Follow a run until it ends",
		Long:  "Follow a run until it ends, and then show it. Ctrl-C leaves it running.\n\nExit codes: 0 success, 1 the run failed or was cancelled, or the server refused, 2 bad usage.",
	}
	format := formatFlag(cmd, "text", "json")
	return onRun(cmd, nil, func(s session, run query.Run) error { return s.watch(run.ID, format) })
}

func (s session) watch(id int64, format *choice) error {
	follow := s.watchAsLines
	if isTerminal(os.Stdout) && tui.InForeground(os.Stdout) && format.value == "text" {
		follow = s.watchAsTree
	}
	run, err := follow(id)
	if err == nil {
		err = printRun(run, format)
	}
	if err == nil && (run.Conclusion == result.Failure || run.Conclusion == result.Cancelled) {
		return exitFailure
	}
	return err
}

func (s session) watchAsLines(id int64) (query.Run, error) {
	said := map[string]string{}
	return s.follow(id, 0, func(run query.Run) error {
		for _, job := range run.Jobs {
			state := cmp.Or(string(job.Conclusion), job.Reason)
			if state == "" && job.Attempts > 0 {
				state = "running on " + job.History[job.Attempts-1].Runner
			}
			if said[job.Key] != state && run.Status != store.Completed {
				said[job.Key] = state
				fmt.Fprintln(os.Stderr, logs.OneLine("["+job.Name+"] "+state))
			}
		}
		return nil
	})
}

func (s session) watchAsTree(id int64) (run query.Run, err error) {
	var jobs atomic.Pointer[[]report.Job]
	jobs.Store(new([]report.Job))
	var leave func(error)
	s.ctx, leave = context.WithCancelCause(s.ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		run, err = s.follow(id, 0, func(run query.Run) error {
			jobs.Store(&run.Jobs)
			return nil
		})
	}()
	live := tui.Live{
		Out:       os.Stdout,
		Style:     styleFor(os.Stdout),
		Jobs:      func() []report.Job { return *jobs.Load() },
		Interrupt: func() { leave(exitInterrupted) },
		Footer:    func() string { return fmt.Sprintf("Ctrl-C stops watching; 'baton runs cancel %d' stops the run", id) },
	}
	if err := live.Show(ended); err != nil {
		complain(fmt.Errorf("cannot draw the live tree: %w", err))
	}
	<-ended
	leave(nil)
	return run, err
}

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs RUN",
		Short: "Print the logs of a run on a server",
		Long:  "Print the logs of a run on a server, each line after its job's name. A job that was retried shows each try in turn.",
	}
	word := cmd.Flags().StringP("job", "j", "", "only the `JOB` with this name or id")
	live := cmd.Flags().BoolP("follow", "f", false, "go on until the run ends")
	return onRun(cmd, attemptFlag(cmd), func(s session, run query.Run) error {
		printer := logPrinter{session: s, word: *word, offsets: map[[2]int64]int64{}}
		if !*live {
			return printer.catchUp(run, true)
		}
		_, err := s.follow(run.ID, uint(run.Attempt), func(run query.Run) error {
			return printer.catchUp(run, run.Status == store.Completed)
		})
		return err
	})
}

// logPrinter keeps a cursor in each log, by job and try, so that no line is lost or repeated.
type logPrinter struct {
	session
	word    string
	offsets map[[2]int64]int64
}

// catchUp prints what is new. A job that is not there may still come, unless this is the last call.
func (p logPrinter) catchUp(run query.Run, last bool) (err error) {
	jobs := run.Jobs
	if p.word != "" {
		jobs, err = jobsCalled(run, p.word)
		if err != nil && last {
			return err
		}
	}
	for _, job := range jobs {
		prefix := styleFor(os.Stdout).Prefix(job.Name)
		if p.word != "" && len(jobs) == 1 {
			prefix = ""
		}
		for i, attempt := range job.History {
			cursor := [2]int64{job.JobID, int64(i + 1)}
			if p.offsets[cursor] >= attempt.LogSize {
				continue
			}
			p.offsets[cursor], err = p.ReadLog(p.ctx, job.JobID, i+1, p.offsets[cursor], func(block []byte) {
				_, _ = os.Stdout.Write(tui.AppendBlock(nil, []byte(prefix), block)) // a closed pipe ends the process
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
