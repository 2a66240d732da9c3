package local

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/local/coordinator"
	"baton/internal/local/history"
	"baton/internal/local/jobservice"
	"baton/internal/runner"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/host"
	"baton/internal/source/git"
	"baton/internal/source/node"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Settings say how a run's jobs are run on this machine.
type Settings struct {
	Home    string
	Secrets map[string]string
	Slots   int
	Machine runner.Settings
	Policy  policy.Policy
	// CacheQuota is the most that the repository's caches may hold.
	CacheQuota int64
	Observer   coordinator.Observer
	// Debugger may be nil.
	Debugger job.Debugger
	// NoBaseline has jobs neither keep the sketch of a pass nor be compared with one.
	NoBaseline bool
}

// Run is a selection in progress.
type Run struct {
	// Dir holds the logs and, at the end, the report.
	Dir string

	selection   *Selection
	slots       int
	place       *history.Run
	planners    []*plan.Planner
	coordinator *coordinator.Coordinator

	runner   *runner.Runner
	supplies runner.Supplies
	executor *docker.Executor
	snapshot *git.Snapshot
	services *jobservice.Services
	passes   *history.Passes

	// described is the part of the report that is known from the start.
	described report.Report
	// changes is the value for report.Checkout.Changes. It may be read once compared is closed.
	changes  string
	compared chan struct{}

	// tidying lets one clearing-up after killed runs go on at a time.
	tidying sync.Mutex
	// ctx ends when every job must die.
	ctx  context.Context
	kill context.CancelCauseFunc
}

// Start plans the selection and queues its first jobs. The caller must call Execute.
func (s *Selection) Start(settings Settings) (*Run, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	place, err := history.Begin(settings.Home)
	if err != nil {
		return nil, err
	}
	planners, err := s.start(place.Number)
	if err != nil {
		return nil, errors.Join(err, place.End())
	}
	if err := os.MkdirAll(ToolCache(place.Home), 0o777); err != nil {
		return nil, errors.Join(fmt.Errorf("make the tool cache: %w", err), place.End())
	}

	r := &Run{
		Dir:       place.Dir,
		selection: s,
		slots:     settings.Slots,
		described: s.describe(place.Number),
		place:     place,
		planners:  planners,
	}
	r.ctx, r.kill = context.WithCancelCause(context.Background())
	r.compareTree()
	r.snapshot = s.request.Event.Repository.Snapshot(r.ctx, filepath.Join(place.WorkDir, "source"), place.Home)
	if slices.ContainsFunc(planners, usesActions) {
		r.snapshot.Take()
	}

	name := RunnerName()
	r.equip(name, settings)
	r.coordinator = coordinator.New(coordinator.Config{
		Planners:   planners,
		Policy:     settings.Policy,
		Secrets:    expr.ObjectOf(settings.Secrets),
		RunnerName: name,
		JobMemory:  settings.Machine.Limits.Memory,
		LogDir:     place.Dir,
		Observer:   settings.Observer,
	})
	return r, nil
}

// RunnerName returns what reports call the runner inside `baton run`.
func RunnerName() string {
	hostname, _ := os.Hostname() // The name is only for people to read.
	return cmp.Or(hostname, "local")
}

// check finds what is wrong with the request, before a run takes a number.
func (s *Selection) check() error {
	if _, err := s.start(0); err != nil {
		return err
	}
	if len(s.request.Selection.Matrix) == 0 {
		return nil
	}
	_, err := s.preview(nil)
	return err
}

// equip gives the run its runner, and what a server would supply to that.
func (r *Run) equip(name string, settings Settings) {
	home := r.place.Home
	event := r.selection.request.Event
	settings.Machine.Docker.Ledger = docker.Ledger(filepath.Join(home, "images"))
	r.runner = runner.New(runner.Config{
		Name:         name,
		Settings:     settings.Machine,
		Withheld:     settings.Secrets,
		ToolCache:    ToolCache(home),
		DeviceDir:    filepath.Join(home, "devices"),
		CountedKinds: runner.CountedKinds(settings.Policy),
		// A killed run's locks are gone, but it may still hold devices, ports and names.
		ClearUp:  func() { _ = r.tidy() }, // Execute reports what cannot be tidied.
		Debugger: settings.Debugger,
	})
	r.executor = r.runner.DockerExecutor(runner.Workspace{
		Dir:         r.place.WorkDir,
		Borrowed:    sync.OnceValue(event.Repository.Borrowed),
		ReuseCopies: runtime.GOOS == "linux",
	})
	r.services = jobservice.New(jobservice.Config{
		Home:       home,
		Retention:  time.Duration(event.RetentionDays) * 24 * time.Hour,
		CacheQuota: settings.CacheQuota,
		StorageKey: event.Repository.StorageKey,
	})
	r.passes = history.OpenPasses(home)

	r.supplies = runner.Supplies{
		Executor: r.executor,
		Source:   r.snapshot,
		Actions:  localActions{r.snapshot, r.selection.request.Actions},
		Services: r.services,
	}
	if !settings.NoBaseline {
		r.supplies.Passes = passes{files: r.passes, storageKey: event.Repository.StorageKey}
	}
}

// tidy clears up after runs that were killed.
func (r *Run) tidy() error {
	r.tidying.Lock()
	defer r.tidying.Unlock()
	return r.place.Tidy(func(workDir string) error {
		host.EndStrays(workDir)
		return r.executor.Recover(workDir)
	})
}

// trimStores keeps the actions and images within their quotas, and removes what killed downloads have left.
func (r *Run) trimStores() error {
	return errors.Join(
		r.selection.request.Actions.Tidy(),
		node.RemoveUnfinished(ToolCache(r.place.Home)),
		r.executor.TrimImages(context.Background(), filepath.Dir(r.place.WorkDir)),
	)
}

// ToolCache returns RUNNER_TOOL_CACHE.
func ToolCache(home string) string { return filepath.Join(home, "tools") }

func usesActions(planner *plan.Planner) bool {
	for _, w := range planner.Workflow().WithCalled() {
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

// StorageKey returns the name under which the run's artifacts and caches are kept.
func (r *Run) StorageKey() string {
	event := r.selection.request.Event
	return event.Repository.StorageKey(event.Server, r.described.Checkout.Repository)
}

// Jobs describes every job as it stands now, in the order of the files.
func (r *Run) Jobs() []report.Job { return r.coordinator.Jobs() }

// Cancel winds the run down, as GitHub would. The reason completes "Cancelled ...".
func (r *Run) Cancel(reason string) { r.coordinator.Cancel(reason) }

// Kill ends every job at once, with no always() or post step.
func (r *Run) Kill(reason string) {
	r.coordinator.Halt(reason)
	r.kill(plan.CancelFault(reason))
}

// Execute runs the jobs, stores the report and cleans up. An error concerns only the last two.
func (r *Run) Execute() (*report.Report, error) {
	tidied := make(chan error, 1)
	go func() { tidied <- r.tidy() }()
	var recording sync.WaitGroup
	jobsRunning, jobsEnded := context.WithCancel(context.Background())
	recording.Go(func() { r.recordProgress(jobsRunning) })

	r.coordinator.Serve(r.slots, func(lease runner.Lease) result.Job {
		return r.runner.Run(r.ctx, lease, r.supplies)
	})
	jobsEnded()
	recording.Wait()
	r.awaitComparison()
	r.kill(nil)
	<-r.compared
	r.snapshot.Wait()
	r.runner.Close()

	done := r.conclude()
	return done, errors.Join(
		r.noteArtifacts(done),
		r.services.Close(),
		r.place.SaveReport(done),
		r.writeSummaries(done.Jobs),
		r.passes.Prune(),
		<-tidied,
		r.executor.Close(),
		r.trimStores(),
		r.place.End(),
	)
}

// conclude returns the report of a run whose jobs have all ended.
func (r *Run) conclude() *report.Report {
	done := r.soFar()
	done.Conclusion = r.coordinator.Conclusion()
	done.Ended = time.Now()
	done.Findings, done.Notices = drive.Explain(done.Jobs, r.selection.notices)

	// A matrix that comes from an output is known only now.
	if err := r.selection.checkMatrixSelection(r.planners); err != nil && done.Conclusion == result.Success {
		done.Conclusion = result.Failure
		done.Findings = append(done.Findings, report.Finding{
			Cause:      result.CauseConfig,
			Confidence: report.Certain,
			Summary:    err.Error(),
			Jobs:       []string{},
			Evidence:   []string{},
		})
	}
	return done
}

// noteArtifacts adds to a report the artifacts that its jobs have uploaded.
func (r *Run) noteArtifacts(done *report.Report) error {
	uploaded, err := r.services.Uploaded(context.Background(), r.StorageKey())
	if err != nil {
		return fmt.Errorf("list the run's artifacts: %w", err)
	}
	for _, a := range uploaded {
		done.Artifacts = append(done.Artifacts, report.Artifact{Name: a.Name, Size: a.Size})
	}
	return nil
}

// writeSummaries gathers the steps' summaries in one file, if there are any.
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
