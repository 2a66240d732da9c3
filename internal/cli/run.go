package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/logs"
	"baton/internal/cli/tui"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/local"
	"baton/internal/local/history"
	"baton/internal/runner"
	"baton/internal/storage/cache"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// maxRetentionDays is GitHub's.
const maxRetentionDays = 400

type runFlags struct {
	selectionFlags
	env         values
	parallel    int
	skipOtherOS bool
	verbose     bool
	reportFile  string
	format      *choice
	node        nodeFlags
	cacheQuota  bytesize.Size
	machine     machineFlags
	debugShell  bool
	noBaseline  bool
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [EVENT]",
		Short: "Run the workflows that an event triggers",
		Long: `Run the workflows that an event triggers; by default, push.

Each job works in its own copy of the working tree, in its container if it names one,
and else on this machine with your own rights. Ctrl-C cancels the run as GitHub
would; a second Ctrl-C ends it at once.

Exit codes: 0 success, 1 failure, 2 bad usage or an invalid workflow, 130 interrupted.`,
		Example: `  baton run
  baton run pull_request -j test --matrix python:3.12
  baton run workflow_dispatch -W release.yml --input dry-run=true -s PYPI_TOKEN`,
		RunE: f.run,
	}
	f.register(cmd)
	f.env.fromEnviron = true
	f.env.register(cmd, "env", "", "environment variable for every step, as `NAME=VALUE`")
	flags := cmd.Flags()
	flags.IntVar(&f.parallel, "parallel", max(4, runtime.NumCPU()), "run at most `N` jobs at once")
	flags.BoolVar(&f.skipOtherOS, "skip-other-os", false, "skip the jobs for another operating system, which otherwise fail")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "on a terminal, print every log line in place of the live tree")
	flags.StringVar(&f.reportFile, "report", "", "write the report, as JSON, to `FILE`")
	flags.BoolVar(&f.debugShell, "shell-on-failure", false, "open a shell in place of a step that fails, then offer to retry it")
	flags.BoolVar(&f.noBaseline, "no-baseline", false, "neither compare a failure with the job's last pass, nor keep a pass for that")
	f.origin.registerOffline(cmd)
	f.node.register(cmd)
	f.machine.register(cmd)
	flags.IntVar(&f.event.RetentionDays, "artifact-retention", 14, "keep artifacts for at most this many `DAYS`")
	f.cacheQuota = cache.DefaultQuota
	flags.Var(&f.cacheQuota, "cache-quota", "most that the repository's caches may hold")
	f.format = formatFlag(cmd, "text", "json")
	return cmd
}

func (f *runFlags) settings() (settings local.Settings, err error) {
	settings = local.Settings{
		Slots:      f.parallel,
		NoBaseline: f.noBaseline,
		Machine:    runner.Settings{Placement: runner.Placement{SkipOtherOS: f.skipOtherOS}},
	}
	if f.parallel < 1 {
		return settings, errors.New("--parallel must be at least 1")
	}
	if f.debugShell && (!term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd()))) {
		return settings, errors.New("--shell-on-failure needs a terminal")
	}
	if f.event.RetentionDays < 1 || f.event.RetentionDays > maxRetentionDays {
		return settings, fmt.Errorf("--artifact-retention must be from 1 to %d", maxRetentionDays)
	}
	settings.CacheQuota = int64(f.cacheQuota)
	var errs [6]error
	settings.Machine.Placement.Labels, errs[5] = parsePlatforms(f.platforms)
	settings.Machine.Node, errs[4] = f.node.config(f.origin.offline)
	settings.Secrets, errs[0] = f.secrets.read(f.resolve)
	settings.Machine.Env, errs[1] = f.env.entries(f.resolve)
	settings.Home, errs[2] = history.Home()
	if f.reportFile != "" { // better to learn this now than after the run
		errs[3] = checkWritable(f.reportFile)
	}
	return settings, cmp.Or(errs[:]...)
}

func checkWritable(path string) error {
	existed := exists(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err == nil {
		err = file.Close() // Windows removes no open file
	}
	if err == nil && !existed {
		err = os.Remove(path)
	}
	if err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	return nil
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	request, err := f.request(args)
	if err != nil {
		return err
	}
	settings, err := f.settings()
	if err = cmp.Or(err, f.machine.apply(cmd, &settings.Machine)); err != nil {
		return err
	}
	if settings.Policy, err = request.Project.Policy(); err != nil {
		return located(request.Project, err)
	}
	if request.Actions, err = f.origin.store(settings.Secrets); err != nil {
		return err
	}
	defer request.Actions.Close()
	selection, err := choose(cmd, request)
	if err != nil {
		return err
	}
	for _, candidate := range selection.Workflows {
		if candidate.Refusal != "" {
			fmt.Fprintln(os.Stderr, logs.OneLine(fmt.Sprintf("%s is not triggered: %s; --ignore-filters runs it anyway", candidate.Location.Path, candidate.Refusal)))
		}
	}
	if len(f.jobs) > 0 && len(selection.Triggered()) == 0 {
		return exitUsage
	}

	out := os.Stdout
	if f.format.value == "json" {
		out = os.Stderr
	}
	var stream *tui.Stream
	settings.Observer = (unobserved{})
	if f.verbose || f.debugShell || !isTerminal(out) || !tui.InForeground(out) {
		stream = tui.NewStream(out, styleFor(out))
		settings.Observer = stream
	}
	f.origin.quiet.Store(stream == nil && isTerminal(os.Stderr))
	settings.Machine.Node.Policy = request.Actions.Policy
	interrupts := catchInterrupts()
	defer interrupts.release()
	if f.debugShell {
		settings.Debugger = &debugger{stream: stream, interrupts: interrupts, turn: make(chan struct{}, 1)}
	}
	run, err := selection.Start(settings)
	if err != nil {
		return located(request.Project, err)
	}
	done := watch(run, interrupts, stream, out)
	return f.conclude(done, run.Dir, out, interrupts.count.Load() > 0)
}

type unobserved struct{}

func (unobserved) LogGrew(string, string)      {}
func (unobserved) JobEnded(string, report.Job) {}

// watch executes a run while showing it, as a stream of lines if there is one and else as a live tree.
func watch(run *local.Run, interrupts *interrupts, stream *tui.Stream, out *os.File) *report.Report {
	var done *report.Report
	var cleanupErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		done, cleanupErr = run.Execute()
	}()
	interrupts.deliver(run, stream != nil)
	if stream == nil {
		live := tui.Live{
			Out:       out,
			Style:     styleFor(out),
			Jobs:      run.Jobs,
			Interrupt: interrupts.raise,
			Footer:    interrupts.advice,
		}
		if err := live.Show(ended); err != nil {
			complain(fmt.Errorf("cannot draw the live tree; the run goes on: %w", err))
		}
	}
	<-ended
	if stream != nil {
		interrupts.await(stream.Close())
		fmt.Fprintln(out)
	}
	if cleanupErr != nil {
		complain(cleanupErr)
	}
	return done
}

func (f *runFlags) conclude(done *report.Report, dir string, out *os.File, interrupted bool) error {
	fmt.Fprint(out, styleFor(out).Summary(done, dir))
	var err error
	if f.reportFile != "" {
		err = local.WriteReport(f.reportFile, done)
	}
	if f.format.value == "json" {
		err = cmp.Or(err, writeJSON(os.Stdout, done))
	}
	switch {
	case interrupted:
		return exitInterrupted
	case err != nil:
		complain(err)
		return exitFailure
	case done.Conclusion == result.Failure || done.Conclusion == result.Cancelled:
		return exitFailure
	}
	return nil
}
