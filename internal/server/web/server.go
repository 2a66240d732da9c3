package web

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/api"
	"baton/internal/server/forges"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// Server has the pages of `baton serve`.
type Server struct {
	*api.API
	// Routes is the API's handler.
	Routes http.Handler
	// Provider may be nil.
	Provider *Provider
}

// Handler returns them all.
func (s Server) Handler() http.Handler {
	const run = "/{owner}/{repo}/actions/runs/{run}"
	site := newSite(s.identify, s.Log)
	site.route("GET /{$}", "", s.listRuns)
	site.route("GET /{owner}/{repo}", "", func(p *page) error {
		return p.redirect("/?repository=" + url.QueryEscape(p.r.PathValue("owner")+"/"+p.r.PathValue("repo")))
	})
	site.routeRuns(run, s)
	site.route("GET "+run+"/attempts/{attempt}", "", func(p *page) error { return showRun(p, s) })
	site.route("GET "+run+"/artifacts/{artifact}", "", s.download)
	site.route("GET /dispatch", access.Write, s.dispatchForm)
	site.route("GET /fleet", access.Read, s.fleet)
	site.route("GET /insights", access.Read, s.insights)
	site.route("GET /settings", access.Admin, s.settings)
	site.route("POST /-/do/{action}", access.Read, s.do)
	site.route("GET "+forges.SetupPath, "", s.newApp)
	site.route("GET /login", "", func(p *page) error { return p.show(loginPage(p, s.Provider != nil, ""), nil) })
	site.route("POST /login", "", s.signIn)
	site.route("POST /logout", "", s.signOut)
	if s.Provider != nil {
		site.route("GET /-/oidc/start", "", s.startLogin)
		site.route("GET /-/oidc/callback", "", s.finishLogin)
	}
	return site.guarded()
}

func runURL(run store.Run) string {
	return fmt.Sprintf("/%s/actions/runs/%d", run.Repository, run.ID)
}

// exposure is how much of a repository the viewer may see.
func (p *page) exposure(r repos.Repository) repos.Exposure {
	if p.may(access.Read) {
		return repos.PublicLogs
	}
	return r.Public
}

// find returns the latest attempt of the path's run. A stranger cannot tell a private one from none.
func (s Server) find(p *page) (repos.Repository, store.Run, error) {
	repository, err := repos.RepositoryNamed(p.ctx, s.DB, p.r.PathValue("owner")+"/"+p.r.PathValue("repo"))
	if !p.may(access.Read) && (err != nil || repository.Public == repos.PublicNothing) {
		return repository, store.Run{}, errSignIn
	}
	run, runErr := store.RunByID(p.ctx, s.DB, p.number("run"))
	if usererr.KindOf(runErr) == usererr.NotFound || runErr == nil && run.RepositoryID != repository.ID {
		runErr = usererr.NotFound.Errorf("%s has no such run", repository.Name)
	}
	return repository, run, cmp.Or(err, runErr)
}

func (s Server) run(p *page) (*shownRun, error) {
	repository, latest, err := s.find(p)
	if err != nil {
		return nil, err
	}
	attempt, err := latest.At(p.ctx, s.DB, int(p.number("attempt")))
	if err != nil {
		return nil, err
	}
	run := &shownRun{url: runURL(latest), attempts: latest.Attempt, withLogs: p.exposure(repository) == repos.PublicLogs}
	run.Run, err = query.Of(p.ctx, s.Scheduler, attempt)
	if !run.withLogs {
		run.withhold()
		return run, err
	}
	var own database.Filter
	own.Add("run_key = ?", store.RunKey(latest.ID))
	artifacts, _, artifactsErr := s.Artifacts.Find(p.ctx, own, database.Page{})
	awaited, awaitedErr := query.Awaited(p.ctx, s.DB, attempt)
	run.artifacts = artifacts
	run.awaited = awaited
	return run, cmp.Or(err, artifactsErr, awaitedErr)
}

// withhold leaves of a run only what no job has written.
func (r *shownRun) withhold() {
	r.Notices = nil
	r.Reviews = nil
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

func (s Server) job(p *page) (*shownJob, error) {
	repository, latest, err := s.find(p)
	if err != nil || p.exposure(repository) != repos.PublicLogs {
		return nil, cmp.Or(err, errSignIn)
	}
	rows, err := store.Jobs(p.ctx, s.DB, `id = $1 AND run_id = $2`, p.number("job"), latest.ID)
	row, err := database.First(rows, err, usererr.NotFound.Errorf("run %d has no such job", latest.ID))
	if err != nil {
		return nil, err
	}
	attempt, attemptErr := latest.At(p.ctx, s.DB, row.RunAttempt)
	leases, err := row.Attempts(p.ctx, s.DB)
	described, jobErr := query.Job(p.ctx, s.Scheduler, attempt, row, leases)
	around, aroundErr := query.Around(p.ctx, s.Scheduler, attempt, described)
	job := &shownJob{
		Job: described,
		run: &shownRun{Run: around, url: runURL(latest), attempts: latest.Attempt, withLogs: true},
	}
	job.try = min(cmp.Or(int(p.number("try")), len(leases)), len(described.History))
	if job.try > 0 {
		lease := leases[job.try-1]
		job.growing = lease.Ended.IsZero()
		if job.try < len(leases) {
			job.Job.Job = lease.Result
		} else if !job.growing && job.Conclusion == "" { // it waits for its next try
			job.Fault = lease.Result.Fault
			job.Steps = lease.Result.Steps
		}
		job.log = func(ctx context.Context, line int64, emit func(int64, []byte) error) error {
			offset, number, err := s.Logs.Locate(ctx, lease.Log(), line)
			if err != nil {
				return err
			}
			return s.Logs.Read(ctx, lease.Log(), offset, numbered(number, emit))
		}
	}
	return job, cmp.Or(attemptErr, jobErr, aroundErr, err)
}

func (s Server) download(p *page) error {
	repository, run, err := s.find(p)
	if err != nil || p.exposure(repository) != repos.PublicLogs {
		return cmp.Or(err, errSignIn)
	}
	var wanted database.Filter
	wanted.Add("run_key = ?", store.RunKey(run.ID))
	wanted.Add("id = ?", p.number("artifact"))
	found, _, err := s.Artifacts.Find(p.ctx, wanted, database.Page{})
	a, err := database.First(found, err, usererr.NotFound.Errorf("run %d has no such artifact; it may have expired", run.ID))
	if err != nil {
		return err
	}
	return p.redirect(s.Authority.SignDownload(p.r, a.Path()))
}
