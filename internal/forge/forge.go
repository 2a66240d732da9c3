// Package forge defines what a server needs from the site that hosts a repository.
// Events and payloads are in GitHub's terms, whichever site that is.
package forge

import (
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"
)

// Timeout bounds one request to a forge.
const Timeout = 20 * time.Second

// MaxChangedFiles is how many changed files GitHub lists for a pull request.
const MaxChangedFiles = 3000

// Repository is a repository as its forge knows it. Its name can pass to another repository, but its id cannot.
type Repository struct {
	// ID is 0 if it is not known yet.
	ID int64
	// Name has the form OWNER/NAME.
	Name string
}

// RepositoryOf reads a repository in the form that payloads have.
func RepositoryOf(described expr.Value) Repository {
	return Repository{ID: int64(described.At("id").Number()), Name: described.At("full_name").String()}
}

// Find describes a repository, whatever it is called now. It never describes another that has taken the name.
func Find(ctx context.Context, at Forge, repository Repository) (*expr.Object, error) {
	facts, err := at.Repository(ctx, repository)
	hasLostName := StatusOf(err) == http.StatusNotFound || err == nil && RepositoryOf(facts.Value()).ID != repository.ID
	if hasLostName && repository.ID != 0 {
		return at.RepositoryByID(ctx, repository)
	}
	return facts, err
}

// Forge is one site that hosts repositories. It is safe for concurrent use.
type Forge interface {
	// Receive reads a webhook. It fails with ErrForged if the forge has not signed it.
	Receive(header http.Header, body []byte) (Delivery, error)
	// Repository describes the repository to which a name leads, in the form that payloads have.
	Repository(ctx context.Context, repository Repository) (*expr.Object, error)
	// RepositoryByID describes the repository that has an id.
	RepositoryByID(ctx context.Context, repository Repository) (*expr.Object, error)
	// GitCredentials returns USER:PASSWORD for fetching.
	GitCredentials(ctx context.Context, repository Repository) (string, error)
	// MayWrite reports whether an account may push to a repository.
	MayWrite(ctx context.Context, repository Repository, login string) (bool, error)
	// Merge says what to run for an open pull request, as that stands now.
	Merge(ctx context.Context, repository Repository, number int) (Merge, error)
	// ChangedFiles lists the paths that a pull request changes, with both names of a renamed file.
	// With an error, it also returns the paths that it had read.
	ChangedFiles(ctx context.Context, repository Repository, number int) ([]string, error)
	// OpenPulls passes on the open pull requests that have changed since a moment, a page at a time, as payloads have them.
	OpenPulls(ctx context.Context, repository Repository, since time.Time, keep func([]expr.Value) error) error
	// Publish shows a check. Even with an error, it returns the RemoteID for the next time.
	Publish(ctx context.Context, check Check) (remoteID int64, err error)
}

// App is a forge that also keeps its webhooks, and makes tokens.
type App interface {
	Forge
	// Missed passes on the webhooks that have failed since a moment and are wanted, the oldest first.
	Missed(ctx context.Context, since time.Time, wanted func(id string) bool, keep func(Delivery) error) error
	// JobToken makes a token for one job. It takes permissions as a workflow spells them, with "read" or "write".
	JobToken(ctx context.Context, repository Repository, permissions map[string]string) (Token, error)
	// Revoke ends a token that JobToken has made.
	Revoke(ctx context.Context, token string) error
}

// Credentials are a forge's secrets. They hold either a Token, or an App's AppID, PrivateKey and Slug.
type Credentials struct {
	Token         string `json:"token,omitempty"`
	AppID         int64  `json:"app_id,omitempty"`
	PrivateKey    string `json:"private_key,omitempty"`
	Slug          string `json:"slug,omitempty"`
	WebhookSecret string `json:"webhook_secret,omitempty"`
}

// ErrForged is the answer for a webhook that the forge has not signed.
var ErrForged = errors.New("the webhook's signature is not that of its secret")

// Delivery is one webhook that a forge has sent.
type Delivery struct {
	ID string
	// Event is empty for a delivery that is of no interest.
	Event   string
	Payload *expr.Object
	// Own marks a delivery that a job's token has caused. It starts no run.
	Own bool
	// Refusal is why the payload cannot be used, if it cannot. Payload then only names the repository.
	Refusal error
}

// RerunEvent and ApproveEvent stand for the buttons of Baton's own checks.
const (
	RerunEvent   = "rerun"
	ApproveEvent = "approve"
)

// Merge says which commit to run for a pull request.
type Merge struct {
	// Head is the pull request's own last commit.
	Head string
	Ref  string
	// Commit is the commit to run. It is empty while the forge works on it, and for a Conflict.
	Commit   string
	Conflict bool
}

// Token is the GITHUB_TOKEN of a job.
type Token struct {
	Text    string
	Expires time.Time
}

// State is where a check stands.
type State string

// These are the states of a check that has not ended. The state of one that has ended is its result.Conclusion.
const (
	Queued     State = "queued"
	InProgress State = "in_progress"
	// Unapproved shows a button with which anyone who may write can approve the run.
	Unapproved State = "action_required"
)

// Check is a job as its commit shows it.
type Check struct {
	Repository Repository
	Commit     string
	// Name is the job's name. FullName also has the workflow and the event.
	Name, FullName string
	// ID comes back in the webhook when someone presses one of the check's buttons.
	ID  string
	URL string
	// RemoteID is the forge's own id for the check. It is 0 until the check is first published.
	RemoteID int64
	// InDoubt says that an earlier call of Publish may have got through, in whole or in part.
	InDoubt bool

	State          State
	Started, Ended time.Time
	// Title is one line, and Summary is Markdown.
	Title, Summary string
	Annotations    []result.Annotation
}

// Status is the check's state in the words of a commit status, which has no "skipped".
func (c Check) Status() string {
	switch c.State {
	case State(result.Success), State(result.Skipped):
		return "success"
	case State(result.Failure):
		return "failure"
	case State(result.Cancelled):
		return "error"
	default:
		return "pending"
	}
}

// PullsPage reads one page of pull requests, counting from 1, and reports whether more pages follow.
type PullsPage func(page int) (pulls []expr.Value, more bool, err error)

// PullsSince passes on pages of pull requests, which come with the latest change first, back to a moment.
func PullsSince(since time.Time, read PullsPage, keep func([]expr.Value) error) error {
	const maxPages = 200
	isOlder := func(pull expr.Value) bool {
		updated, _ := time.Parse(time.RFC3339, pull.At("updated_at").String()) // A missing time counts as long ago.
		return updated.Before(since)
	}
	for page := 1; page <= maxPages; page++ {
		pulls, more, err := read(page)
		if err != nil {
			return err
		}
		if end := slices.IndexFunc(pulls, isOlder); end >= 0 {
			return keep(pulls[:end])
		}
		if err := keep(pulls); err != nil || !more {
			return err
		}
	}
	return nil
}
