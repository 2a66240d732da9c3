package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/cli/tui"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/local"
	"baton/internal/local/history"
	"baton/internal/runner"
	"baton/internal/storage/cache"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const (
	// maxRetentionDays is the longest that GitHub keeps an artifact.
	maxRetentionDays = 400
	// localRetentionDays is how long a local run's artifacts are kept, unless a flag says otherwise.
	localRetentionDays = 14
	// fewestSlots is the least default for --parallel.
	fewestSlots = 4
)

type runFlags struct {
	selection   selectionFlags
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

Exit codes: 0 success, 1 failure, 2 bad usage or an invalid workflow, 130 interrupted,
134 (SIGABRT) Baton crashed.`,
		Example: `  baton run
  baton run pull_request -j test --matrix python:3.12
  baton run workflow_dispatch -W release.yml --input dry-run=true -s PYPI_TOKEN`,
		RunE: f.run,
	}
	f.selection.register(cmd)
	f.env.registerEnv(cmd)
	flags := cmd.Flags()
	flags.IntVar(&f.parallel, "parallel", max(fewestSlots, runtime.NumCPU()), "run at most `N` jobs at once")
	flags.BoolVar(&f.skipOtherOS, "skip-other-os", false, "skip the jobs for another operating system, which otherwise fail")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "on a terminal, print every log line in place of the live tree")
	flags.StringVar(&f.reportFile, "report", "", "write the report, as JSON, to `FILE`")
	flags.BoolVar(&f.debugShell, "shell-on-failure", false, "open a shell in place of a step that fails, then offer to retry it")
	flags.BoolVar(&f.noBaseline, "no-baseline", false,
		"neither compare a failure with the job's last pass, nor keep a pass for that")
	f.selection.origin.registerOffline(cmd)
	f.selection.origin.registerQuota(cmd)
	f.node.register(cmd)
	f.machine.register(cmd)
	flags.IntVar(&f.selection.event.RetentionDays, "artifact-retention", localRetentionDays,
		"keep artifacts for at most this many `DAYS`")
	f.cacheQuota = cache.DefaultQuota
	flags.Var(&f.cacheQuota, "cache-quota", "most that the repository's caches may hold")
	f.format = formatFlag(cmd, "text", "json")
	return cmd
}

// check finds the mistakes in flags that need nothing read.
func (f *runFlags) check() error {
	hasTerminal := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
	if f.parallel < 1 {
		return errors.New("--parallel must be at least 1")
	}
	if f.debugShell && !hasTerminal {
		return errors.New("--shell-on-failure needs a terminal")
	}
	return checkArtifactRetention(f.selection.event.RetentionDays)
}

func checkArtifactRetention(days int) error {
	if days < 1 || days > maxRetentionDays {
		return fmt.Errorf("--artifact-retention must be from 1 to %d", maxRetentionDays)
	}
	return nil
}

// settings returns what the flags say about how jobs are run.
func (f *runFlags) settings(cmd *cobra.Command) (local.Settings, error) {
	if err := f.check(); err != nil {
		return local.Settings{}, err
	}
	secrets, err := f.selection.secrets.read(f.selection.resolve)
	if err != nil {
		return local.Settings{}, err
	}
	machine, err := f.machineSettings(cmd)
	if err != nil {
		return local.Settings{}, err
	}
	home, err := history.Home()
	if err != nil {
		return local.Settings{}, err
	}
	if f.reportFile != "" { // It is better to learn this now than after the run.
		if err := checkWritable(f.reportFile); err != nil {
			return local.Settings{}, fmt.Errorf("cannot write the report: %w", err)
		}
	}
	return local.Settings{
		Home:       home,
		Secrets:    secrets,
		Slots:      f.parallel,
		Machine:    machine,
		CacheQuota: int64(f.cacheQuota),
		NoBaseline: f.noBaseline,
	}, nil
}

func (f *runFlags) machineSettings(cmd *cobra.Command) (runner.Settings, error) {
	env, err := f.env.entries(f.selection.resolve)
	if err != nil {
		return runner.Settings{}, err
	}
	nodeConfig, err := f.node.config(f.selection.origin.offline)
	if err != nil {
		return runner.Settings{}, err
	}
	labels, err := parsePlatforms(f.selection.platforms)
	if err != nil {
		return runner.Settings{}, err
	}
	settings := runner.Settings{
		Env:       env,
		Node:      nodeConfig,
		Placement: runner.Placement{Labels: labels, SkipOtherOS: f.skipOtherOS},
	}
	if err := f.machine.apply(cmd, &settings, f.parallel); err != nil {
		return runner.Settings{}, err
	}
	return settings, nil
}

// checkWritable opens a file for writing, and leaves things as they were.
func checkWritable(path string) error {
	existed := exists(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil { // Windows removes no open file.
		return err
	}
	if existed {
		return nil
	}
	return os.Remove(path)
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	request, err := f.selection.request(args)
	if err != nil {
		return err
	}
	settings, err := f.settings(cmd)
	if err != nil {
		return err
	}
	settings.Policy, err = request.Project.Policy()
	if err != nil {
		return located(request.Project, err)
	}
	request.Actions, err = f.selection.origin.store(settings.Secrets)
	if err != nil {
		return err
	}
	defer request.Actions.Close()
	settings.Machine.Node.Policy = request.Actions.Policy

	selection, err := choose(cmd, request)
	if err != nil {
		return err
	}
	for _, candidate := range selection.Workflows {
		if candidate.Refusal != "" {
			tell("%s is not triggered: %s; --ignore-filters runs it anyway", candidate.Workflow.Location.Path, candidate.Refusal)
		}
	}
	if len(f.selection.jobs) > 0 && len(selection.Triggered()) == 0 {
		return exitUsage
	}
	return located(request.Project, f.execute(cmd.Context(), selection, settings))
}

// execute runs the selected workflows while showing them, and then prints the summary.
func (f *runFlags) execute(ctx context.Context, selection *local.Selection, settings local.Settings) error {
	out := os.Stdout
	if f.format.value == "json" {
		out = os.Stderr
	}
	var stream *tui.Stream
	settings.Observer = unobserved{}
	if f.verbose || f.debugShell || !isTerminal(out) || !tui.InForeground(out) {
		stream = tui.NewStream(out, styleFor(out))
		settings.Observer = stream
	}
	f.selection.origin.quiet.Store(stream == nil && isTerminal(os.Stderr))

	interrupts := catchInterrupts()
	defer interrupts.release()
	if f.debugShell {
		settings.Debugger = &debugger{stream: stream, interrupts: interrupts, turn: make(chan struct{}, 1)}
	}
	run, err := selection.Start(settings)
	if err != nil {
		return err
	}
	done := executeInView(run, interrupts, stream, out)

	fmt.Fprint(out, styleFor(out).Summary(done, run.Dir))
	if len(done.Artifacts) > 0 {
		fmt.Fprint(out, styleFor(out).Artifacts(done.Artifacts, downloadCommand(ctx, done.Number, run.StorageKey())))
	}
	err = f.writeReports(done)
	if interrupts.count.Load() > 0 {
		return exitInterrupted
	}
	if err != nil {
		return failed(err)
	}
	return exitCodeFor(done.Conclusion)
}

// unobserved is the observer of a run that is shown as a live tree, which looks for itself.
type unobserved struct{}

func (unobserved) LogGrew(string, string)      {}
func (unobserved) JobEnded(string, report.Job) {}

// executeInView executes a run while showing it, as a stream of lines if there is one and else as a live tree.
func executeInView(run *local.Run, interrupts *interrupts, stream *tui.Stream, out *os.File) *report.Report {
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

// downloadCommand returns the command that gets a run's artifacts.
// It names the repository unless that is the one which the command would find by itself in the working folder.
func downloadCommand(ctx context.Context, number int, key string) string {
	command := fmt.Sprintf("baton artifacts download --run %d", number)
	if here, err := storageKey(ctx, ".", ""); err == nil && here == key {
		return command
	}
	return command + " --repository " + key
}

// writeReports writes the report wherever the flags ask for it. A failure in one place does not keep it from the other.
func (f *runFlags) writeReports(done *report.Report) error {
	var failures []error
	if f.reportFile != "" {
		failures = append(failures, history.WriteReport(f.reportFile, done))
	}
	if f.format.value == "json" {
		failures = append(failures, writeJSON(os.Stdout, done))
	}
	return errors.Join(failures...)
}

// exitCodeFor returns how a command ends that has seen a run to its conclusion.
func exitCodeFor(conclusion result.Conclusion) error {
	if conclusion == result.Failure || conclusion == result.Cancelled {
		return exitFailure
	}
	return nil
}
