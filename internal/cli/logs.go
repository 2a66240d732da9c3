package cli

import (
	"baton/internal/cli/tui"
	"baton/internal/engine/report"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs RUN",
		Short: "Print the logs of a run on a server, or with --local of one on this machine",
		Long: `Print the logs of a run on a server, or with --local of one on this machine, each line after
its job's name. A job that was retried shows each try in turn, unless --try chooses one.`,
		Example: `  baton logs 412 --job test --follow
  baton logs --local 12 --job test --try 1`,
	}
	printer := logPrinter{viewCommand: "baton runs view", offsets: map[logKey]int64{}}
	flags := cmd.Flags()
	flags.Bool("local", false, localUsage)
	flags.StringVarP(&printer.job, "job", "j", "", "only the `JOB` with this name or id")
	flags.UintVar(&printer.try, "try", 0, "only each job's try `N`, counting from 1 (default: all)")
	live := flags.BoolP("follow", "f", false, "go on until the run ends")
	attempt := attemptFlag(cmd)

	return onRunSource(cmd, func(ctx context.Context, source runSource, args []string) error {
		printer.source = source
		if isLocal(cmd) {
			printer.viewCommand += " --local"
		}
		run, err := findRun(ctx, source, args[0], *attempt)
		if err != nil {
			return err
		}
		if !*live {
			return printer.catchUp(ctx, run.Run, run.Jobs, true)
		}
		_, err = follow(ctx, source, run, func(run query.Run, changed []report.Job) error {
			return printer.catchUp(ctx, run, changed, run.Status == store.Completed)
		})
		return err
	})
}

// logKey names the log of one try of a job.
type logKey struct {
	job int64
	try int
}

// logPrinter keeps an offset in each log, so that no line is lost or repeated.
type logPrinter struct {
	source runSource
	// job and try are what the user has chosen. Their zero values choose all.
	job string
	try uint
	// viewCommand is the command that lists a run's jobs.
	viewCommand string
	offsets     map[logKey]int64
}

// catchUp prints what is new in those of a run's jobs that have changed.
// A job or a try that is not there may still come, unless this is the last call.
func (p logPrinter) catchUp(ctx context.Context, run query.Run, changed []report.Job, last bool) error {
	chosen, err := p.choose(run)
	if err != nil && last {
		return err
	}
	isOnlyOne := p.job != "" && len(chosen) == 1
	namesakes := namesakesIn(run)
	for _, job := range changed {
		if p.job != "" && !answersTo(job, p.job) {
			continue
		}
		name := job.Name
		if namesakes[name] {
			name = job.Title + ": " + name
		}
		prefix := styleFor(os.Stdout).Prefix(name)
		if isOnlyOne {
			prefix = ""
		}
		if err := p.printJob(ctx, job, []byte(prefix)); err != nil {
			return err
		}
	}
	return nil
}

// namesakesIn returns the names that jobs of several workflows have, as they can in a local run.
// The name of a job's own workflow then stands before its lines too.
func namesakesIn(run query.Run) map[string]bool {
	namesakes := map[string]bool{}
	if !slices.ContainsFunc(run.Jobs, func(job report.Job) bool { return job.Workflow != run.Jobs[0].Workflow }) {
		return namesakes
	}
	workflowOf := map[string]string{}
	for _, job := range run.Jobs {
		if other, seen := workflowOf[job.Name]; seen && other != job.Workflow {
			namesakes[job.Name] = true
		}
		workflowOf[job.Name] = job.Workflow
	}
	return namesakes
}

// choose returns the jobs that the user wants. It is an error if there is none, or if none has had the chosen try.
func (p logPrinter) choose(run query.Run) ([]report.Job, error) {
	jobs := run.Jobs
	if p.job != "" {
		var err error
		jobs, err = jobsCalled(run, p.job, p.viewCommand)
		if err != nil {
			return nil, err
		}
	}
	var mostTries uint
	for _, job := range jobs {
		mostTries = max(mostTries, uint(len(job.History)))
	}
	if p.try > mostTries {
		return nil, fmt.Errorf("run %d has no try %d of such a job; the highest is %d", run.ID, p.try, mostTries)
	}
	return jobs, nil
}

func (p logPrinter) printJob(ctx context.Context, job report.Job, prefix []byte) error {
	emit := func(block []byte) {
		_, _ = os.Stdout.Write(tui.AppendBlock(nil, prefix, block)) // A closed pipe ends the process.
	}
	for i, try := range job.History {
		key := logKey{job: job.JobID, try: i + 1}
		isWanted := p.try == 0 || p.try == uint(key.try)
		if !isWanted || p.offsets[key] >= try.LogSize {
			continue
		}
		offset, err := p.source.readLog(ctx, job, key.try, p.offsets[key], emit)
		p.offsets[key] = offset // Even after an error, the lines before it have been printed.
		if err != nil {
			return err
		}
	}
	return nil
}
