// Package gitea is the forge for Gitea and Forgejo.
package gitea

import (
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// perPage is the most that Gitea gives, unless it is set to give less.
	perPage   = 50
	maxAnswer = 32 << 20
)

// Forge implements forge.Forge.
type Forge struct {
	Address     *url.URL
	Credentials forge.Credentials
}

// Receive translates the names that differ from GitHub's.
func (f Forge) Receive(header http.Header, body []byte) (forge.Delivery, error) {
	mac := hmac.New(sha256.New, []byte(f.Credentials.WebhookSecret))
	mac.Write(body)
	if f.Credentials.WebhookSecret == "" || !hmac.Equal([]byte(header.Get("X-Gitea-Signature")), []byte(hex.EncodeToString(mac.Sum(nil)))) {
		return forge.Delivery{}, forge.ErrForged
	}
	payload, err := forge.ParsePayload(body)
	if err != nil {
		return forge.Delivery{}, err
	}
	event := header.Get("X-Gitea-Event")
	if state, ok := map[string]string{
		"pull_request_approved": "approved",
		"pull_request_rejected": "changes_requested",
		"pull_request_comment":  "commented",
	}[event]; ok {
		event = "pull_request_review"
		review := payload.Get("review").Object().Clone()
		payload.Set("review", review.SetString("state", state).Set("body", review.Get("content")).Value())
	}
	actions := map[string]string{
		"synchronized":  "synchronize",
		"label_updated": "labeled",
		"label_cleared": "unlabeled",
		"reviewed":      "submitted",
		"updated":       "edited",
	}
	if action, ok := actions[payload.Get("action").String()]; ok {
		payload.SetString("action", action)
	}
	return forge.Delivery{ID: header.Get("X-Gitea-Delivery"), Event: event, Payload: payload}, nil
}

// call reports whether there is a page after this one.
func (f Forge) call(ctx context.Context, method, repository, route string, in, out any) (more bool, err error) {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in) // plain data
	}
	request, err := http.NewRequestWithContext(ctx, method, f.Address.JoinPath("api/v1/repos", repository).String()+route, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Authorization", "token "+f.Credentials.Token)
	request.Header.Set("Content-Type", "application/json")
	answer, err := (&http.Client{Timeout: forge.Timeout}).Do(request)
	if err != nil {
		return false, err
	}
	defer answer.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(answer.Body, maxAnswer))
	if answer.StatusCode/100 != 2 {
		refused := &forge.Error{Status: answer.StatusCode, Message: http.StatusText(answer.StatusCode)}
		_ = decoder.Decode(&struct{ Message *string }{&refused.Message}) // a proxy's answer has none
		return false, refused
	}
	if err := decoder.Decode(out); err != nil {
		return false, err
	}
	return strings.Contains(answer.Header.Get("Link"), `rel="next"`), nil
}

func (f Forge) get(ctx context.Context, repository, route string) (value expr.Value, more bool, err error) {
	more, err = f.call(ctx, http.MethodGet, repository, route, nil, &value)
	return value, more, err
}

// Repository implements forge.Forge.
func (f Forge) Repository(ctx context.Context, repository string) (*expr.Object, error) {
	described, _, err := f.get(ctx, repository, "")
	return described.Object(), err
}

// GitCredentials implements forge.Forge.
func (f Forge) GitCredentials(context.Context, string) (string, error) {
	return "x-access-token:" + f.Credentials.Token, nil
}

// MayWrite is never asked, since a commit status has no buttons.
func (f Forge) MayWrite(context.Context, string, string) (bool, error) { return false, nil }

// Merge is the head itself, as in Gitea's own Actions: Gitea makes no merge commit before the merge.
func (f Forge) Merge(ctx context.Context, repository string, number int) (forge.Merge, error) {
	pull, _, err := f.get(ctx, repository, fmt.Sprint("/pulls/", number))
	head := pull.At("head", "sha").String()
	return forge.Merge{Head: head, Ref: fmt.Sprintf("refs/pull/%d/head", number), Commit: head}, err
}

// ChangedFiles implements forge.Forge.
func (f Forge) ChangedFiles(ctx context.Context, repository string, number int) (paths []string, err error) {
	for page, more := 1, true; more && page <= forge.MaxChangedFiles && len(paths) < forge.MaxChangedFiles; page++ {
		var files expr.Value
		files, more, err = f.get(ctx, repository, fmt.Sprintf("/pulls/%d/files?limit=%d&page=%d", number, perPage, page))
		for _, file := range files.Items() {
			name := file.At("filename").String()
			paths = append(paths, name)
			if cmp.Or(file.At("previous_filename").String(), name) != name {
				paths = append(paths, file.At("previous_filename").String())
			}
		}
	}
	return paths, err
}

// OpenPulls implements forge.Forge.
func (f Forge) OpenPulls(ctx context.Context, repository string, since time.Time) ([]expr.Value, error) {
	pulls, err := forge.PullsSince(since, func(page int) ([]expr.Value, bool, error) {
		pulls, more, err := f.get(ctx, repository, fmt.Sprintf("/pulls?state=open&sort=recentupdate&limit=%d&page=%d", perPage, page))
		return pulls.Items(), more, err
	})
	if forge.StatusOf(err) == http.StatusNotFound { // an empty repository, or one with pull requests turned off
		return nil, nil
	}
	return pulls, err
}

// Probe fails unless the token can read repositories.
func (f Forge) Probe(ctx context.Context) error {
	_, _, err := f.get(ctx, "search", "?limit=1")
	return err
}

// Publish implements forge.Forge.
func (f Forge) Publish(ctx context.Context, c forge.Check) (int64, error) {
	const maxText = 255
	status := map[string]string{
		"state":       c.Status(),
		"context":     forge.Clip(c.Name, maxText),
		"description": forge.Clip(c.Title, maxText),
		"target_url":  c.URL,
	}
	_, err := f.call(ctx, http.MethodPost, c.Repository, "/statuses/"+c.Commit, status, &struct{}{})
	return 0, err
}
