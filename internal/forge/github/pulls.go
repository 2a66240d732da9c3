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

// Merge also has GitHub start on the merge commit, which it makes in the background.
func (s *site) Merge(ctx context.Context, repository string, number int) (merge forge.Merge, err error) {
	err = s.in(ctx, repository, func(client *github.Client, owner, name string) error {
		pull, _, err := client.PullRequests.Get(ctx, owner, name, number)
		if err != nil {
			return err
		}
		merge = forge.Merge{
			Head:     pull.GetHead().GetSHA(),
			Ref:      fmt.Sprintf("refs/pull/%d/merge", number),
			Conflict: pull.Mergeable != nil && !*pull.Mergeable,
		}
		if pull.GetState() == "closed" { // it will get no merge commit any more
			merge.Commit = merge.Head
			merge.Conflict = false
		} else if pull.GetMergeable() {
			merge.Commit = pull.GetMergeCommitSHA()
		}
		return nil
	})
	return merge, err
}

func (s *site) ChangedFiles(ctx context.Context, repository string, number int) (paths []string, err error) {
	err = s.in(ctx, repository, func(client *github.Client, owner, name string) error {
		paths = nil
		for file, err := range client.PullRequests.ListFilesIter(ctx, owner, name, number, &github.ListOptions{PerPage: perPage}) {
			if err != nil || len(paths) >= forge.MaxChangedFiles {
				return err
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

func (s *site) OpenPulls(ctx context.Context, repository string, since time.Time) ([]expr.Value, error) {
	return forge.PullsSince(since, func(page int) (pulls []expr.Value, more bool, err error) {
		err = s.in(ctx, repository, func(client *github.Client, _, _ string) error {
			route := fmt.Sprintf("repos/%s/pulls?state=open&sort=updated&direction=desc&per_page=%d&page=%d", repository, perPage, page)
			answer, err := send(ctx, client, http.MethodGet, route, nil, &pulls)
			more = err == nil && answer.NextPage != 0
			return err
		})
		return pulls, more, err
	})
}
