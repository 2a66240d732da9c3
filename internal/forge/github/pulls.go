package github

import (
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-github/v93/github"
)

// Merge implements forge.Forge. The request also makes GitHub start on the merge commit, which it makes in the background.
func (s *site) Merge(ctx context.Context, repository forge.Repository, number int) (forge.Merge, error) {
	var merge forge.Merge
	err := s.in(ctx, repository, func(client *github.Client, owner, name string) error {
		pull, _, err := client.PullRequests.Get(ctx, owner, name, number)
		if err != nil {
			return err
		}
		merge = forge.Merge{
			Head:     pull.GetHead().GetSHA(),
			Ref:      fmt.Sprintf("refs/pull/%d/merge", number),
			Conflict: pull.Mergeable != nil && !*pull.Mergeable,
		}
		if pull.GetState() == "closed" { // It will never get a merge commit now.
			merge.Commit = merge.Head
			merge.Conflict = false
		} else if pull.GetMergeable() {
			merge.Commit = pull.GetMergeCommitSHA()
		}
		return nil
	})
	return merge, err
}

// ChangedFiles implements forge.Forge.
func (s *site) ChangedFiles(ctx context.Context, repository forge.Repository, number int) ([]string, error) {
	var paths []string
	err := s.in(ctx, repository, func(client *github.Client, owner, name string) error {
		paths = nil // A second go with a new token starts from the first page.
		options := &github.ListOptions{PerPage: perPage}
		for file, err := range client.PullRequests.ListFilesIter(ctx, owner, name, number, options) {
			if err != nil {
				return err
			}
			if len(paths) >= forge.MaxChangedFiles {
				break
			}
			paths = append(paths, file.GetFilename())
			if file.GetPreviousFilename() != "" {
				paths = append(paths, file.GetPreviousFilename())
			}
		}
		return nil
	})
	return paths, err
}

// OpenPulls implements forge.Forge.
func (s *site) OpenPulls(ctx context.Context, repository forge.Repository, since time.Time, keep func([]expr.Value) error) error {
	const query = "state=open&sort=updated&direction=desc"
	read := func(page int) (pulls []expr.Value, more bool, err error) {
		route := fmt.Sprintf("repos/%s/pulls?%s&per_page=%d&page=%d", repository.Name, query, perPage, page)
		err = s.in(ctx, repository, func(client *github.Client, _, _ string) error {
			answer, err := send(ctx, client, http.MethodGet, route, nil, &pulls)
			if err != nil {
				return err
			}
			more = answer.NextPage != 0
			return nil
		})
		return pulls, more, err
	}
	return forge.PullsSince(since, read, keep)
}
