package local

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/local/coordinator"
	"baton/internal/local/history"
	"baton/internal/local/jobservice"
	"baton/internal/runner"
	"baton/internal/sandbox/devices"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/dockeropts"
	"baton/internal/sandbox/host"
	"baton/internal/source/git"
	"baton/internal/source/node"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Settings say how jobs run on this machine.
type Settings struct {
	Home string
	// Env is added to what jobs inherit.
	Secrets, Env map[string]string
	Slots        int
	Placement    runner.Placement
	Observer     coordinator.Observer
	// Node lacks only its ToolCache.
	Node       node.Config
	CacheQuota int64
	// Docker lacks its Env and what it borrows.
	Docker  docker.Config
	Policy  policy.Policy
	Limits  policy.Resources
	Devices map[devices.Kind][]string
	// Debugger may be nil.
	Debugger job.Debugger
	// NoBaseline has jobs neither keep the sketch of a pass nor be compared with one.
	NoBaseline bool
}

// Run is a selection in progress.
type Run struct {
	*coordinator.Coordinator
	// Dir holds the logs and, at the end, the report.
	Dir string

	report    report.Report
	place     *history.Run
	selection *Selection
	snapshot  *git.Snapshot
	node      *node.Finder
	services  *jobservice.Services
	passes    *history.Passes
	runner    runner.Runner
	// tidy clears up after killed runs.
	tidy func() error
	ctx  context.Context
	kill context.CancelCauseFunc
}

// Start plans the selection and queues its first jobs. The caller must call Execute.
func (s *Selection) Start(settings Settings) (*Run, error) {
	// What is wrong with the request is found before a run takes a number.
	_, err := s.start(0)
	if err == nil && len(s.Selection.Matrix) > 0 {
		_, err = s.preview(nil)
	}
	if err != nil {
		return nil, err
	}
	place, err := history.Begin(settings.Home)
	if err != nil {
		return nil, err
	}
	toolCache := ToolCache(place.Home)
	runs, err := s.start(place.Number)
	if err = cmp.Or(err, os.MkdirAll(toolCache, 0o777)); err != nil {
		return nil, errors.Join(err, place.End())
	}
	r := &Run{
		Dir:       place.Dir,
		place:     place,
		selection: s,
		report:    report.Report{Version: report.Version, Number: place.Number, Event: s.Event.Name, Started: time.Now()},
	}
	r.ctx, r.kill = context.WithCancelCause(context.Background())
	r.snapshot = s.Event.Repository.Snapshot(r.ctx, filepath.Join(place.WorkDir, "source"), place.Home)
	if slices.ContainsFunc(runs, usesActions) {
		r.snapshot.Take()
	}
	settings.Node.ToolCache = toolCache
	r.node = node.New(settings.Node)
	r.services = jobservice.New(jobservice.Config{
		Home:       place.Home,
		Retention:  time.Duration(s.Event.RetentionDays) * 24 * time.Hour,
		CacheQuota: settings.CacheQuota,
		StorageKey: s.Event.Repository.StorageKey,
	})
	name, _ := os.Hostname()
	settings.Placement.OS = host.OS()
	settings.Docker.Env = settings.Added()
	settings.Docker.Borrowed = sync.OnceValue(s.Event.Repository.Borrowed)
	executor := docker.New(settings.Docker, &host.Executor{
		WorkDir:     place.WorkDir,
		ToolCache:   toolCache,
		Environ:     append(runner.Environ(settings.Secrets), settings.Added()...),
		ReuseCopies: runtime.GOOS == "linux",
	})
	var tidying sync.Mutex
	r.tidy = func() error {
		tidying.Lock()
		defer tidying.Unlock()
		return place.Tidy(func(workDir string) error {
			host.EndStrays(workDir)
			return executor.Recover(workDir)
		})
	}
	// A killed run's locks are gone, but it may still hold devices, ports and names. Execute reports what cannot be tidied.
	executor.Ready = func() { _ = r.tidy() }
	pool := devices.NewPool(filepath.Join(place.Home, "devices"), settings.Devices, executor.Ready)
	allowance := runner.Allowance{
		Policy:        settings.Policy,
		Flags:         settings.Limits,
		Devices:       pool,
		GPUsInOptions: dockeropts.GPUsAskedFor,
	}
	r.runner = runner.Runner{
		Slots:     settings.Slots,
		Placement: settings.Placement,
		Allowance: allowance,
		Machine: job.Machine{
			Name:     cmp.Or(name, "local"),
			Executor: executor,
			Debugger: settings.Debugger,
			Source:   r.snapshot,
			Actions:  localActions{r.snapshot, s.Actions},
			Node:     r.node,
			Services: r.services,
		},
	}
	r.passes = history.OpenPasses(place.Home)
	if !settings.NoBaseline {
		r.runner.Machine.Passes = passes{r.passes, s.Event.Repository.StorageKey}
	}
	r.Coordinator = coordinator.New(coordinator.Config{
		Runs:     runs,
		Secrets:  expr.ObjectOf(settings.Secrets),
		LogDir:   place.Dir,
		Observer: settings.Observer,
	})
	return r, nil
}

// ToolCache returns RUNNER_TOOL_CACHE.
func ToolCache(home string) string { return filepath.Join(home, "tools") }

func usesActions(run coordinator.Run) bool {
	for _, w := range run.Workflow.WithCalled() {
		for _, job := range w.Jobs {
			for step := range workflow.Flatten(job.Steps) {
				if step.Kind == workflow.UsesStep {
					return true
				}
			}
		}
	}
	return false
}

// Added is the variables that the user asked for, which are all that containers get of this machine's.
func (s Settings) Added() (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		entries = append(entries, name+"="+s.Env[name])
	}
	return entries
}

// Kill ends every job at once, with no always() or post step.
func (r *Run) Kill(reason string) {
	r.Halt(reason)
	r.kill(plan.CancelFault(reason))
}

// Execute runs the jobs, stores the report and cleans up. An error concerns only the last two.
func (r *Run) Execute() (*report.Report, error) {
	tidied := make(chan error, 1)
	go func() { tidied <- r.tidy() }()
	r.runner.Serve(r.ctx, r.Coordinator)
	r.kill(nil)
	r.snapshot.Wait()
	r.node.Close()

	done := r.report
	done.Conclusion = r.Conclusion()
	done.Jobs = r.Jobs()
	done.Ended = time.Now()
	done.Findings = diagnose.Findings(done.Jobs)
	done.Notices = diagnose.Notices(done.Jobs)
	for _, notice := range r.selection.notices {
		done.Notices = append(done.Notices, report.Notice{Summary: notice, Jobs: []string{}})
	}
	// A matrix that comes from an output is known only now.
	if err := r.selection.checkMatrixSelection(r.Runs); err != nil && done.Conclusion == result.Success {
		finding := report.Finding{
			Cause:      result.CauseConfig,
			Confidence: report.Certain,
			Summary:    err.Error(),
			Jobs:       []string{},
			Evidence:   []string{},
		}
		done.Conclusion = result.Failure
		done.Findings = append(done.Findings, finding)
	}
	return &done, errors.Join(r.services.Close(), WriteReport(filepath.Join(r.Dir, history.ReportFile), &done), r.writeSummaries(done.Jobs), r.passes.Prune(), <-tidied, r.runner.Machine.Executor.Close(), r.place.End())
}

// WriteReport stores a report as JSON.
func WriteReport(path string, r *report.Report) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o666)
}

func (r *Run) writeSummaries(jobs []report.Job) error {
	var page strings.Builder
	for _, job := range jobs {
		heading := fmt.Sprintf("# %s\n\n", job.Name)
		for _, step := range job.Steps {
			if step.Summary != "" {
				page.WriteString(heading + strings.TrimRight(step.Summary, "\n") + "\n\n")
				heading = ""
			}
		}
	}
	if page.Len() == 0 {
		return nil
	}
	return os.WriteFile(filepath.Join(r.Dir, "summary.md"), []byte(page.String()), 0o666)
}
