// Package gitea is the forge for Gitea and Forgejo.
package gitea

import (
	"baton/internal/base/clip"
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// perPage is the most items that Gitea puts on a page. Its settings may lower that.
	perPage   = 50
	maxAnswer = 32 << 20
)

// Forge implements forge.Forge.
type Forge struct {
	Address     *url.URL
	Credentials forge.Credentials
}

// call makes one request of the API. It sends in as JSON unless that is nil, and decodes the answer into out.
// It reports whether there is a page after this one.
func (f Forge) call(ctx context.Context, method, route string, in, out any) (more bool, err error) {
	var body []byte
	if in != nil {
		body, err = json.Marshal(in)
		if err != nil {
			return false, fmt.Errorf("encode the request: %w", err)
		}
	}
	address := f.Address.JoinPath("api/v1").String() + route
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Authorization", "token "+f.Credentials.Token)
	request.Header.Set("Content-Type", "application/json")

	client := http.Client{Timeout: forge.Timeout}
	answer, err := client.Do(request)
	if err != nil {
		return false, err
	}
	defer answer.Body.Close()

	decoder := json.NewDecoder(io.LimitReader(answer.Body, maxAnswer))
	if answer.StatusCode < http.StatusOK || answer.StatusCode >= http.StatusMultipleChoices {
		refusal := struct{ Message string }{Message: http.StatusText(answer.StatusCode)}
		_ = decoder.Decode(&refusal) // A proxy's answer is no JSON, and then the status text stays.
		return false, &forge.Error{Status: answer.StatusCode, Message: refusal.Message}
	}
	if err := decoder.Decode(out); err != nil {
		return false, err
	}
	return strings.Contains(answer.Header.Get("Link"), `rel="next"`), nil
}

func (f Forge) get(ctx context.Context, route string) (value expr.Value, more bool, err error) {
	more, err = f.call(ctx, http.MethodGet, route, nil, &value)
	if err != nil {
		return expr.Value{}, false, err
	}
	return value, more, nil
}

func routeOf(repository forge.Repository) string { return "/repos/" + repository.Name }

// Repository implements forge.Forge.
func (f Forge) Repository(ctx context.Context, repository forge.Repository) (*expr.Object, error) {
	described, _, err := f.get(ctx, routeOf(repository))
	if err != nil {
		return nil, err
	}
	return described.Object(), nil
}

// RepositoryByID implements forge.Forge.
func (f Forge) RepositoryByID(ctx context.Context, repository forge.Repository) (*expr.Object, error) {
	described, _, err := f.get(ctx, fmt.Sprint("/repositories/", repository.ID))
	return described.Object(), err
}

// GitCredentials implements forge.Forge.
func (f Forge) GitCredentials(context.Context, forge.Repository) (string, error) {
	return "x-access-token:" + f.Credentials.Token, nil
}

// MayWrite is never called, since a commit status has no buttons.
func (f Forge) MayWrite(context.Context, forge.Repository, string) (bool, error) { return false, nil }

// Merge gives the pull request's head, as Gitea's own Actions do. Gitea makes no merge commit before the merge.
func (f Forge) Merge(ctx context.Context, repository forge.Repository, number int) (forge.Merge, error) {
	pull, _, err := f.get(ctx, fmt.Sprint(routeOf(repository), "/pulls/", number))
	if err != nil {
		return forge.Merge{}, err
	}
	head := pull.At("head", "sha").String()
	return forge.Merge{Head: head, Ref: fmt.Sprintf("refs/pull/%d/head", number), Commit: head}, nil
}

// ChangedFiles implements forge.Forge.
func (f Forge) ChangedFiles(ctx context.Context, repository forge.Repository, number int) ([]string, error) {
	// A page may hold as little as one file. The bound on pages ends a list whose pages are empty.
	const maxPages = forge.MaxChangedFiles
	var paths []string
	for page := 1; page <= maxPages && len(paths) < forge.MaxChangedFiles; page++ {
		route := fmt.Sprintf("/pulls/%d/files?limit=%d&page=%d", number, perPage, page)
		files, more, err := f.get(ctx, routeOf(repository)+route)
		if err != nil {
			return paths, err
		}
		for _, file := range files.Items() {
			name := file.At("filename").String()
			paths = append(paths, name)
			if previous := file.At("previous_filename").String(); previous != "" && previous != name {
				paths = append(paths, previous)
			}
		}
		if !more {
			break
		}
	}
	return paths, nil
}

// OpenPulls implements forge.Forge.
func (f Forge) OpenPulls(ctx context.Context, repository forge.Repository, since time.Time, keep func([]expr.Value) error) error {
	read := func(page int) ([]expr.Value, bool, error) {
		route := fmt.Sprintf("/pulls?state=open&sort=recentupdate&limit=%d&page=%d", perPage, page)
		pulls, more, err := f.get(ctx, routeOf(repository)+route)
		if err != nil {
			return nil, false, err
		}
		return pulls.Items(), more, nil
	}
	err := forge.PullsSince(since, read, keep)
	if forge.StatusOf(err) == http.StatusNotFound { // The repository is empty, or has pull requests turned off.
		return nil
	}
	return err
}

// Probe fails unless the token can read repositories.
func (f Forge) Probe(ctx context.Context) error {
	_, _, err := f.get(ctx, "/repos/search?limit=1")
	return err
}

// Publish implements forge.Forge.
func (f Forge) Publish(ctx context.Context, c forge.Check) (int64, error) {
	const maxText = 255
	status := map[string]string{
		"state":       c.Status(),
		"context":     clip.Text(c.Name, maxText),
		"description": clip.Text(c.Title, maxText),
		"target_url":  c.URL,
	}
	_, err := f.call(ctx, http.MethodPost, routeOf(c.Repository)+"/statuses/"+c.Commit, status, &struct{}{})
	return 0, err
}
