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

// RunPage returns the address of a run's page.
func (s Site) RunPage(r store.Run) string { return s.page(r.Repository, "/actions/runs/%d", r.ID) }

// Commit is how a run and a push describe a commit.
type Commit struct {
	ID        string `json:"id"`
	TreeID    string `json:"tree_id"`
	Message   string `json:"message"`
	Timestamp string `json:"timestamp"`
	Author    Author `json:"author"`
}

// Author is the author of a commit.
type Author struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// CommitOf describes a commit.
func CommitOf(c git.Commit) Commit {
	return Commit{
		ID:        c.ID,
		TreeID:    c.Tree,
		Message:   c.Message,
		Timestamp: c.Time,
		Author:    Author{Name: c.AuthorName, Email: c.AuthorEmail},
	}
}

// Run describes one attempt of a run.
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
		Actor:           UserOf(r.Actor),
		TriggeringActor: UserOf(r.TriggeringActor),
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
	switch pull := r.Pull; {
	case pull == nil:
	case pull.Fork: // As on GitHub, a fork's run lists no pull request.
		run.HeadRepository = forkOf(repository, pull)
	default:
		head := Side{Ref: pull.Branch, SHA: pull.HeadSHA}
		base := Side{Ref: pull.Base, SHA: pull.BaseSHA}
		run.PullRequests = []Pull{{Number: pull.Number, Head: head, Base: base}}
	}
	if r.Attempt > 1 {
		run.PreviousAttemptURL = new(s.api(repository.Name, "/actions/runs/%d/attempts/%d", r.ID, r.Attempt-1))
	}
	return run
}

// forkOf describes the repository that a fork's pull request comes from.
func forkOf(base repos.Repository, pull *store.Pull) Repository {
	if strings.EqualFold(pull.HeadRepository, base.Name) { // A stranger's push to Gitea must not pass for a branch.
		return Repository{Fork: true}
	}
	owner, name, _ := strings.Cut(pull.HeadRepository, "/")
	return Repository{ID: pull.HeadRepositoryID, Name: name, FullName: pull.HeadRepository, Owner: UserOf(owner), Fork: true}
}

// Job is a job in GitHub's JSON.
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

// Step is a step in GitHub's JSON.
type Step struct {
	Number     int                `json:"number"`
	Name       string             `json:"name"`
	Status     store.Status       `json:"status"`
	Conclusion *result.Conclusion `json:"conclusion"`
	Started    *time.Time         `json:"started_at"`
	Completed  *time.Time         `json:"completed_at"`
}

// Job describes a job by the last of its leases.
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
		job.Steps = append(job.Steps, Step{
			Number:     step.Number,
			Name:       step.Name,
			Status:     status,
			Conclusion: orNull(step.Conclusion),
			Started:    moment(step.Started),
			Completed:  moment(step.Ended),
		})
	}
	return job
}

// Annotation is an annotation in GitHub's JSON.
type Annotation struct {
	Path      string `json:"path"`
	StartLine int    `json:"start_line"`
	EndLine   int    `json:"end_line"`
	Level     string `json:"annotation_level"`
	Title     string `json:"title"`
	Message   string `json:"message"`
}

// AnnotationOf describes an annotation. It puts one that has no file under .github, as GitHub Actions does.
func AnnotationOf(a result.Annotation) Annotation {
	level := string(a.Severity)
	if a.Severity == result.Error {
		level = "failure"
	}
	return Annotation{
		Path:      cmp.Or(a.File, ".github"),
		StartLine: max(a.Line, 1),
		EndLine:   max(a.Line, a.EndLine, 1),
		Level:     level,
		Title:     a.Title,
		Message:   a.Message,
	}
}

// Runner is a runner in GitHub's JSON.
type Runner struct {
	ID        int64   `json:"id"`
	Name      string  `json:"name"`
	OS        string  `json:"os"`
	Status    string  `json:"status"`
	Busy      bool    `json:"busy"`
	Ephemeral bool    `json:"ephemeral"`
	Labels    []Label `json:"labels"`
}

// Label is one of a runner's labels.
type Label struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// RunnerOf describes a runner.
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
		runner.Labels = append(runner.Labels, Label{Name: label, Type: "custom"})
	}
	return runner
}
