// Package forge is what a server needs of the site that hosts a repository. Events and payloads are in GitHub's terms, whichever that is.
package forge

import (
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Timeout bounds one request to a forge.
const Timeout = 20 * time.Second

// MaxChangedFiles is how many GitHub lists for a pull request.
const MaxChangedFiles = 3000

// Forge is safe for concurrent use. A repository is named OWNER/NAME.
type Forge interface {
	// Receive reads a webhook, or fails with ErrForged.
	Receive(header http.Header, body []byte) (Delivery, error)
	// Repository returns one as payloads have it.
	Repository(ctx context.Context, repository string) (*expr.Object, error)
	// GitCredentials returns USER:PASSWORD for fetching.
	GitCredentials(ctx context.Context, repository string) (string, error)
	MayWrite(ctx context.Context, repository, login string) (bool, error)
	// Merge says what to run for an open pull request, as that stands now.
	Merge(ctx context.Context, repository string, number int) (Merge, error)
	ChangedFiles(ctx context.Context, repository string, number int) ([]string, error)
	// OpenPulls returns those that have changed since a moment, as payloads have them.
	OpenPulls(ctx context.Context, repository string, since time.Time) ([]expr.Value, error)
	// Publish shows a check. Even with an error, it returns the RemoteID for the next time.
	Publish(ctx context.Context, check Check) (remoteID int64, err error)
}

// App is a forge that also keeps its webhooks, and makes tokens.
type App interface {
	Forge
	// Missed passes on the webhooks that have failed since a moment and are wanted, the oldest first.
	Missed(ctx context.Context, since time.Time, wanted func(id string) bool, keep func(Delivery) error) error
	// JobToken takes permissions as a workflow spells them, with "read" or "write".
	JobToken(ctx context.Context, repository string, permissions map[string]string) (Token, error)
	Revoke(ctx context.Context, token string) error
}

// Credentials are a forge's secrets: a Token, or what makes an App.
type Credentials struct {
	Token         string `json:"token,omitempty"`
	AppID         int64  `json:"app_id,omitempty"`
	PrivateKey    string `json:"private_key,omitempty"`
	Slug          string `json:"slug,omitempty"`
	WebhookSecret string `json:"webhook_secret,omitempty"`
}

// ErrForged is the answer for a webhook that the forge has not signed.
var ErrForged = errors.New("the webhook's signature is not that of its secret")

// Delivery is a webhook. One without an Event is of no interest.
type Delivery struct {
	ID, Event string
	Payload   *expr.Object
	// Own marks what a job's token caused, which starts no run.
	Own bool
}

// RerunEvent and ApproveEvent stand for the buttons of Baton's own checks.
const (
	RerunEvent   = "rerun"
	ApproveEvent = "approve"
)

// ParsePayload reads a webhook's body.
func ParsePayload(body []byte) (*expr.Object, error) {
	value, err := expr.ParseJSON(string(body))
	if err != nil || value.Object() == nil {
		return nil, errors.New("the webhook's body is not a JSON object; set its content type to application/json")
	}
	return value.Object(), nil
}

// Merge is a pull request's commit to run.
type Merge struct {
	// Head is the commit that it is for. Commit is empty while the forge works on it, and for a Conflict.
	Head, Ref, Commit string
	Conflict          bool
}

// Token is a job's.
type Token struct {
	Text    string
	Expires time.Time
}

// State is where a check stands.
type State string

// The states of one that has not ended. The others are conclusions.
const (
	Queued     State = "queued"
	InProgress State = "in_progress"
	// Unapproved offers whoever may write a button to approve the run.
	Unapproved State = "action_required"
)

// Check is a job as its commit shows it.
type Check struct {
	Repository, Commit string
	// FullName also has the workflow and the event.
	Name, FullName string
	// ID comes back with a press of its buttons.
	ID  string
	URL string
	// RemoteID is 0 at first. InDoubt says that an earlier try may have got through, in whole or in part.
	RemoteID int64
	InDoubt  bool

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

// Error is a forge's refusal.
type Error struct {
	Status  int
	Message string
	// RetryAt is set for a rate limit.
	RetryAt time.Time
}

func (e *Error) Error() string {
	if !e.RetryAt.IsZero() {
		return "its rate limit is reached until " + e.RetryAt.UTC().Format(time.TimeOnly) + " UTC"
	}
	return fmt.Sprintf("it answered %d: %.300s", e.Status, e.Message)
}

// StatusOf returns the HTTP status of a refusal other than a rate limit, or 0.
func StatusOf(err error) int {
	if refused, ok := errors.AsType[*Error](err); ok && refused.RetryAt.IsZero() {
		return refused.Status
	}
	return 0
}

// Backoff returns when to try again after some failures in a row.
func Backoff(err error, failures int) time.Time {
	if refused, ok := errors.AsType[*Error](err); ok && !refused.RetryAt.IsZero() {
		return refused.RetryAt
	}
	return time.Now().Add(min(time.Second/4<<min(failures, 12), 5*time.Minute))
}

// Clip cuts text to a number of bytes, between characters.
func Clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-len("...")], "") + "..."
}

// PullsSince reads pages of pull requests, which come with the latest change first, back to a moment.
func PullsSince(since time.Time, read func(page int) (pulls []expr.Value, more bool, err error)) (changed []expr.Value, err error) {
	const maxPages = 200
	for page := 1; page <= maxPages; page++ {
		pulls, more, err := read(page)
		for _, pull := range pulls {
			if updated, _ := time.Parse(time.RFC3339, pull.At("updated_at").String()); updated.Before(since) {
				return changed, nil
			}
			changed = append(changed, pull)
		}
		if !more {
			return changed, err
		}
	}
	return changed, nil
}
