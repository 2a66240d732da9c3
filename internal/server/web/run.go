package web

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/server/web/graph"
	"baton/internal/storage/artifact"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// source finds the run or the job that a page's path names, if the viewer may see it.
type source interface {
	identify(*page) error
	run(*page) (*shownRun, error)
	job(*page) (*shownJob, error)
}

func (s site) routeRuns(run string, from source) {
	s.route("GET "+run, "", func(p *page) error { return showRun(p, from) })
	for path, handle := range map[string]func(*page, *shownJob) error{
		"":         showJob,
		"/lines":   showLines,
		"/search":  showMatches,
		"/log.txt": downloadLog,
		"/follow":  func(p *page, job *shownJob) error { return follow(p, from, job) },
	} {
		s.route("GET "+run+"/job/{job}"+path, "", func(p *page) error {
			job, err := from.job(p)
			if err != nil {
				return err
			}
			return handle(p, job)
		})
	}
}

type shownRun struct {
	query.Run
	url       string
	attempts  int
	withLogs  bool
	artifacts []artifact.Artifact
	awaited   []repos.Environment
}

func showRun(p *page, from source) error {
	run, err := from.run(p)
	if err != nil {
		return err
	}
	return p.show(runPage(p, run), nil)
}

func (r *shownRun) attemptURL() string {
	if r.Attempt == r.attempts {
		return r.url
	}
	return fmt.Sprint(r.url, "/attempts/", r.Attempt)
}

func (r *shownRun) controllable(p *page) bool {
	return p.may(access.Write) && r.Attempt == r.attempts
}

// jobURL is the run's own for a job that is only planned.
func (r *shownRun) jobURL(job *report.Job) string {
	if job.JobID == 0 {
		return r.attemptURL()
	}
	return fmt.Sprint(r.url, "/job/", job.JobID)
}

// failedURL leads to a line of a finding's job, or with 0 to its own error. Names need not be unique, so it takes the job that fits best.
func (r *shownRun) failedURL(f report.Finding, name string, line int64) string {
	url := r.attemptURL()
	best := 0
	for i, job := range r.Jobs {
		if job.Name != name || job.Cause == nil || *job.Cause != f.Cause {
			continue
		}
		fits := 1
		if job.Log == f.Log {
			fits = 3
		} else if job.Fault != nil && job.Fault.Location == f.Location {
			fits = 2
		}
		if fits > best {
			url = r.jobURL(&r.Jobs[i])
			best = fits
		}
	}
	if line == 0 {
		return url
	}
	return lineURL(url+"?", line)
}

// consequenceURL leads to a job that failed because another had. Its cause need not be that of the finding.
func (r *shownRun) consequenceURL(name string) string {
	for i, job := range slices.Backward(r.Jobs) {
		if job.Name == name && job.Conclusion == result.Failure && len(job.Needs) > 0 {
			return r.jobURL(&r.Jobs[i])
		}
	}
	return r.attemptURL()
}

// repeatable is false for a run whose one job stands for a file that is not valid.
func (r *shownRun) repeatable() bool {
	return len(r.Jobs) != 1 || r.Jobs[0].Key != "" || r.Jobs[0].Fault == nil || r.Jobs[0].Fault.Cause != result.CauseConfig
}

// graph opens the groups that the address names and, unless it says otherwise, the small ones and those with a failure.
func (r *shownRun) graph(p *page) *graph.Node {
	const small, mostIfRed = 6, 16
	query := p.r.URL.Query()
	return graph.Of(r.Jobs, func(n *graph.Node) bool {
		usual := len(n.Jobs) <= small || len(n.Children) <= mostIfRed && stateOfAll(n.Jobs) == failed
		return slices.Contains(query["open"], n.Key) || usual && !slices.Contains(query["shut"], n.Key)
	})
}

func toggleURL(p *page, n *graph.Node) string {
	query := p.r.URL.Query()
	for _, name := range []string{"open", "shut"} {
		query[name] = slices.DeleteFunc(query[name], func(key string) bool { return key == n.Key })
	}
	query.Add(map[bool]string{true: "shut", false: "open"}[n.Open], n.Key)
	return p.r.URL.EscapedPath() + "?" + query.Encode()
}

// labelOf is a node's name without those of its callers.
func labelOf(n *graph.Node) string {
	names := strings.Split(n.Jobs[0].Name, " / ")
	depth := strings.Count(n.Key, "/")
	if below := strings.Count(n.Jobs[0].Key, "/") - depth; !n.Matrix && len(names) > below {
		return names[len(names)-1-below]
	}
	return n.ID
}

// scale places moments between two, as SVG percentages.
type scale struct{ from, to time.Time }

func (s scale) at(moment time.Time) string { return s.width(s.from, moment, 0) }

func (s scale) width(from, to time.Time, least float64) string {
	share := float64(cmp.Or(to, s.to).Sub(from)) / float64(max(s.to.Sub(s.from), 1))
	return fmt.Sprintf("%.2f%%", min(max(100*share, least), 100))
}

func (r *shownRun) scale() scale { return scale{r.Started.Time, endOf(r.Run.Run)} }

func endOf(run store.Run) time.Time {
	if run.Status == store.Completed {
		return run.Updated.Time
	}
	return time.Now()
}

// remark is an annotation with the jobs that made it.
type remark struct {
	result.Annotation
	jobs []*report.Job
}

// remarks groups the annotations, the errors first.
func (r *shownRun) remarks() (all []*remark) {
	known := map[result.Annotation]*remark{}
	for i, job := range r.Jobs {
		for _, a := range job.Weighed() {
			a.Step = 0
			if known[a] == nil {
				known[a] = &remark{Annotation: a}
				all = append(all, known[a])
			}
			known[a].jobs = append(known[a].jobs, &r.Jobs[i])
		}
	}
	order := []result.Severity{result.Error, result.Warning, result.Notice}
	slices.SortStableFunc(all, func(a, b *remark) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	return all
}

func placeOf(a result.Annotation) string {
	if a.File == "" || a.Line == 0 {
		return a.File
	}
	return fmt.Sprint(a.File, ":", a.Line)
}
