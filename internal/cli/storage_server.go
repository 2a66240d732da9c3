package cli

import (
	"baton/internal/base/archive"
	"baton/internal/base/filetree"
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// serverStorage implements storage through GitHub's routes, and gives its answers the shapes of the local ones.
type serverStorage struct{ endpoint restclient.Endpoint }

// actionsRoute returns what the routes of a repository's artifacts and caches begin with.
func actionsRoute(repository string) string {
	return restclient.V3 + "/repos/" + repository + "/actions"
}

func (s serverStorage) artifacts(ctx context.Context, repository string, run int64) ([]artifact.Artifact, error) {
	route := actionsRoute(repository) + "/artifacts"
	if run != 0 {
		route = fmt.Sprintf("%s/runs/%d/artifacts", actionsRoute(repository), run)
	}
	listed, err := restclient.List[githubjson.Artifact](ctx, s.endpoint, route, "artifacts", nil, 0)
	if err != nil {
		return nil, err
	}

	var all []artifact.Artifact
	for _, a := range listed {
		all = append(all, artifact.Artifact{
			ID:         a.ID,
			Repository: repository,
			RunNumber:  a.Run.ID,
			Name:       a.Name,
			Size:       a.Size,
			Digest:     a.Digest,
			Created:    timeOrZero(a.Created),
			Expires:    timeOrZero(a.Expires),
		})
	}
	slices.SortFunc(all, func(a, b artifact.Artifact) int {
		return cmp.Or(cmp.Compare(b.RunNumber, a.RunNumber), strings.Compare(a.Name, b.Name))
	})
	return all, nil
}

func timeOrZero(t *time.Time) database.Time {
	if t == nil {
		return database.Time{}
	}
	return database.At(*t)
}

// saveArtifact downloads into a file beside the target, so that a broken transfer leaves nothing that could pass for the whole.
func (s serverStorage) saveArtifact(ctx context.Context, a artifact.Artifact, target string) error {
	if !filepath.IsLocal(a.Name) || filepath.Base(a.Name) != a.Name {
		return fmt.Errorf("artifact '%s': its name cannot be that of a file", a.Name)
	}
	if _, err := os.Lstat(target); err == nil {
		return fmt.Errorf("%s exists; remove it, or choose another folder", target)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	partial, err := os.Create(filepath.Join(filepath.Dir(target), ".partial-"+rand.Text()))
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }() // It is gone already if it became the target.
	defer partial.Close()

	fileName, err := s.download(ctx, a, partial)
	if err != nil {
		return fmt.Errorf("download the artifact '%s': %w", a.Name, err)
	}
	if fileName == a.Name { // The server adds ".zip" to the name of an artifact whose files the client has packed.
		if err := partial.Close(); err != nil {
			return err
		}
		return os.Rename(partial.Name(), target)
	}
	if err := archive.UnpackZip(partial, a.Size, target, artifact.UnpackLimits()); err != nil {
		return errors.Join(fmt.Errorf("artifact '%s': %w", a.Name, err), filetree.Remove(target))
	}
	return nil
}

// download copies an artifact's bytes, and returns the file name that the server gives them.
func (s serverStorage) download(ctx context.Context, a artifact.Artifact, to io.Writer) (string, error) {
	address := fmt.Sprintf("%s%s/artifacts/%d/zip", s.endpoint.URL, actionsRoute(a.Repository), a.ID)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+s.endpoint.Token)
	response, err := (&http.Client{Transport: s.endpoint.Transport}).Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return "", withURL.Err // The URL may be the signed one, which is as good as a token for this artifact.
	}
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the server answered %s", response.Status)
	}

	size, err := io.Copy(to, response.Body)
	if err != nil {
		return "", err
	}
	if size != a.Size {
		return "", fmt.Errorf("the server sent %d bytes, not %d", size, a.Size)
	}
	_, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition")) // Without a name, it is taken for a zip.
	return parameters["filename"], nil
}

func (s serverStorage) caches(ctx context.Context, repository string) ([]cache.Entry, error) {
	if repository != "" {
		return s.cachesOf(ctx, repository)
	}
	known, err := listRepositories(ctx, s.endpoint)
	if err != nil {
		return nil, err
	}
	var all []cache.Entry
	for _, r := range known {
		entries, err := s.cachesOf(ctx, r.Name)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	slices.SortStableFunc(all, func(a, b cache.Entry) int { return b.Used.Compare(a.Used.Time) })
	return all, nil
}

func (s serverStorage) cachesOf(ctx context.Context, repository string) ([]cache.Entry, error) {
	route := actionsRoute(repository) + "/caches"
	listed, err := restclient.List[githubjson.Cache](ctx, s.endpoint, route, "actions_caches", nil, 0)
	if err != nil {
		return nil, err
	}
	var entries []cache.Entry
	for _, e := range listed {
		entries = append(entries, cache.Entry{
			ID:         e.ID,
			Repository: repository,
			Scope:      e.Ref,
			Key:        e.Key,
			Version:    e.Version,
			Size:       e.Size,
			Created:    timeOrZero(e.Created),
			Used:       timeOrZero(e.Used),
		})
	}
	return entries, nil
}

func (s serverStorage) deleteCache(ctx context.Context, entry cache.Entry) error {
	route := fmt.Sprintf("%s/caches/%d", actionsRoute(entry.Repository), entry.ID)
	return s.endpoint.Call(ctx, http.MethodDelete, route, nil, nil)
}
