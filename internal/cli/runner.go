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
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

type runnerFlags struct {
	daemon.Config
	executor                 choice
	platforms                []string
	noDefaultLabels, builtIn bool
	env                      values
	machine                  machineFlags
	cluster                  clusterFlags
	node                     nodeFlags
	origin                   originFlags
	minFreeDisk              bytesize.Size
	check, started, complete string
	logging                  logFlags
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

Exit codes: 0 it was drained or has had its one job, 1 the server refuses it, 2 bad usage.`,
		Example: `  baton runner --labels gpu,a100 --health-check nvidia-smi
  baton runner --labels ubuntu-latest --slots 8 --executor docker --image ubuntu:24.04
  baton runner --slots 200 --executor kubernetes --pod-templates pods.yaml`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	hostname, _ := os.Hostname()
	f.executor = choice{"host", []string{"host", "docker", "kubernetes"}}
	f.minFreeDisk = 512 << 20
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Name, "name", hostname, "`NAME`, which no other runner of the server has")
	flags.StringSliceVar(&f.Labels, "labels", nil, "`LABELS` that jobs can ask for, besides self-hosted, the system and the architecture")
	flags.BoolVar(&f.noDefaultLabels, "no-default-labels", false, "have only the labels given")
	flags.StringVar(&f.Group, "group", "default", "runner `GROUP`")
	flags.IntVar(&f.Slots, "slots", 1, "run at most `N` jobs at once")
	flags.StringVar(&f.WorkDir, "work-dir", "", "`DIR` for workspaces and caches (default: runners/NAME in BATON_HOME)")
	flags.BoolVar(&f.Ephemeral, "ephemeral", false, "take one job, then exit")
	flags.Var(&f.executor, "executor", "where jobs run: on this machine unless they name a container, all in containers, or each in a pod")
	flags.StringVar(&f.Settings.Placement.Image, "image", "", "`IMAGE` for the jobs that name no container, with docker or kubernetes")
	flags.StringArrayVarP(&f.platforms, "platform", "P", nil, "`LABEL=IMAGE` has that label too, and runs its jobs in that image")
	f.env.fromEnviron = true
	f.env.register(cmd, "env", "", "environment variable for every step, as `NAME=VALUE`")
	f.machine.register(cmd)
	f.cluster.register(cmd)
	f.node.register(cmd)
	f.origin.registerOffline(cmd)
	cmd.Flag("offline").Usage = "fetch no Node and no image; use what is stored ($BATON_OFFLINE)"
	flags.StringVar(&f.check, "health-check", "", "shell `COMMAND`, such as nvidia-smi; while it fails, the runner gets no jobs")
	flags.DurationVar(&f.Health.Interval, "health-interval", time.Minute, "time between health checks; one also follows each job that fails")
	flags.Var(&f.minFreeDisk, "min-free-disk", "take no jobs while the work folder has less free")
	flags.StringVar(&f.started, "job-started-hook", "", "shell `COMMAND` to run before each job ($ACTIONS_RUNNER_HOOK_JOB_STARTED names a script)")
	flags.StringVar(&f.complete, "job-completed-hook", "", "shell `COMMAND` to run after each job ($ACTIONS_RUNNER_HOOK_JOB_COMPLETED names a script)")
	flags.DurationVar(&f.MaxOutage, "max-outage", 15*time.Minute, "how long jobs stay suspended for a server that cannot be reached")
	f.logging.register(cmd)
	flags.BoolVar(&f.builtIn, "built-in", false, "")
	cmd.Flag("built-in").Hidden = true
	return cmd
}

// shell returns the words that run a command or, failing that, the script that a variable of GitHub's runner names.
func shell(command, variable string) []string {
	switch script := os.Getenv(variable); {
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

// config lacks what only a runner that really starts has.
func (f *runnerFlags) config(cmd *cobra.Command) (c daemon.Config, err error) {
	c = f.Config
	settings := &c.Settings
	var errs [7]error
	settings.Node, errs[0] = f.node.config(f.origin.offline)
	settings.Node.Policy, errs[1] = downloadPolicy()
	settings.Env, errs[2] = f.env.entries(func(path string) string { return path })
	c.Settings.Placement.Labels, errs[3] = parsePlatforms(f.platforms)
	errs[4], errs[5] = f.machine.apply(cmd, settings), f.origin.offlineErr
	errs[6] = f.containers(cmd, &c)
	c.Health.Check = shell(f.check, "")
	c.Health.MinFreeDisk = int64(f.minFreeDisk)
	c.BeforeJob = shell(f.started, "ACTIONS_RUNNER_HOOK_JOB_STARTED")
	c.AfterJob = shell(f.complete, "ACTIONS_RUNNER_HOOK_JOB_COMPLETED")
	if f.builtIn && f.Labels == nil && host.OS() == sandbox.Linux {
		c.Labels = []string{"ubuntu-latest", "ubuntu-24.04", "ubuntu-22.04"}
	}
	if !f.noDefaultLabels {
		c.Labels = append(c.Labels, "self-hosted", host.OS(), host.Arch())
	}
	c.Labels = slices.DeleteFunc(matching.Normalize(slices.AppendSeq(c.Labels, maps.Keys(c.Settings.Placement.Labels))), func(label string) bool {
		return label == ""
	})
	if c.Ephemeral {
		c.Slots = 1
	}
	switch containers := f.executor.value != "host"; {
	case c.Name == "" || f.Slots < 1 || f.Slots > 1024:
		err = errors.New("a runner needs a --name, and from 1 to 1024 --slots")
	case c.Ephemeral && f.Slots > 1 && !f.builtIn:
		err = errors.New("an --ephemeral runner has one slot")
	case c.Kubernetes == nil && containers != (c.Settings.Placement.Image != ""):
		err = errors.New("--executor docker and --image go together; the image is for jobs that name no container")
	case containers && slices.Contains(slices.Collect(maps.Values(c.Settings.Placement.Labels)), runner.OnHost):
		err = errors.New("with --executor " + f.executor.value + ", no label can run on this machine")
	case c.Health.Interval < 10*time.Millisecond || c.MaxOutage < 0:
		err = errors.New("--health-interval must be at least 10ms, and --max-outage at least 0")
	}
	return c, cmp.Or(cmp.Or(errs[:]...), err)
}

// containers sets up what stands in for Docker, if anything does.
func (f *runnerFlags) containers(cmd *cobra.Command, c *daemon.Config) (err error) {
	hook := os.Getenv("ACTIONS_RUNNER_CONTAINER_HOOKS")
	c.Kubernetes, err = f.cluster.config(cmd, f.executor.value)
	switch {
	case err != nil:
	case c.Kubernetes != nil && (hook != "" || len(c.Settings.Devices) > 0):
		err = errors.New("--executor kubernetes takes neither a container hook nor --device")
	case c.Kubernetes != nil:
		c.Kubernetes.Image = c.Settings.Placement.Image
		c.Settings.Placement.Image = ""
		c.Labels = append(c.Labels, c.Kubernetes.Templates.Labels()...)
	case hook != "" && c.Slots > 1:
		err = errors.New("a container hook knows a job by its runner, so with ACTIONS_RUNNER_CONTAINER_HOOKS a runner has --slots 1")
	case hook != "":
		c.ContainerHook, err = hookclient.Command(hook)
		err = cmp.Or(sandbox.RefuseWindows(), err)
	}
	return err
}

func (f *runnerFlags) run(cmd *cobra.Command, _ []string) error {
	c, err := f.config(cmd)
	if err != nil {
		return err
	}
	if c.Endpoint, err = restclient.FromEnvironment(); err != nil {
		return err
	}
	secrecy.Shield(restclient.TokenVariable, actions.TokenVariable)
	home, homeErr := history.Home()
	if c.WorkDir == "" && homeErr != nil {
		return homeErr
	}
	c.WorkDir, err = filepath.Abs(cmp.Or(c.WorkDir, filepath.Join(home, "runners", url.PathEscape(c.Name))))
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.DeviceDir = filepath.Join(cmp.Or(home, c.WorkDir), "devices")
	c.Successor = f.builtIn
	c.Log = f.logging.logger("runner")
	c.Version = cmd.Root().Version
	c.Watchdog = []string{self, "watchdog", "--log-format", f.logging.format.value}
	r := daemon.New(c)
	if f.builtIn {
		go func() { // for as long as the server lives
			_, _ = io.Copy(io.Discard, os.Stdin)
			r.Orphan()
		}()
	}
	ctx, kill := context.WithCancel(cmd.Context())
	defer kill()
	defer onSignals(func(received os.Signal, count int) {
		if count > 1 || received == syscall.SIGQUIT {
			kill()
			return
		}
		c.Log.Info("draining; a second signal ends the jobs at once")
		r.Drain()
	})()
	return failed(r.Run(ctx))
}

// watchdogCommand is a runner's helper. Only Baton calls it.
func watchdogCommand() *cobra.Command {
	var logging logFlags
	cmd := &cobra.Command{
		Use:    "watchdog DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE) // it goes after its runner
			return failed(daemon.Watch(cmd.Context(), args[0], os.Stdin, os.Stdout, logging.logger("watchdog")))
		},
	}
	logging.register(cmd)
	return cmd
}

func parsePlatforms(pairs []string) (map[string]string, error) {
	targets := map[string]string{}
	for _, pair := range pairs {
		label, target, _ := strings.Cut(pair, "=")
		if label == "" || target == "" {
			return nil, fmt.Errorf("-P %s: expected LABEL=IMAGE or LABEL=%s", pair, runner.OnHost)
		}
		targets[strings.ToLower(label)] = target
	}
	return targets, nil
}
