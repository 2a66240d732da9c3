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
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The most entries that a run's page has in one list, the most findings, and the most jobs that one finding names.
const (
	maxListed   = 1000
	maxFindings = 100
	maxNamed    = 256
)

// first returns up to n of some things.
func first[T any](things []T, n int) []T { return things[:min(len(things), n)] }

// shownRun is one attempt of a run, with what its page shows besides.
type shownRun struct {
	query.Run
	// url is that of the run's latest attempt, and attempts is that attempt's number.
	url      string
	attempts int
	// withLogs says that the viewer may see what the jobs have written.
	withLogs bool
	// artifacts are the first of artifactCount.
	artifacts     []artifact.Artifact
	artifactCount int
	summaries     []jobSummaries
	// trimmed says that the run is too large for all its jobs' annotations and evidence to be at hand.
	trimmed bool
	// awaited are the environments for which a job needs a review.
	awaited []repos.Environment
}

func showRun(p *page, from source) error {
	run, err := from.run(p)
	if err != nil {
		return err
	}
	if run == nil {
		p.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return p.show(runPage(p, run))
}

func (r *shownRun) attemptURL() string {
	if r.Attempt == r.attempts {
		return r.url
	}
	return fmt.Sprint(r.url, "/attempts/", r.Attempt)
}

// controllable reports whether the viewer gets the buttons that change the run.
func (r *shownRun) controllable(p *page) bool {
	return p.may(access.Write) && r.Attempt == r.attempts
}

// jobURL returns the address of a job's page. A job that is only planned has none, and gets that of its run.
func (r *shownRun) jobURL(job *report.Job) string {
	if job.JobID == 0 {
		return r.attemptURL()
	}
	return fmt.Sprint(r.url, "/job/", job.JobID)
}

// failedURL leads to a line in the log of one of a finding's jobs or, with the line 0, to that job's own error.
// Names need not be unique, so it takes the job that fits the finding best.
func (r *shownRun) failedURL(f report.Finding, name string, line int64) string {
	const sameCause, samePlace, sameLog = 1, 2, 3
	url := r.attemptURL()
	best := 0
	for i, job := range r.Jobs {
		if job.Name != name || job.Cause == nil || *job.Cause != f.Cause {
			continue
		}
		fits := sameCause
		if job.Log == f.Log {
			fits = sameLog
		} else if job.Fault != nil && job.Fault.Location == f.Location {
			fits = samePlace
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
	if len(r.Jobs) != 1 {
		return true
	}
	only := r.Jobs[0]
	return only.Key != "" || only.Fault == nil || only.Fault.Cause != result.CauseConfig
}

// graph lays out the run's jobs. It opens the groups that the page's address lists under "open".
// Unless they are listed under "shut", it also opens the small groups, and those with a failure that are not too large.
func (r *shownRun) graph(p *page) *graph.Node {
	const mostJobs, mostChildrenIfFailed = 6, 16
	parameters := p.r.URL.Query()
	return graph.Of(r.Jobs, func(n *graph.Node) bool {
		byDefault := len(n.Jobs) <= mostJobs || len(n.Children) <= mostChildrenIfFailed && stateOfAll(n.Jobs) == failed
		return slices.Contains(parameters["open"], n.Key) || byDefault && !slices.Contains(parameters["shut"], n.Key)
	})
}

// toggleURL returns the page's address with an open group shut, or a shut one opened.
func toggleURL(p *page, n *graph.Node) string {
	parameters := p.r.URL.Query()
	for _, name := range []string{"open", "shut"} {
		parameters[name] = slices.DeleteFunc(parameters[name], func(key string) bool { return key == n.Key })
	}
	if n.Open {
		parameters.Add("shut", n.Key)
	} else {
		parameters.Add("open", n.Key)
	}
	return p.r.URL.EscapedPath() + "?" + parameters.Encode()
}

// labelOf returns a node's name without those of its callers.
func labelOf(n *graph.Node) string {
	job := n.Jobs[0]
	names := strings.Split(job.Name, " / ")
	callsBelow := strings.Count(job.Key, "/") - strings.Count(n.Key, "/")
	if n.Matrix || callsBelow >= len(names) {
		return n.ID
	}
	return names[len(names)-1-callsBelow]
}

// groupAside returns what stands at the right of a group's box: how its jobs are doing, and whether it is open.
func groupAside(n *graph.Node) string {
	if n.Open {
		return tally(n.Jobs) + " ▾"
	}
	return tally(n.Jobs) + " ▸"
}

// fitInBox shortens a label to the room that a box has beside its icon and its aside.
func fitInBox(n *graph.Node, label, aside string) string {
	const iconAndMargins, asideCharacter, labelCharacter = 50, 6, 6.8 // These are widths in pixels.
	const leastCharacters = 8
	room := n.Width - iconAndMargins - asideCharacter*utf8.RuneCountInString(aside)
	return fit(label, max(room*10/int(labelCharacter*10), leastCharacters))
}

// scale places moments between two others, as percentages for SVG.
type scale struct{ from, to time.Time }

func (s scale) at(moment time.Time) string { return s.width(s.from, moment, 0) }

// width returns the share of the scale between two moments, but no less than least. The zero time stands for the scale's end.
func (s scale) width(from, to time.Time, least float64) string {
	share := float64(cmp.Or(to, s.to).Sub(from)) / float64(max(s.to.Sub(s.from), 1))
	return fmt.Sprintf("%.2f%%", min(max(100*share, least), 100))
}

func (r *shownRun) scale() scale { return scale{from: r.Started.Time, to: endOf(r.Run.Run)} }

// hasSpan reports whether a job gets a line in the timeline.
// It does if it is running, or has ended in this attempt without being skipped.
func (r *shownRun) hasSpan(job *report.Job) bool {
	isRunning := !job.Started.IsZero() && job.Ended.IsZero()
	return isRunning || job.Ended.After(r.Started.Time) && job.Conclusion != result.Skipped
}

func spanLabel(name string, isCritical bool) string {
	if isCritical {
		return "◆ " + name
	}
	return name
}

func verdictOf(review store.Review) string {
	if review.Approved {
		return "approved"
	}
	return "rejected"
}

// endOf returns when a run ended or, if it is going on, the present.
func endOf(run store.Run) time.Time {
	if run.Status == store.Completed {
		return run.Updated.Time
	}
	return time.Now()
}

// remark is an annotation with the jobs that made it.
type remark struct {
	annotation result.Annotation
	jobs       []*report.Job
}

// remarks groups the annotations that are alike, and puts the errors first.
func (r *shownRun) remarks() []*remark {
	var all []*remark
	known := map[result.Annotation]*remark{}
	for i, job := range r.Jobs {
		for _, a := range job.Weighed() {
			a.Step = 0
			if known[a] == nil {
				known[a] = &remark{annotation: a}
				all = append(all, known[a])
			}
			known[a].jobs = append(known[a].jobs, &r.Jobs[i])
		}
	}
	order := []result.Severity{result.Error, result.Warning, result.Notice}
	slices.SortStableFunc(all, func(a, b *remark) int {
		return slices.Index(order, a.annotation.Severity) - slices.Index(order, b.annotation.Severity)
	})
	return all
}

// annotated is an annotation with the job that made it.
type annotated struct {
	annotation result.Annotation
	job        *report.Job
}

// annotations lists them job by job.
func (r *shownRun) annotations() []annotated {
	var all []annotated
	for i, job := range r.Jobs {
		for _, a := range job.Annotations {
			all = append(all, annotated{annotation: a, job: &r.Jobs[i]})
		}
	}
	return all
}

// spans returns the jobs that have a line in the timeline. Beyond maxListed, only those of the critical path do.
func (r *shownRun) spans(critical []*report.Job) (shown []*report.Job, total int) {
	for i := range r.Jobs {
		job := &r.Jobs[i]
		if !r.hasSpan(job) {
			continue
		}
		total++
		if total <= maxListed || slices.Contains(critical, job) {
			shown = append(shown, job)
		}
	}
	return shown, total
}

func placeOf(a result.Annotation) string {
	if a.File == "" || a.Line == 0 {
		return a.File
	}
	return fmt.Sprint(a.File, ":", a.Line)
}
