package cli

import (
	"baton/internal/base/notify"
	"baton/internal/local/history"
	"baton/internal/runner"
	"baton/internal/runner/hookserver"
	"baton/internal/sandbox"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/kube"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// unknownWorker stands for the worker of a hook that some other program than GitHub's runner has started.
const unknownWorker = -1

type hookFlags struct {
	executor choice
	cluster  clusterFlags
	machine  machineFlags
	template string
	// keepFor is set only in the keeper, the process that holds a job's sandbox between requests.
	// It is the id of GitHub's worker process, or unknownWorker.
	keepFor int
}

func hookCommand() *cobra.Command {
	f := hookFlags{executor: oneOf("docker", "kubernetes")}
	cmd := &cobra.Command{
		Use:   "hook",
		Short: "Be the container hook of GitHub's own runner",
		Args:  cobra.NoArgs,
		RunE:  f.run,
		Long: `Answer one request of GitHub's runner, on standard input, with Baton's Docker or Kubernetes sandbox.
That runner needs a script: put these two lines in a file that ends in .sh, and name it in
ACTIONS_RUNNER_CONTAINER_HOOKS.

  #!/bin/bash
  exec baton hook --executor docker

The exit code is the step's own.`,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.executor, "executor", "where the containers run")
	f.machine.register(cmd)
	for _, name := range []string{"device", "container-daemon-socket", "image-quota"} { // These are up to GitHub's runner.
		cmd.Flag(name).Hidden = true
	}
	cmd.Flag("gpus").Usage = "give each pod `N` GPUs"
	f.cluster.register(cmd)
	flags.StringVar(&f.template, "template", "", "the `LABEL` of the pod template to use (default \"default\")")
	flags.StringVar(&f.cluster.pods.Image, "image", "", "`IMAGE` of the pod of a job that names no container")
	flags.IntVar(&f.keepFor, "keep-for", 0, "")
	cmd.Flag("keep-for").Hidden = true
	return cmd
}

func (f *hookFlags) run(cmd *cobra.Command, _ []string) error {
	home, err := history.Home()
	if err != nil {
		return err
	}
	keeper, err := f.keeper(cmd)
	if err != nil {
		return err
	}
	dir := hookserver.Dir(home, os.Getenv("RUNNER_NAME"))
	if f.keepFor != 0 {
		return f.keep(cmd.Context(), keeper, dir)
	}
	return answerRequest(cmd.Context(), dir)
}

// answerRequest passes the request on standard input to the keeper in dir, which it starts if there is none.
func answerRequest(ctx context.Context, dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	request, err := hookserver.ReadRequest(os.Stdin)
	if err != nil {
		return err
	}

	const signalBacklog = 64
	signals := make(chan sandbox.Signal, signalBacklog)
	release := onSignals(func(received os.Signal, _ int) {
		if received == os.Interrupt {
			signals <- sandbox.Interrupt
		} else {
			signals <- sandbox.Terminate
		}
	})
	defer release()

	keeperCommand := slices.Concat([]string{self}, os.Args[1:], []string{"--keep-for", strconv.Itoa(workerProcess())})
	code, err := hookserver.Call(ctx, dir, keeperCommand, request, signals)
	if err != nil {
		fmt.Println(hookserver.Annotation("error", "executor: "+err.Error()))
		return exitFailure
	}
	if code != 0 {
		return exitCode(code)
	}
	return nil
}

// workerProcess returns the id of this process's parent if that is GitHub's worker, and else unknownWorker.
func workerProcess() int {
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", os.Getppid()))
	if err != nil || !strings.HasPrefix(string(name), "Runner.Worker") {
		return unknownWorker
	}
	return os.Getppid()
}

func (f *hookFlags) keeper(cmd *cobra.Command) (*hookserver.Keeper, error) {
	pods, err := f.cluster.config(cmd, f.executor.value)
	if err != nil {
		return nil, err
	}
	var settings runner.Settings
	if err := f.machine.apply(cmd, &settings, 1); err != nil {
		return nil, err
	}
	_, isKnown := f.cluster.pods.Templates[strings.ToLower(f.template)]
	if f.template != "" && !isKnown {
		return nil, errors.New("--template names none of --pod-templates")
	}

	limits := settings.Limits
	return &hookserver.Keeper{
		Resources: sandbox.Resources{
			Memory:    limits.Memory,
			CPUs:      limits.CPUs,
			Processes: settings.Processes,
			GPUCount:  limits.GPUs,
		},
		Labels: []string{f.template},
		NewExecutor: func(workDir string) (sandbox.Executor, error) {
			if pods == nil {
				engine := docker.New(settings.Docker, &host.Executor{WorkDir: workDir})
				return engine, engine.Recover(workDir)
			}
			pods.Runner = os.Getenv("RUNNER_NAME")
			pods.Agent = settings.Docker.Agent
			pods.ToolsDir = filepath.Join(workDir, "tools")
			cluster, err := kube.Connect(*pods)
			if err != nil {
				return nil, err
			}
			return kube.Executor{Cluster: cluster, Dir: workDir}, cluster.Sweep(cmd.Context(), true)
		},
	}, nil
}

// keep serves a job's requests. It also ends with GitHub's worker, which may die before it has asked for the clean-up.
func (f *hookFlags) keep(ctx context.Context, keeper *hookserver.Keeper, dir string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	release := onSignals(func(os.Signal, int) { stop() })
	defer release()

	go func() { // It ends with ctx.
		for f.keepFor > 0 && notify.Sleep(ctx, time.Second) {
			if !exists(fmt.Sprint("/proc/", f.keepFor)) {
				stop()
			}
		}
	}()
	return failed(keeper.Serve(ctx, dir))
}
