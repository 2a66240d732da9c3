package web

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path"
	"slices"
)

// Local has the pages of the runs that a machine has kept. Key must come once in an address.
type Local struct {
	Runs LocalRuns
	Key  string
}

// LocalRuns are the runs that a machine has kept.
type LocalRuns interface {
	Numbers() []int
	Report(number int) (report.Report, error)
}

// Handler returns them all.
func (l Local) Handler() http.Handler {
	site := newSite(l.identify, slog.Default())
	site.route("GET /{$}", access.Read, l.listRuns)
	site.routeRuns("/runs/{run}", l)
	return site.guarded()
}

// identify keeps out the machine's other users, and any web site that has pointed its name at loopback.
func (l Local) identify(p *page) error {
	name := "baton_ui_" + access.Digest(l.Key)[:8] // cookies ignore the port
	p.local = true
	if cookie, _ := p.r.Cookie(name); subtle.ConstantTimeCompare([]byte(cmp.Or(p.query("key"), cmp.Or(cookie, &http.Cookie{}).Value)), []byte(l.Key)) != 1 {
		return usererr.Unauthenticated.Errorf("open the address that 'baton ui' printed, with its key")
	}
	p.viewer.Role = access.Read
	p.setCookie(name, l.Key, 0)
	return nil
}

func (l Local) listRuns(p *page) error {
	var list runList
	if p.query("key") != "" {
		return p.redirect("/")
	}
	for _, number := range l.Runs.Numbers() {
		if run, err := l.read(number); err == nil { // one that is going on has no report
			row := listedRun{Run: run.Run.Run, url: run.url}
			for _, f := range run.Findings {
				if !slices.Contains(row.causes, f.Cause) {
					row.causes = append(row.causes, f.Cause)
				}
			}
			list.runs = append(list.runs, row)
		}
	}
	return p.show(runsPage(p, list))
}

func (l Local) run(p *page) (*shownRun, error) { return l.read(int(p.number("run"))) }

func (l Local) read(number int) (*shownRun, error) {
	r, err := l.Runs.Report(number)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, usererr.NotFound.Errorf("run %d is not kept, or has not ended", number)
	} else if err != nil {
		return nil, err
	}
	row := store.Run{
		ID:         int64(number),
		Number:     int64(number),
		Attempt:    1,
		Title:      r.Event,
		Event:      r.Event,
		Status:     store.Completed,
		Conclusion: r.Conclusion,
		Started:    database.At(r.Started),
		Updated:    database.At(r.Ended),
	}
	several := slices.ContainsFunc(r.Jobs, func(job report.Job) bool { return job.Workflow != r.Jobs[0].Workflow })
	for i := range r.Jobs {
		job := &r.Jobs[i]
		job.JobID = int64(i + 1)
		if !several {
			row.Title = job.Title
			row.Path = job.Workflow
			continue
		}
		prefix := path.Base(job.Workflow) + "/" // so that each workflow is a group
		job.Key = prefix + job.Key
		for k := range job.Needs {
			job.Needs[k] = prefix + job.Needs[k]
		}
	}
	return &shownRun{
		Run:      query.Run{Run: row, Findings: r.Findings, Notices: r.Notices, Jobs: r.Jobs},
		url:      fmt.Sprint("/runs/", number),
		attempts: 1,
		withLogs: true,
	}, nil
}

func (l Local) job(p *page) (*shownJob, error) {
	run, err := l.run(p)
	if err != nil || p.number("job") < 1 || p.number("job") > int64(len(run.Jobs)) {
		return nil, cmp.Or(err, usererr.NotFound.Errorf("the run has no such job"))
	}
	job := &shownJob{Job: run.Jobs[p.number("job")-1], run: run}
	if job.Log == "" {
		return job, nil
	}
	job.try = 1
	job.log = func(_ context.Context, _ int64, emit func(int64, []byte) error) error {
		file, err := os.Open(job.Log)
		if err != nil {
			return usererr.NotFound.Errorf("the job's log is gone")
		}
		defer file.Close()
		_, err = new(logs.Reader).Follow(file, 0, numbered(1, emit))
		return err
	}
	return job, nil
}
