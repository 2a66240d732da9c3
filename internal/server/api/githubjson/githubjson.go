// Package githubjson gives a server's things the JSON that GitHub's REST API has for them. All of it is stable.
package githubjson

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"fmt"
	"strings"
	"time"
)

// Site is the URL of a server, without a slash at its end.
type Site string

func (s Site) api(repository, format string, args ...any) string {
	return fmt.Sprintf("%s/api/v3/repos/%s", s, repository) + fmt.Sprintf(format, args...)
}

func (s Site) page(repository, format string, args ...any) string {
	return fmt.Sprintf("%s/%s", s, repository) + fmt.Sprintf(format, args...)
}

// orNull is for the members that GitHub sets to null while they have no value.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// moment returns a time in whole seconds, which is all that some clients read. The zero time becomes null.
func moment(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Truncate(time.Second))
}

func stored(t database.Time) *time.Time { return moment(t.Time) }

// User is the name of a token or of a commit's author.
type User struct {
	Login string `json:"login"`
	Type  string `json:"type"`
}

// UserOf describes the user that has a name.
func UserOf(login string) User { return User{Login: login, Type: "User"} }

// Repository is a repository in GitHub's JSON.
type Repository struct {
	ID            int64  `json:"id"`
	Name          string `json:"name"`
	FullName      string `json:"full_name"`
	Owner         User   `json:"owner"`
	Private       bool   `json:"private"`
	Fork          bool   `json:"fork"`
	DefaultBranch string `json:"default_branch"`
	URL           string `json:"url"`
	HTMLURL       string `json:"html_url"`
	CloneURL      string `json:"clone_url"`
}

// Repository describes a repository.
func (s Site) Repository(r repos.Repository) Repository {
	owner, name, _ := strings.Cut(r.Name, "/")
	return Repository{
		ID:            r.ID,
		Name:          name,
		FullName:      r.Name,
		Owner:         UserOf(owner),
		Private:       true,
		DefaultBranch: r.DefaultBranch,
		URL:           s.api(r.Name, ""),
		HTMLURL:       s.page(r.Name, ""),
		CloneURL:      r.URL,
	}
}

// Workflow is a workflow in GitHub's JSON.
type Workflow struct {
	ID      int64      `json:"id"`
	Name    string     `json:"name"`
	Path    string     `json:"path"`
	State   string     `json:"state"`
	Created *time.Time `json:"created_at"`
	Updated *time.Time `json:"updated_at"`
	URL     string     `json:"url"`
}

// Workflow describes one of a repository's workflows.
func (s Site) Workflow(r repos.Repository, w repos.Workflow) Workflow {
	state := "active"
	if w.Disabled {
		state = "disabled_manually"
	}
	return Workflow{
		ID:      w.ID,
		Name:    w.Name,
		Path:    w.Path,
		State:   state,
		Created: stored(w.Created),
		Updated: stored(w.Updated),
		URL:     s.api(r.Name, "/actions/workflows/%d", w.ID),
	}
}

// Dispatch is the body that starts a workflow. An input may be any scalar.
type Dispatch[Value any] struct {
	Ref     string           `json:"ref"`
	Inputs  map[string]Value `json:"inputs"`
	Details bool             `json:"return_run_details"`
}

// Dispatched answers a Dispatch that asks for details.
type Dispatched struct {
	RunID   int64  `json:"workflow_run_id"`
	URL     string `json:"run_url"`
	HTMLURL string `json:"html_url"`
}

// Dispatched describes a run that has just begun.
func (s Site) Dispatched(repository string, run int64) Dispatched {
	return Dispatched{
		RunID:   run,
		URL:     s.api(repository, "/actions/runs/%d", run),
		HTMLURL: s.page(repository, "/actions/runs/%d", run),
	}
}

// Announcement is the body of a repository_dispatch.
type Announcement struct {
	Type    string       `json:"event_type"`
	Payload *expr.Object `json:"client_payload"`
	// Details, which GitHub lacks here, asks for an Announced.
	Details bool `json:"return_run_details"`
}

// Announced lists the runs that an Announcement has started.
type Announced struct {
	RunIDs []int64 `json:"workflow_run_ids"`
}

// Environment is how a pending deployment names its environment.
type Environment struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

// PendingDeployment is an environment that some job of a run waits for.
type PendingDeployment struct {
	Environment Environment `json:"environment"`
	WaitTimer   int         `json:"wait_timer"`
	CanApprove  bool        `json:"current_user_can_approve"`
	Reviewers   []Reviewer  `json:"reviewers"`
}

// Reviewer is someone who may review a deployment.
type Reviewer struct {
	Type string `json:"type"`
	User User   `json:"reviewer"`
}

// Pending describes an environment that waits for a review.
func Pending(e repos.Environment, canApprove bool) PendingDeployment {
	p := PendingDeployment{Environment: Environment{ID: e.ID, Name: e.Name}, CanApprove: canApprove, Reviewers: []Reviewer{}}
	for _, name := range e.Reviewers {
		p.Reviewers = append(p.Reviewers, Reviewer{Type: "User", User: UserOf(name)})
	}
	return p
}

// Review is the body that approves or rejects pending deployments.
type Review struct {
	EnvironmentIDs []int64 `json:"environment_ids"`
	State          string  `json:"state"`
	Comment        string  `json:"comment"`
}

// Rerun is the body of a request to run something again.
type Rerun struct {
	Debug bool `json:"enable_debug_logging"`
}
