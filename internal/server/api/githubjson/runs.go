package githubjson

import (
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/source/git"
	"cmp"
	"strings"
	"time"
)

// Run is GitHub's workflow run.
type Run struct {
	ID              int64              `json:"id"`
	Name            string             `json:"name"`
	DisplayTitle    string             `json:"display_title"`
	Path            string             `json:"path"`
	WorkflowID      int64              `json:"workflow_id"`
	Number          int64              `json:"run_number"`
	Attempt         int                `json:"run_attempt"`
	Event           string             `json:"event"`
	Status          store.Status       `json:"status"`
	Conclusion      *result.Conclusion `json:"conclusion"`
	HeadBranch      string             `json:"head_branch"`
	HeadSHA         string             `json:"head_sha"`
	HeadCommit      Commit             `json:"head_commit"`
	Actor           User               `json:"actor"`
	TriggeringActor User               `json:"triggering_actor"`
	Repository      Repository         `json:"repository"`
	HeadRepository  Repository         `json:"head_repository"`
	PullRequests    []Pull             `json:"pull_requests"`
	Created         *time.Time         `json:"created_at"`
	Started         *time.Time         `json:"run_started_at"`
	Updated         *time.Time         `json:"updated_at"`

	URL                string  `json:"url"`
	HTMLURL            string  `json:"html_url"`
	JobsURL            string  `json:"jobs_url"`
	LogsURL            string  `json:"logs_url"`
	ArtifactsURL       string  `json:"artifacts_url"`
	CancelURL          string  `json:"cancel_url"`
	RerunURL           string  `json:"rerun_url"`
	WorkflowURL        string  `json:"workflow_url"`
	PreviousAttemptURL *string `json:"previous_attempt_url"`
}

// Pull is how a run describes its pull request.
type Pull struct {
	Number int  `json:"number"`
	Head   Side `json:"head"`
	Base   Side `json:"base"`
}

// Side is a pull request's head or base.
type Side struct {
	Ref string `json:"ref"`
	SHA string `json:"sha"`
}

// RunPage is the address of a run's.
func (s Site) RunPage(r store.Run) string { return s.page(r.Repository, "/actions/runs/%d", r.ID) }

// Commit is how a run and a push describe one.
type Commit struct {
	ID        string `json:"id"`
	TreeID    string `json:"tree_id"`
	Message   string `json:"message"`
	Timestamp string `json:"timestamp"`
	Author    Author `json:"author"`
}

// Author is a commit's.
type Author struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// CommitOf describes one.
func CommitOf(c git.Commit) Commit {
	return Commit{c.ID, c.Tree, c.Message, c.Time, Author{c.AuthorName, c.AuthorEmail}}
}

// Run describes one attempt.
func (s Site) Run(repository repos.Repository, r store.Run) Run {
	url := s.api(repository.Name, "/actions/runs/%d", r.ID)
	run := Run{
		ID:              r.ID,
		Name:            r.Name,
		DisplayTitle:    r.Title,
		Path:            r.Path,
		WorkflowID:      r.WorkflowID,
		Number:          r.Number,
		Attempt:         r.Attempt,
		Event:           r.Event,
		Status:          r.Status,
		Conclusion:      orNull(r.Conclusion),
		HeadBranch:      r.Branch(),
		HeadSHA:         r.HeadSHA(),
		HeadCommit:      CommitOf(r.Head),
		Actor:           user(r.Actor),
		TriggeringActor: user(r.TriggeringActor),
		Repository:      s.Repository(repository),
		HeadRepository:  s.Repository(repository),
		PullRequests:    []Pull{},
		Created:         stored(r.Created),
		Started:         stored(r.Started),
		Updated:         stored(r.Updated),
		URL:             url,
		HTMLURL:         s.RunPage(r),
		JobsURL:         url + "/jobs",
		LogsURL:         url + "/logs",
		ArtifactsURL:    url + "/artifacts",
		CancelURL:       url + "/cancel",
		RerunURL:        url + "/rerun",
		WorkflowURL:     s.api(repository.Name, "/actions/workflows/%d", r.WorkflowID),
	}
	if p := r.Pull; p != nil && p.Fork { // as on GitHub, it then lists no pull request
		owner, name, _ := strings.Cut(p.HeadRepository, "/")
		run.HeadRepository = Repository{
			ID:       p.HeadRepositoryID,
			Name:     name,
			FullName: p.HeadRepository,
			Owner:    user(owner),
			Fork:     true,
		}
		if strings.EqualFold(p.HeadRepository, repository.Name) { // a stranger's push to Gitea must not pass for a branch
			run.HeadRepository = Repository{Fork: true}
		}
	} else if p != nil {
		run.PullRequests = []Pull{{p.Number, Side{p.Branch, p.HeadSHA}, Side{p.Base, p.BaseSHA}}}
	}
	if r.Attempt > 1 {
		run.PreviousAttemptURL = new(s.api(repository.Name, "/actions/runs/%d/attempts/%d", r.ID, r.Attempt-1))
	}
	return run
}

// Job is GitHub's.
type Job struct {
	ID           int64              `json:"id"`
	RunID        int64              `json:"run_id"`
	RunAttempt   int                `json:"run_attempt"`
	Name         string             `json:"name"`
	WorkflowName string             `json:"workflow_name"`
	HeadBranch   string             `json:"head_branch"`
	HeadSHA      string             `json:"head_sha"`
	Status       store.Status       `json:"status"`
	Conclusion   *result.Conclusion `json:"conclusion"`
	Created      *time.Time         `json:"created_at"`
	Started      *time.Time         `json:"started_at"`
	Completed    *time.Time         `json:"completed_at"`
	Steps        []Step             `json:"steps"`
	Labels       []string           `json:"labels"`
	RunnerID     *int64             `json:"runner_id"`
	RunnerName   *string            `json:"runner_name"`
	URL          string             `json:"url"`
	HTMLURL      string             `json:"html_url"`
	RunURL       string             `json:"run_url"`
}

// Step is GitHub's.
type Step struct {
	Number     int                `json:"number"`
	Name       string             `json:"name"`
	Status     store.Status       `json:"status"`
	Conclusion *result.Conclusion `json:"conclusion"`
	Started    *time.Time         `json:"started_at"`
	Completed  *time.Time         `json:"completed_at"`
}

// Job describes one by the last of its leases.
func (s Site) Job(r store.Run, j store.Job, leases []store.Lease) Job {
	job := Job{
		ID:           j.ID,
		RunID:        r.ID,
		RunAttempt:   j.RunAttempt,
		Name:         j.Facts.Name,
		WorkflowName: r.Name,
		HeadBranch:   r.Branch(),
		HeadSHA:      r.HeadSHA(),
		Status:       j.Status,
		Conclusion:   orNull(j.Conclusion),
		Created:      stored(j.Created),
		Started:      stored(j.Created),
		Completed:    stored(j.Completed),
		Steps:        []Step{},
		Labels:       append([]string{}, j.Facts.Labels...),
		URL:          s.api(r.Repository, "/actions/jobs/%d", j.ID),
		HTMLURL:      s.page(r.Repository, "/actions/runs/%d/job/%d", r.ID, j.ID),
		RunURL:       s.api(r.Repository, "/actions/runs/%d", r.ID),
	}
	if j.Status == store.Delayed {
		job.Status = store.Queued
	}
	if len(leases) == 0 || job.Status == store.Queued {
		return job
	}
	last := leases[len(leases)-1]
	job.Started = stored(last.Started)
	job.RunnerID = &last.RunnerID
	job.RunnerName = &last.RunnerName
	for _, step := range last.Result.Steps {
		status := store.Completed
		if step.Conclusion == "" {
			status = store.InProgress
		}
		job.Steps = append(job.Steps, Step{step.Number, step.Name, status, orNull(step.Conclusion), moment(step.Started), moment(step.Ended)})
	}
	return job
}

// Annotation is GitHub's.
type Annotation struct {
	Path      string `json:"path"`
	StartLine int    `json:"start_line"`
	EndLine   int    `json:"end_line"`
	Level     string `json:"annotation_level"`
	Title     string `json:"title"`
	Message   string `json:"message"`
}

// AnnotationOf puts one without a file under .github, as GitHub Actions does.
func AnnotationOf(a result.Annotation) Annotation {
	level := strings.Replace(string(a.Severity), string(result.Error), "failure", 1)
	return Annotation{cmp.Or(a.File, ".github"), max(a.Line, 1), max(a.Line, a.EndLine, 1), level, a.Title, a.Message}
}

// Runner is GitHub's.
type Runner struct {
	ID        int64   `json:"id"`
	Name      string  `json:"name"`
	OS        string  `json:"os"`
	Status    string  `json:"status"`
	Busy      bool    `json:"busy"`
	Ephemeral bool    `json:"ephemeral"`
	Labels    []Label `json:"labels"`
}

// Label is a runner's.
type Label struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// RunnerOf describes one.
func RunnerOf(s store.Standing) Runner {
	runner := Runner{
		ID:        s.ID,
		Name:      s.Name,
		OS:        s.OS,
		Status:    "online",
		Busy:      s.Used.Slots > 0,
		Ephemeral: s.Ephemeral,
		Labels:    []Label{},
	}
	if s.State == store.Offline {
		runner.Status = store.Offline
	}
	for _, label := range s.Labels {
		runner.Labels = append(runner.Labels, Label{label, "custom"})
	}
	return runner
}
