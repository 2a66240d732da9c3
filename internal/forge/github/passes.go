package github

import (
	"baton/internal/engine/diagnose/baseline"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// listedRuns is how many of a branch's runs are asked for. Some may be of forks that have a branch of the same name.
	listedRuns = 20
	// triedRuns is how many of those are searched for a job, which the latest may have skipped.
	triedRuns = 3
)

// workflowRun is described at https://docs.github.com/rest/actions/workflow-runs.
type workflowRun struct {
	ID         int64     `json:"id"`
	WorkflowID int64     `json:"workflow_id"`
	Branch     string    `json:"head_branch"`
	Created    time.Time `json:"created_at"`
	Repository struct {
		ID int64 `json:"id"`
	} `json:"repository"`
	HeadRepository struct {
		ID int64 `json:"id"`
	} `json:"head_repository"`
}

// branch is a branch of the run's repository or of a fork.
type branch struct {
	repositoryID int64
	name         string
}

// passFinder finds the last pass of each job of one run. It asks for nothing twice, and for nothing that it does not need.
type passFinder struct {
	// reader gives up quickly, since a run can be explained without its last pass.
	reader        *Reader
	run           func() (workflowRun, error)
	defaultBranch func() (string, error)
	runs          map[branch][]workflowRun
	// jobs holds each list of jobs by its route.
	jobs map[string][]job
	// stopped is set once a request has failed in a way that the next would too.
	stopped bool
}

func (r *Reader) newPassFinder(ctx context.Context) *passFinder {
	impatient := &Reader{Run: r.Run, Token: r.Token, Policy: r.Policy.Impatient()}
	f := &passFinder{reader: impatient, runs: map[branch][]workflowRun{}, jobs: map[string][]job{}}
	f.run = sync.OnceValues(func() (workflowRun, error) {
		var run workflowRun
		if err := impatient.get(ctx, fmt.Sprint("/actions/runs/", r.Run.ID), &run); err != nil {
			return workflowRun{}, err
		}
		return run, nil
	})
	f.defaultBranch = sync.OnceValues(func() (string, error) {
		var repository struct {
			DefaultBranch string `json:"default_branch"`
		}
		if err := impatient.get(ctx, "", &repository); err != nil {
			return "", err
		}
		return repository.DefaultBranch, nil
	})
	return f
}

// sketch returns the sketch of a job's last pass, or nil. Problem, if not empty, tells the user why there is none.
func (f *passFinder) sketch(ctx context.Context, failed job) (sketch *baseline.Sketch, problem string) {
	if f.stopped {
		return nil, ""
	}
	passed, err := f.find(ctx, failed)
	if err != nil {
		return nil, f.stop(err)
	}
	if passed == nil {
		return nil, ""
	}

	sketch, err = f.read(ctx, passed)
	if isRefused(err) {
		return nil, "The log of an earlier run is not there any more" + notCompared
	}
	if err != nil {
		return nil, f.stop(err)
	}
	return sketch, ""
}

// notCompared ends each notice about a last pass that is missing.
const notCompared = ", so not every job was compared with its last pass."

// stop ends the search for passes after an error, and returns what to tell the user. A refusal needs no notice.
func (f *passFinder) stop(err error) string {
	f.stopped = true
	if isRefused(err) {
		return ""
	}
	return "Earlier runs could not be read" + notCompared
}

func (f *passFinder) read(ctx context.Context, passed *job) (*baseline.Sketch, error) {
	file, err := f.reader.fetchLog(ctx, passed.ID)
	if err != nil {
		return nil, fmt.Errorf("fetch the log of job %d: %w", passed.ID, err)
	}
	defer file.remove()
	log := baseline.NewLog()
	if err := file.copyTo(log); err != nil {
		return nil, fmt.Errorf("read the log of job %d: %w", passed.ID, err)
	}
	return log.Sketch(), nil
}

// find looks in the run's earlier attempts, then in earlier runs of its branch, and then in those of the default branch.
func (f *passFinder) find(ctx context.Context, failed job) (*job, error) {
	if failed.Attempt > 1 {
		earlier := func(j job) bool { return j.Attempt < failed.Attempt }
		route := fmt.Sprintf("/actions/runs/%d/jobs?filter=all", f.reader.Run.ID)
		passed, err := f.among(ctx, route, failed.Name, earlier)
		if passed != nil || err != nil {
			return passed, err
		}
	}

	run, err := f.run()
	if err != nil {
		return nil, fmt.Errorf("read the run: %w", err)
	}
	passed, err := f.onBranch(ctx, run, branch{repositoryID: run.HeadRepository.ID, name: run.Branch}, failed.Name)
	if passed != nil || err != nil {
		return passed, err
	}

	trunk, err := f.defaultBranch()
	if err != nil {
		return nil, fmt.Errorf("find the default branch: %w", err)
	}
	return f.onBranch(ctx, run, branch{repositoryID: run.Repository.ID, name: trunk}, failed.Name)
}

func (f *passFinder) onBranch(ctx context.Context, run workflowRun, b branch, name string) (*job, error) {
	earlier, err := f.successes(ctx, run, b)
	if err != nil {
		return nil, fmt.Errorf("list the runs of %s: %w", b.name, err)
	}
	for _, candidate := range earlier {
		passed, err := f.among(ctx, fmt.Sprintf("/actions/runs/%d/jobs", candidate.ID), name, func(job) bool { return true })
		if passed != nil || err != nil {
			return passed, err
		}
	}
	return nil, nil
}

// successes returns the last few runs of the same workflow that succeeded on a branch before a run, the latest first.
func (f *passFinder) successes(ctx context.Context, run workflowRun, b branch) ([]workflowRun, error) {
	if known, asked := f.runs[b]; asked || b.name == "" {
		return known, nil
	}

	query := url.Values{
		"branch":                {b.name},
		"status":                {"success"},
		"created":               {"<=" + run.Created.UTC().Format(time.RFC3339)},
		"exclude_pull_requests": {"true"}, // This leaves out a field of each run, and no run.
		"per_page":              {strconv.Itoa(listedRuns)},
	}
	var page struct {
		Runs []workflowRun `json:"workflow_runs"`
	}
	route := fmt.Sprintf("/actions/workflows/%d/runs?%s", run.WorkflowID, query.Encode())
	if err := f.reader.get(ctx, route, &page); err != nil {
		return nil, err
	}

	runs := slices.DeleteFunc(page.Runs, func(other workflowRun) bool {
		return other.ID == run.ID || other.Created.After(run.Created) || other.HeadRepository.ID != b.repositoryID
	})
	slices.SortStableFunc(runs, func(a, b workflowRun) int { return b.Created.Compare(a.Created) })
	f.runs[b] = runs[:min(len(runs), triedRuns)]
	return f.runs[b], nil
}

// among searches the jobs at a route for those that have a name, have passed, and count. It returns that of the last attempt.
func (f *passFinder) among(ctx context.Context, route, name string, counts func(job) bool) (*job, error) {
	jobs, asked := f.jobs[route]
	if !asked {
		var err error
		jobs, err = pages(ctx, f.reader, route, func(page jobsPage) []job { return page.Jobs })
		if err != nil {
			return nil, fmt.Errorf("list the jobs of an earlier run: %w", err)
		}
		f.jobs[route] = jobs
	}

	var last *job
	for i, j := range jobs {
		if j.Name == name && j.Conclusion == "success" && counts(j) && (last == nil || j.Attempt > last.Attempt) {
			last = &jobs[i]
		}
	}
	return last, nil
}
