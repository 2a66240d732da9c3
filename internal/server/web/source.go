package web

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/artifact"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"slices"
)

// This file makes a Server the source of the runs and the jobs that its pages show.

func runURL(run store.Run) string {
	return fmt.Sprintf("/%s/actions/runs/%d", run.Repository, run.ID)
}

// repositoryName returns the OWNER/NAME in the page's path.
func (p *page) repositoryName() string { return p.r.PathValue("owner") + "/" + p.r.PathValue("repo") }

// findRun returns the latest attempt of the path's run, if the viewer may see as much of its repository as wanted.
func (s *Server) findRun(p *page, wanted repos.Exposure) (repos.Repository, store.Run, error) {
	repository, err := s.Repositories.Named(p.ctx, p.repositoryName())
	// This comes before the error, so that a stranger cannot tell a private repository from none.
	if refusal := p.caller().RequireSight(repository, repos.PublicRuns); refusal != nil {
		return repos.Repository{}, store.Run{}, refusal
	}
	if err != nil {
		return repos.Repository{}, store.Run{}, err
	}

	run, err := s.Runs.Run(p.ctx, repository, p.number("run"))
	if usererr.KindOf(err) == usererr.NotFound {
		return repos.Repository{}, store.Run{}, usererr.NotFound.Errorf("%s has no such run", repository.Name)
	}
	if err != nil {
		return repos.Repository{}, store.Run{}, err
	}
	if err := p.caller().RequireSight(repository, wanted); err != nil {
		return repos.Repository{}, store.Run{}, err
	}
	return repository, run, nil
}

func (s *Server) run(p *page) (*shownRun, error) {
	repository, latest, err := s.findRun(p, repos.PublicRuns)
	if err != nil {
		return nil, err
	}
	attempt, err := s.Runs.Attempt(p.ctx, latest, int(p.number("attempt")))
	if err != nil {
		return nil, err
	}
	read := s.Runs.Outline
	if p.isRefresh() {
		read = s.Runs.RecentOutline
	}
	outline, err := read(p.ctx, attempt)
	if err != nil {
		return nil, err
	}
	if outline.IsLarge() {
		p.tag = outline.Tag
		if p.r.Header.Get("Baton-Seen") == p.tag {
			return nil, nil
		}
	}
	if err := p.takeTurn(p.turns.runs); err != nil {
		return nil, err
	}

	run := &shownRun{Run: outline.Run, url: runURL(latest), attempts: latest.Attempt, trimmed: outline.Trimmed}
	run.withLogs = p.caller().Sees(repository, repos.PublicLogs)
	if !run.withLogs {
		run.withhold()
		return run, nil
	}
	run.summaries, err = s.summariesOfRun(p.ctx, outline)
	if err != nil {
		return nil, err
	}
	ofRun := artifact.Filter{RunKey: store.RunKey(latest.ID)}
	run.artifacts, run.artifactCount, err = s.Artifacts.Find(p.ctx, ofRun, database.Page{Limit: maxListed})
	if err != nil {
		return nil, err
	}
	run.awaited, err = s.Runs.AwaitedEnvironments(p.ctx, attempt)
	if err != nil {
		return nil, err
	}
	return run, nil
}

// withhold leaves of a run only what no job has written.
func (r *shownRun) withhold() {
	r.Notices = nil
	r.Reviews = nil
	r.trimmed = false
	r.Findings = slices.Clone(r.Findings) // Other viewers share these lists.
	r.Jobs = slices.Clone(r.Jobs)
	for i, f := range r.Findings {
		r.Findings[i] = report.Finding{
			Cause:        f.Cause,
			Confidence:   f.Confidence,
			Jobs:         f.Jobs,
			Legs:         f.Legs,
			Consequences: f.Consequences,
			Summary:      "Sign in to see why",
		}
	}
	for i, job := range r.Jobs {
		r.Jobs[i].Job = result.Job{Conclusion: job.Conclusion, Started: job.Started, Ended: job.Ended}
		r.Jobs[i].Reason = ""
	}
}

func (s *Server) jobForLog(p *page) (*shownJob, error) {
	_, latest, err := s.findRun(p, repos.PublicLogs)
	if err != nil {
		return nil, err
	}
	stored, err := s.Runs.JobOfRunForLogs(p.ctx, latest, p.number("job"))
	if err != nil {
		return nil, err
	}
	return s.withLog(p, latest, stored, report.Job{JobID: stored.Row.ID, Name: stored.Row.Facts.Name}), nil
}

func (s *Server) job(p *page) (*shownJob, error) {
	_, latest, err := s.findRun(p, repos.PublicLogs)
	if err != nil {
		return nil, err
	}
	stored, err := s.Runs.JobOfRun(p.ctx, latest, p.number("job"))
	if err != nil {
		return nil, err
	}
	described, err := s.Runs.DescribeJob(p.ctx, stored)
	if err != nil {
		return nil, err
	}
	job := s.withLog(p, latest, stored, described)
	job.run.Run, err = s.Runs.Around(p.ctx, stored.Attempt, described)
	if err != nil {
		return nil, err
	}
	job.summaries, err = s.Runs.Summaries(p.ctx, stored)
	if err != nil {
		return nil, err
	}
	if job.try == 0 {
		return job, nil
	}

	try := stored.Tries[job.try-1]
	if job.try < len(stored.Tries) {
		job.Job.Job = try.Result
	} else if !job.growing && job.Conclusion == "" { // The job waits for its next try.
		job.Fault = try.Result.Fault
		job.Steps = try.Result.Steps
	}
	return job, nil
}

// withLog returns a job with the log of the try that the page asks for, or else of its last.
func (s *Server) withLog(p *page, latest store.Run, stored query.Job, described report.Job) *shownJob {
	job := &shownJob{
		Job: described,
		run: &shownRun{Run: query.Run{Run: stored.Attempt}, url: runURL(latest), attempts: latest.Attempt, withLogs: true},
		try: len(stored.Tries),
	}
	if asked := p.number("try"); asked > 0 && asked < int64(job.try) {
		job.try = int(asked)
	}
	if job.try > 0 {
		try := stored.Tries[job.try-1]
		job.log = s.logOf(try)
		job.stream = func(ctx context.Context, emit func([]byte) error) error { return s.Runs.StreamLog(ctx, try, 0, emit) }
		job.logSize = try.LogSize
		job.growing = try.Ended.IsZero()
	}
	return job
}

func (s *Server) logOf(try store.Lease) logReader {
	return func(ctx context.Context, line int64, emit func(first int64, block []byte) error) error {
		offset, number, err := s.Runs.LocateLine(ctx, try, line)
		if err != nil {
			return err
		}
		return s.Runs.ReadLog(ctx, try, offset, numbered(number, emit))
	}
}

func (s *Server) downloadArtifact(p *page) error {
	_, run, err := s.findRun(p, repos.PublicLogs)
	if err != nil {
		return err
	}
	upload, found, err := s.Artifacts.Get(p.ctx, artifact.Filter{RunKey: store.RunKey(run.ID)}, p.number("artifact"))
	if err != nil {
		return err
	}
	if !found {
		return usererr.NotFound.Errorf("run %d has no such artifact; it may have expired", run.ID)
	}
	return p.redirect(s.Authority.SignDownload(p.r, upload.Path()))
}
