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
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

type hookFlags struct {
	executor choice
	cluster  clusterFlags
	machine  machineFlags
	template string
	// keepFor is set in the keeper: the id of GitHub's worker process, or -1.
	keepFor int
}

func hookCommand() *cobra.Command {
	f := hookFlags{executor: choice{"docker", []string{"docker", "kubernetes"}}}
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
	for _, name := range []string{"device", "container-daemon-socket"} { // GitHub's runner says what to mount
		cmd.Flag(name).Hidden = true
	}
	cmd.Flag("gpus").Usage = "give each pod `N` GPUs"
	f.cluster.register(cmd)
	flags.StringVar(&f.template, "template", "", "the `LABEL` of the pod template to use (default \"default\")")
	flags.StringVar(&f.cluster.Image, "image", "", "`IMAGE` of the pod of a job that names no container")
	flags.IntVar(&f.keepFor, "keep-for", 0, "")
	cmd.Flag("keep-for").Hidden = true
	return cmd
}

func (f *hookFlags) run(cmd *cobra.Command, _ []string) error {
	home, homeErr := history.Home()
	self, selfErr := os.Executable()
	keeper, err := f.keeper(cmd)
	if err = cmp.Or(homeErr, selfErr, err); err != nil {
		return err
	}
	dir := hookserver.Dir(home, os.Getenv("RUNNER_NAME"))
	if f.keepFor != 0 {
		return f.keep(cmd.Context(), keeper, dir)
	}
	request, err := hookserver.ReadRequest(os.Stdin)
	if err != nil {
		return err
	}
	signals := make(chan sandbox.Signal, 64)
	defer onSignals(func(received os.Signal, _ int) {
		signals <- map[bool]sandbox.Signal{true: sandbox.Interrupt, false: sandbox.Terminate}[received == os.Interrupt]
	})()
	worker := -1
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", os.Getppid())); strings.HasPrefix(string(name), "Runner.Worker") {
		worker = os.Getppid()
	}
	code, err := hookserver.Call(cmd.Context(), dir, append(append([]string{self}, os.Args[1:]...), "--keep-for", strconv.Itoa(worker)), request, signals)
	if err != nil {
		fmt.Println(hookserver.Annotation("error", "executor: "+err.Error()))
		return exitFailure
	}
	return map[bool]error{true: exitCode(code)}[code != 0]
}

func (f *hookFlags) keeper(cmd *cobra.Command) (*hookserver.Keeper, error) {
	var settings runner.Settings
	pods, err := f.cluster.config(cmd, f.executor.value)
	if err = cmp.Or(err, f.machine.apply(cmd, &settings)); err != nil {
		return nil, err
	} else if _, known := f.cluster.Templates[strings.ToLower(f.template)]; f.template != "" && !known {
		return nil, errors.New("--template names none of --pod-templates")
	}
	limits := settings.Limits
	return &hookserver.Keeper{
		Resources: sandbox.Resources{Memory: limits.Memory, CPUs: limits.CPUs, GPUCount: limits.GPUs},
		Labels:    []string{f.template},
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

// keep also ends with GitHub's worker, which may die before it has asked for the clean-up.
func (f *hookFlags) keep(ctx context.Context, keeper *hookserver.Keeper, dir string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer onSignals(func(os.Signal, int) { stop() })()
	go func() { // it ends with ctx
		for f.keepFor > 0 && notify.Sleep(ctx, time.Second) {
			if !exists(fmt.Sprint("/proc/", f.keepFor)) {
				stop()
			}
		}
	}()
	return failed(keeper.Serve(ctx, dir))
}
