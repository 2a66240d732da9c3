package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/cli/secrecy"
	"baton/internal/engine/matching"
	"baton/internal/local/history"
	"baton/internal/protocol/restclient"
	"baton/internal/runner"
	"baton/internal/runner/daemon"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"baton/internal/sandbox/host"
	"baton/internal/source/actions"
	"baton/internal/source/quota"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const (
	maxSlots            = 1024
	usualMinFreeDisk    = 512 << 20
	usualMaxOutage      = 15 * time.Minute
	leastHealthInterval = 10 * time.Millisecond
)

type runnerFlags struct {
	// given holds the flags that go into the runner's configuration as they are.
	given daemon.Config

	executor        choice
	platforms       []string
	noDefaultLabels bool
	// builtIn is set for the runner that `baton serve` starts.
	builtIn     bool
	env         values
	machine     machineFlags
	cluster     clusterFlags
	node        nodeFlags
	origin      originFlags
	minFreeDisk bytesize.Size
	mirrorQuota bytesize.Size
	logging     logFlags

	// These are shell commands.
	healthCheck string
	beforeJob   string
	afterJob    string
}

func runnerCommand() *cobra.Command { return new(runnerFlags).command() }

func (f *runnerFlags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runner",
		Short: "Run a server's jobs on this machine",
		Long: `Run the jobs of the server at $BATON_SERVER on this machine. It needs a token with the role
runner, in $BATON_TOKEN or in the file $BATON_TOKEN_FILE, and only dials out.

SIGTERM or Ctrl-C drains it: it takes no more jobs, and exits when those in hand are done.
A second one ends them at once, and the server retries them elsewhere.

Exit codes: 0 it was drained or has had its one job, 1 the server refuses it, 2 bad usage,
134 (SIGABRT) it crashed.`,
		Example: `  baton runner --labels gpu,a100 --health-check nvidia-smi
  baton runner --labels ubuntu-latest --slots 8 --executor docker --image ubuntu:24.04
  baton runner --slots 200 --executor kubernetes --pod-templates pods.yaml`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.register(cmd)
	return cmd
}

func (f *runnerFlags) register(cmd *cobra.Command) {
	hostname, _ := os.Hostname() // Without one, --name is needed.
	f.executor = oneOf("host", "docker", "kubernetes")
	f.minFreeDisk = usualMinFreeDisk
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.given.Name, "name", hostname, "`NAME`, which no other runner of the server has")
	flags.StringSliceVar(&f.given.Labels, "labels", nil,
		"`LABELS` that jobs can ask for, besides self-hosted, the system and the architecture")
	flags.BoolVar(&f.noDefaultLabels, "no-default-labels", false, "have only the labels given")
	flags.StringVar(&f.given.Group, "group", "default", "runner `GROUP`")
	flags.IntVar(&f.given.Slots, "slots", 1, "run at most `N` jobs at once")
	flags.StringVar(&f.given.WorkDir, "work-dir", "", "`DIR` for workspaces and caches (default: runners/NAME in BATON_HOME)")
	flags.BoolVar(&f.given.Ephemeral, "ephemeral", false, "take one job, then exit")

	flags.Var(&f.executor, "executor",
		"where jobs run: on this machine unless they name a container, all in containers, or each in a pod")
	flags.StringVar(&f.given.Settings.Placement.Image, "image", "",
		"`IMAGE` for the jobs that name no container, with docker or kubernetes")
	flags.StringArrayVarP(&f.platforms, "platform", "P", nil, "`LABEL=IMAGE` has that label too, and runs its jobs in that image")
	f.env.registerEnv(cmd)
	f.machine.register(cmd)
	f.cluster.register(cmd)
	f.node.register(cmd)
	f.origin.registerOffline(cmd)
	cmd.Flag("offline").Usage = "fetch no Node and no image; use what is stored ($BATON_OFFLINE)"

	f.origin.registerQuota(cmd)
	f.mirrorQuota = quota.DefaultMirrors
	flags.Var(&f.mirrorQuota, "mirror-quota", "most that the mirrors of repositories may take; 0 keeps them all")

	flags.StringVar(&f.healthCheck, "health-check", "",
		"shell `COMMAND`, such as nvidia-smi; while it fails, the runner gets no jobs")
	flags.DurationVar(&f.given.Health.Interval, "health-interval", time.Minute,
		"time between health checks; one also follows each job that fails")
	flags.Var(&f.minFreeDisk, "min-free-disk", "take no jobs while the work folder has less free")
	flags.StringVar(&f.beforeJob, "job-started-hook", "",
		"shell `COMMAND` to run before each job ($ACTIONS_RUNNER_HOOK_JOB_STARTED names a script)")
	flags.StringVar(&f.afterJob, "job-completed-hook", "",
		"shell `COMMAND` to run after each job ($ACTIONS_RUNNER_HOOK_JOB_COMPLETED names a script)")
	flags.DurationVar(&f.given.MaxOutage, "max-outage", usualMaxOutage,
		"how long jobs stay suspended for a server that cannot be reached")
	f.logging.register(cmd)
	flags.BoolVar(&f.builtIn, "built-in", false, "")
	cmd.Flag("built-in").Hidden = true
}

// shell returns the words that run a command or, failing that, the script that a variable of GitHub's runner names.
func shell(command, variable string) []string {
	script := os.Getenv(variable)
	switch {
	case command != "" && runtime.GOOS == "windows":
		return []string{"cmd", "/d", "/s", "/c", `"` + command + `"`}
	case command != "":
		return []string{"sh", "-c", command}
	case strings.HasSuffix(script, ".ps1"):
		return []string{"pwsh", "-File", script}
	case script != "":
		return []string{"bash", "-e", script}
	}
	return nil
}

// config returns what the flags say, and checks it. Only a runner that really starts needs completeConfig too.
func (f *runnerFlags) config(cmd *cobra.Command) (daemon.Config, error) {
	c := f.given
	if err := f.applySettings(cmd, &c.Settings); err != nil {
		return daemon.Config{}, err
	}
	if err := f.applyContainers(cmd, &c); err != nil {
		return daemon.Config{}, err
	}
	if err := f.check(c); err != nil {
		return daemon.Config{}, err
	}

	c.Labels = f.allLabels(c)
	c.Health.Check = shell(f.healthCheck, "")
	c.Health.MinFreeDisk = int64(f.minFreeDisk)
	c.Quotas = daemon.Quotas{Mirrors: int64(f.mirrorQuota), Actions: int64(f.origin.quota)}
	c.BeforeJob = shell(f.beforeJob, "ACTIONS_RUNNER_HOOK_JOB_STARTED")
	c.AfterJob = shell(f.afterJob, "ACTIONS_RUNNER_HOOK_JOB_COMPLETED")
	if c.Ephemeral {
		c.Slots = 1
	}
	return c, nil
}

// applySettings adds how jobs are run on this machine.
func (f *runnerFlags) applySettings(cmd *cobra.Command, settings *runner.Settings) error {
	var err error
	settings.Node, err = f.node.config(f.origin.offline)
	if err != nil {
		return err
	}
	settings.Node.Policy, err = downloadPolicy()
	if err != nil {
		return err
	}
	settings.Env, err = f.env.entries(asGiven)
	if err != nil {
		return err
	}
	settings.Placement.Labels, err = parsePlatforms(f.platforms)
	if err != nil {
		return err
	}
	if err := f.machine.apply(cmd, settings, f.given.Slots); err != nil {
		return err
	}
	return f.origin.offlineErr
}

// applyContainers sets up what stands in for Docker, if anything does: Kubernetes, or a container hook.
func (f *runnerFlags) applyContainers(cmd *cobra.Command, c *daemon.Config) error {
	hook := os.Getenv("ACTIONS_RUNNER_CONTAINER_HOOKS")
	pods, err := f.cluster.config(cmd, f.executor.value)
	if err != nil {
		return err
	}
	if pods != nil {
		if hook != "" || len(c.Settings.Devices) > 0 {
			return errors.New("--executor kubernetes takes neither a container hook nor --device")
		}
		c.Kubernetes = pods
		c.Kubernetes.Image = c.Settings.Placement.Image
		c.Settings.Placement.Image = ""
		c.Labels = append(c.Labels, pods.Templates.Labels()...)
		return nil
	}

	if hook == "" {
		return nil
	}
	if c.Slots > 1 {
		return errors.New("a container hook knows a job by its runner, " +
			"so with ACTIONS_RUNNER_CONTAINER_HOOKS a runner has --slots 1")
	}
	if err := sandbox.RefuseWindows(); err != nil {
		return err
	}
	c.ContainerHook, err = hookclient.Command(hook)
	return err
}

// check finds the flags that are out of range, or that do not go together.
func (f *runnerFlags) check(c daemon.Config) error {
	allInContainers := f.executor.value != "host"
	hasImage := c.Settings.Placement.Image != ""
	someLabelOnHost := slices.Contains(slices.Collect(maps.Values(c.Settings.Placement.Labels)), runner.OnHost)
	switch {
	case c.Name == "" || c.Slots < 1 || c.Slots > maxSlots:
		return fmt.Errorf("a runner needs a --name, and from 1 to %d --slots", maxSlots)
	case c.Ephemeral && c.Slots > 1 && !f.builtIn:
		return errors.New("an --ephemeral runner has one slot")
	case c.Kubernetes == nil && allInContainers != hasImage:
		return errors.New("--executor docker and --image go together; the image is for jobs that name no container")
	case allInContainers && someLabelOnHost:
		return errors.New("with --executor " + f.executor.value + ", no label can run on this machine")
	case c.Health.Interval < leastHealthInterval || c.MaxOutage < 0:
		return fmt.Errorf("--health-interval must be at least %v, and --max-outage at least 0", leastHealthInterval)
	}
	return nil
}

// allLabels returns the runner's labels together with the default ones and those of -P.
func (f *runnerFlags) allLabels(c daemon.Config) []string {
	labels := c.Labels
	if f.builtIn && f.given.Labels == nil && host.OS() == sandbox.Linux {
		labels = []string{"ubuntu-latest", "ubuntu-24.04", "ubuntu-22.04"}
	}
	if !f.noDefaultLabels {
		labels = append(labels, "self-hosted", host.OS(), host.Arch())
	}
	labels = slices.AppendSeq(labels, maps.Keys(c.Settings.Placement.Labels))
	return slices.DeleteFunc(matching.Normalize(labels), func(label string) bool { return label == "" })
}

// completeConfig adds the server, the folders and the log. It also takes the tokens out of the environment.
func (f *runnerFlags) completeConfig(cmd *cobra.Command, c *daemon.Config) error {
	var err error
	c.Endpoint, err = restclient.FromEnvironment()
	if err != nil {
		return err
	}
	secrecy.Shield(restclient.TokenVariable, actions.TokenVariable)

	home, err := history.Home()
	if err != nil && c.WorkDir == "" { // With --work-dir, a runner can do without a home.
		return err
	}
	c.WorkDir, err = filepath.Abs(cmp.Or(c.WorkDir, filepath.Join(home, "runners", url.PathEscape(c.Name))))
	if err != nil {
		return err
	}
	c.DeviceDir = filepath.Join(cmp.Or(home, c.WorkDir), "devices")

	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.Watchdog = []string{self, "watchdog", "--log-format", f.logging.format.value}
	c.Successor = f.builtIn
	c.Log = f.logging.logger("runner")
	c.Version = cmd.Root().Version
	return nil
}

func (f *runnerFlags) run(cmd *cobra.Command, _ []string) error {
	c, err := f.config(cmd)
	if err != nil {
		return err
	}
	if err := f.completeConfig(cmd, &c); err != nil {
		return err
	}

	r := daemon.New(c)
	if f.builtIn {
		go func() { // The server holds the other end of standard input for as long as it lives.
			_, _ = io.Copy(io.Discard, os.Stdin)
			r.Orphan()
		}()
	}
	ctx, kill := context.WithCancel(cmd.Context())
	defer kill()
	release := onSignals(func(received os.Signal, count int) {
		if count > 1 || received == syscall.SIGQUIT {
			kill()
			return
		}
		c.Log.Info("draining; a second signal ends the jobs at once")
		r.Drain()
	})
	defer release()
	return failed(r.Run(ctx))
}
