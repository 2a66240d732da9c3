package github

import (
	"baton/internal/engine/result"
	"baton/internal/forge"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"
)

// GitHub's limits.
const (
	annotationsPerRequest = 50
	maxText               = 65535
	maxTitle              = 255
	maxDescription        = 140
)

// statuses is GitHub to the holder of a plain token, who cannot make checks.
type statuses struct{ *site }

func (s statuses) Publish(ctx context.Context, c forge.Check) (int64, error) {
	// GitHub refuses a description with a character of four bytes.
	description := strings.Map(func(r rune) rune { return min(r, 0xFFFD) }, c.Title)
	return 0, s.in(ctx, c.Repository, func(client *github.Client, owner, name string) error {
		_, _, err := client.Repositories.CreateStatus(ctx, owner, name, c.Commit, github.RepoStatus{
			State:       new(c.Status()),
			Context:     new(forge.Clip(c.Name, maxTitle)),
			TargetURL:   &c.URL,
			Description: new(forge.Clip(description, maxDescription)),
		})
		return err
	})
}

// Publish sends the conclusion first, since annotations only add to it.
func (a *app) Publish(ctx context.Context, c forge.Check) (int64, error) {
	err := a.in(ctx, c.Repository, func(client *github.Client, owner, name string) error {
		sent, err := a.recall(ctx, client, owner, name, &c)
		c.InDoubt = true // for the second go, after a token has expired
		for first := true; err == nil && (first || sent < len(c.Annotations)); first = false {
			batch := c.Annotations[min(sent, len(c.Annotations)):min(sent+annotationsPerRequest, len(c.Annotations))]
			err = sendCheck(ctx, client, owner, name, &c, batch)
			sent = sent + len(batch)
		}
		return err
	})
	if forge.StatusOf(err) == http.StatusNotFound { // GitHub has dropped it, so the next try makes another
		return 0, err
	}
	return c.RemoteID, err
}

// recall finds out how far a try got whose answer was lost, since GitHub would add its check and its annotations again.
func (a *app) recall(ctx context.Context, client *github.Client, owner, name string, c *forge.Check) (annotations int, err error) {
	if !c.InDoubt || c.RemoteID != 0 && len(c.Annotations) == 0 {
		return 0, nil
	}
	alike := &github.ListCheckRunsOptions{
		CheckName:   new(forge.Clip(c.Name, maxTitle)),
		AppID:       &a.appID,
		Filter:      new("all"),
		ListOptions: github.ListOptions{PerPage: perPage},
	}
	for run, err := range client.Checks.ListCheckRunsForRefIter(ctx, owner, name, c.Commit, alike) {
		if err != nil {
			return 0, err
		} else if run.GetExternalID() == c.ID {
			c.RemoteID = run.GetID()
			return run.GetOutput().GetAnnotationsCount(), nil
		}
	}
	return 0, nil
}

func sendCheck(ctx context.Context, client *github.Client, owner, name string, c *forge.Check, annotations []result.Annotation) error {
	stamp := func(at time.Time) *github.Timestamp {
		if at.IsZero() {
			return nil
		}
		return &github.Timestamp{Time: at.UTC().Truncate(time.Second)}
	}
	run := github.CreateCheckRunOptions{
		Name:       forge.Clip(c.Name, maxTitle),
		HeadSHA:    c.Commit,
		DetailsURL: &c.URL,
		ExternalID: &c.ID,
		Status:     new(string(c.State)),
		StartedAt:  stamp(c.Started),
		Output: &github.CheckRunOutput{
			Title:   new(forge.Clip(c.Title, maxTitle)),
			Summary: new(forge.Clip(c.Summary, maxText)),
		},
	}
	if c.State != forge.Queued && c.State != forge.InProgress {
		run.Status, run.Conclusion, run.CompletedAt = new("completed"), new(string(c.State)), stamp(cmp.Or(c.Ended, time.Now()))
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
	if c.RemoteID == 0 {
		made, _, err := client.Checks.CreateCheckRun(ctx, owner, name, run)
		c.RemoteID = made.GetID()
		return err
	}
	// The library's type for an update lacks started_at, and cannot take a button away.
	update := struct {
		github.CreateCheckRunOptions
		HeadSHA string                   `json:"head_sha,omitempty"`
		Actions []*github.CheckRunAction `json:"actions"`
	}{CreateCheckRunOptions: run, Actions: append([]*github.CheckRunAction{}, run.Actions...)}
	_, err := send(ctx, client, http.MethodPatch, fmt.Sprintf("repos/%s/%s/check-runs/%d", owner, name, c.RemoteID), update, nil)
	return err
}

// annotationOf puts one without a file under .github, as GitHub Actions does.
func annotationOf(a result.Annotation) *github.CheckRunAnnotation {
	line := max(a.Line, 1)
	level := map[result.Severity]string{result.Error: "failure", result.Warning: "warning"}[a.Severity]
	out := &github.CheckRunAnnotation{
		Path:            new(cmp.Or(a.File, ".github")),
		StartLine:       &line,
		EndLine:         new(max(a.EndLine, line)),
		AnnotationLevel: new(cmp.Or(level, "notice")),
		Message:         new(forge.Clip(cmp.Or(strings.TrimSpace(a.Message), a.Title, "(no message)"), maxText)),
	}
	if a.Title != "" {
		out.Title = new(forge.Clip(a.Title, maxTitle))
	}
	if *out.EndLine == line && a.Column > 0 { // columns are refused across lines
		out.StartColumn = &a.Column
		out.EndColumn = new(max(a.EndColumn, a.Column))
	}
	return out
}
