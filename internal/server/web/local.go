package web

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/query"
	"baton/internal/storage/artifact"
	"context"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
)

// LocalRuns is what the pages of `baton ui` need to know of a machine's own runs. Package local/ui implements it.
type LocalRuns interface {
	// List returns the runs of a repository, or with "" of all, the newest first.
	List(repository string) []query.Run
	// Run returns a run as it stands. Each job's History has all of its tries.
	Run(id int64) (query.Run, error)
	// ReadLog passes on the log of a try in blocks of whole lines, each with its first line's number.
	// It begins at a line, or somewhere before it.
	ReadLog(try report.Try, line int64, emit func(first int64, block []byte) error) error
	Artifacts(ctx context.Context, run query.Run) ([]artifact.Artifact, error)
	// ServeArtifact answers a request with an artifact's content. If it returns an error, it has written nothing.
	ServeArtifact(w http.ResponseWriter, r *http.Request, a artifact.Artifact) error
}

// LocalHandler returns the pages of `baton ui`. They show nothing to a browser until it has had the key in an address.
func LocalHandler(runs LocalRuns, key string) http.Handler {
	const run = "/runs/{run}"
	l := localSource{runs: runs, key: key}
	site := newSite(l.identify, slog.Default())
	site.route("GET /{$}", access.Read, l.listRuns)
	site.routeRuns(run, l)
	site.route("GET "+run+"/artifacts/{artifact}", access.Read, l.downloadArtifact)
	return site.guarded()
}

// localSource implements source for `baton ui`.
type localSource struct {
	runs LocalRuns
	key  string
}

// identify keeps out the machine's other users, and any web site that has pointed its name at loopback.
func (l localSource) identify(p *page) error {
	p.local = true
	// Cookies ignore the port, so each `baton ui` on a machine needs a name of its own.
	const digestLength = 8
	name := "baton_ui_" + access.Digest(l.key)[:digestLength]

	given := p.query("key")
	if cookie, err := p.r.Cookie(name); err == nil && given == "" {
		given = cookie.Value
	}
	if subtle.ConstantTimeCompare([]byte(given), []byte(l.key)) != 1 {
		return usererr.Unauthenticated.Errorf("open the address that 'baton ui' printed, with its key")
	}
	p.viewer.Role = access.Read
	p.setCookie(name, l.key, 0)
	return nil
}

func localRunURL(id int64) string { return fmt.Sprint("/runs/", id) }

func (l localSource) listRuns(p *page) error {
	if p.query("key") != "" { // The cookie has the key now, so it can leave the address bar.
		return p.redirect("/")
	}
	var list runList
	for _, run := range l.runs.List(p.query("repository")) {
		row := listedRun{Run: run.Run, url: localRunURL(run.ID), withCommit: true}
		for _, f := range run.Findings {
			if !slices.Contains(row.causes, f.Cause) {
				row.causes = append(row.causes, f.Cause)
			}
		}
		list.runs = append(list.runs, row)
	}
	return p.show(runsPage(p, list))
}

// findRun returns the path's run without its artifacts.
func (l localSource) findRun(p *page) (*shownRun, error) {
	run, err := l.runs.Run(p.number("run"))
	if err != nil {
		return nil, err
	}
	return &shownRun{Run: run, url: localRunURL(run.ID), attempts: 1, withLogs: true}, nil
}

func (l localSource) run(p *page) (*shownRun, error) {
	run, err := l.findRun(p)
	if err != nil {
		return nil, err
	}
	run.summaries = summariesWithin(run.Jobs)
	run.artifacts, err = l.runs.Artifacts(p.ctx, run.Run)
	if err != nil { // They are stored apart from the run, so the rest of its page is still right.
		run.Notices = append(run.Notices, report.Notice{Summary: "Its artifacts cannot be listed: " + err.Error()})
	}
	run.artifactCount = len(run.artifacts)
	return run, nil
}

func (l localSource) jobForLog(p *page) (*shownJob, error) { return l.job(p) }

func (l localSource) job(p *page) (*shownJob, error) {
	run, err := l.findRun(p)
	if err != nil {
		return nil, err
	}
	id := p.number("job")
	i := slices.IndexFunc(run.Jobs, func(job report.Job) bool { return job.JobID == id })
	if i < 0 || id == 0 {
		return nil, usererr.NotFound.Errorf("the run has no such job")
	}

	tries := run.Jobs[i].History
	job := &shownJob{Job: run.Jobs[i], run: run, try: len(tries)}
	if asked := p.number("try"); asked > 0 && asked < int64(job.try) {
		job.try = int(asked)
	}
	if job.try == 0 {
		return job, nil
	}

	try := tries[job.try-1]
	job.log = func(_ context.Context, line int64, emit func(first int64, block []byte) error) error {
		return l.runs.ReadLog(try, line, emit)
	}
	job.stream = func(_ context.Context, emit func([]byte) error) error {
		return l.runs.ReadLog(try, 1, func(_ int64, block []byte) error { return emit(block) })
	}
	job.growing = try.Conclusion == ""
	if job.try < len(tries) { // A local run keeps the steps of the last try only.
		job.Job.Job = result.Job{Conclusion: try.Conclusion, Fault: try.Fault, Started: try.Started, Ended: try.Ended}
	} else if job.Conclusion == "" { // The try has a fault if the job waits for its next one.
		job.Fault = try.Fault
	}
	return job, nil
}

func (l localSource) downloadArtifact(p *page) error {
	run, err := l.runs.Run(p.number("run"))
	if err != nil {
		return err
	}
	artifacts, err := l.runs.Artifacts(p.ctx, run)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(artifacts, func(a artifact.Artifact) bool { return a.ID == p.number("artifact") })
	if i < 0 {
		return usererr.NotFound.Errorf("run %d has no such artifact; it may have expired", run.ID)
	}
	return l.runs.ServeArtifact(p.w, p.r, artifacts[i])
}
