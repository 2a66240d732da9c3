package github

import (
	"baton/internal/base/clip"
	"baton/internal/engine/result"
	"baton/internal/forge"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/google/go-github/v93/github"
)

// GitHub's limits.
const (
	annotationsPerRequest = 50
	maxText               = 65535
	maxTitle              = 255
	maxDescription        = 140
)

// statuses is GitHub as seen by the holder of a plain token, who can set commit statuses but cannot make checks.
// Its site supplies the other methods of forge.Forge.
type statuses struct{ *site }

// Publish sets a commit status.
func (s statuses) Publish(ctx context.Context, c forge.Check) (int64, error) {
	// GitHub refuses a description with a character of four bytes. All those lie above the replacement character.
	description := strings.Map(func(r rune) rune { return min(r, unicode.ReplacementChar) }, c.Title)
	return 0, s.in(ctx, c.Repository, func(client *github.Client, owner, name string) error {
		_, _, err := client.Repositories.CreateStatus(ctx, owner, name, c.Commit, github.RepoStatus{
			State:       new(c.Status()),
			Context:     new(clip.Text(c.Name, maxTitle)),
			TargetURL:   &c.URL,
			Description: new(clip.Text(description, maxDescription)),
		})
		return err
	})
}

// Publish makes or updates a check. It sends the conclusion first, since annotations only add to it.
func (a *app) Publish(ctx context.Context, c forge.Check) (int64, error) {
	err := a.in(ctx, c.Repository, func(client *github.Client, owner, name string) error {
		p := publisher{client: client, owner: owner, name: name, appID: a.appID, check: &c}
		return p.publish(ctx)
	})
	if forge.StatusOf(err) == http.StatusNotFound { // GitHub has dropped the check, so the next call makes another.
		return 0, err
	}
	return c.RemoteID, err
}

// publisher sends one check with one token. It records in the check how far it has got.
type publisher struct {
	client      *github.Client
	owner, name string
	appID       int64
	check       *forge.Check
}

// publish sends the check at least once, and as often as its annotations need.
func (p publisher) publish(ctx context.Context) error {
	sent, err := p.recall(ctx)
	if err != nil {
		return err
	}
	p.check.InDoubt = true // If the token expires halfway, publish is called again with a new one.

	unsent := p.check.Annotations[min(sent, len(p.check.Annotations)):]
	for {
		batch := unsent[:min(len(unsent), annotationsPerRequest)]
		if err := p.send(ctx, batch); err != nil {
			return err
		}
		unsent = unsent[len(batch):]
		if len(unsent) == 0 {
			return nil
		}
	}
}

// recall finds out how far an earlier call got whose answer was lost, and returns how many annotations have arrived.
// Without that, GitHub would add the check and its annotations again.
func (p publisher) recall(ctx context.Context) (int, error) {
	c := p.check
	if !c.InDoubt || c.RemoteID != 0 && len(c.Annotations) == 0 {
		return 0, nil
	}

	alike := &github.ListCheckRunsOptions{
		CheckName:   new(clip.Text(c.Name, maxTitle)),
		AppID:       &p.appID,
		Filter:      new("all"),
		ListOptions: github.ListOptions{PerPage: perPage},
	}
	for run, err := range p.client.Checks.ListCheckRunsForRefIter(ctx, p.owner, p.name, c.Commit, alike) {
		if err != nil {
			return 0, err
		}
		if run.GetExternalID() == c.ID {
			c.RemoteID = run.GetID()
			return run.GetOutput().GetAnnotationsCount(), nil
		}
	}
	return 0, nil
}

// checkUpdate is the body of an update. The library's own type lacks started_at, and cannot take a button away.
type checkUpdate struct {
	// The options are embedded so that their fields are flattened into the JSON. The fields below hide two of them.
	github.CreateCheckRunOptions
	HeadSHA string                   `json:"head_sha,omitempty"`
	Actions []*github.CheckRunAction `json:"actions"`
}

// send makes or updates the check, and adds some annotations to it.
func (p publisher) send(ctx context.Context, annotations []result.Annotation) error {
	run := checkRunOf(p.check, annotations)
	if p.check.RemoteID != 0 {
		update := checkUpdate{CreateCheckRunOptions: run, Actions: append([]*github.CheckRunAction{}, run.Actions...)}
		route := fmt.Sprintf("repos/%s/%s/check-runs/%d", p.owner, p.name, p.check.RemoteID)
		_, err := send(ctx, p.client, http.MethodPatch, route, update, nil)
		return err
	}

	made, _, err := p.client.Checks.CreateCheckRun(ctx, p.owner, p.name, run)
	if err != nil {
		return err
	}
	p.check.RemoteID = made.GetID()
	return nil
}

func checkRunOf(c *forge.Check, annotations []result.Annotation) github.CreateCheckRunOptions {
	run := github.CreateCheckRunOptions{
		Name:       clip.Text(c.Name, maxTitle),
		HeadSHA:    c.Commit,
		DetailsURL: &c.URL,
		ExternalID: &c.ID,
		Status:     new(string(c.State)),
		StartedAt:  timestampOf(c.Started),
		Output: &github.CheckRunOutput{
			Title:   new(clip.Text(c.Title, maxTitle)),
			Summary: new(clip.Text(c.Summary, maxText)),
		},
	}
	if c.State != forge.Queued && c.State != forge.InProgress {
		run.Status = new("completed")
		run.Conclusion = new(string(c.State))
		run.CompletedAt = timestampOf(cmp.Or(c.Ended, time.Now()))
	}
	if c.State == forge.Unapproved {
		run.Actions = []*github.CheckRunAction{{
			Label:       "Approve and run",
			Description: "Let this commit use the runners",
			Identifier:  approveButton,
		}}
	}
	for _, annotation := range annotations {
		run.Output.Annotations = append(run.Output.Annotations, annotationOf(annotation))
	}
	return run
}

func timestampOf(at time.Time) *github.Timestamp {
	if at.IsZero() {
		return nil
	}
	return &github.Timestamp{Time: at.UTC().Truncate(time.Second)}
}

// annotationOf converts an annotation. One without a file goes under .github, as in GitHub Actions.
func annotationOf(a result.Annotation) *github.CheckRunAnnotation {
	line := max(a.Line, 1)
	out := &github.CheckRunAnnotation{
		Path:            new(cmp.Or(a.File, ".github")),
		StartLine:       &line,
		EndLine:         new(max(a.EndLine, line)),
		AnnotationLevel: new(levelOf(a.Severity)),
		Message:         new(clip.Text(cmp.Or(strings.TrimSpace(a.Message), a.Title, "(no message)"), maxText)),
	}
	if a.Title != "" {
		out.Title = new(clip.Text(a.Title, maxTitle))
	}
	if *out.EndLine == line && a.Column > 0 { // GitHub refuses columns in an annotation of several lines.
		out.StartColumn = &a.Column
		out.EndColumn = new(max(a.EndColumn, a.Column))
	}
	return out
}

// levelOf returns GitHub's word for a severity.
func levelOf(severity result.Severity) string {
	switch severity {
	case result.Error:
		return "failure"
	case result.Warning:
		return "warning"
	default:
		return "notice"
	}
}

// severityOf is the inverse of levelOf.
func severityOf(level string) result.Severity {
	switch level {
	case "failure":
		return result.Error
	case "warning":
		return result.Warning
	default:
		return result.Notice
	}
}
