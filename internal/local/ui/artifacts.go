package ui

import (
	"baton/internal/base/usererr"
	"baton/internal/local/jobservice"
	"baton/internal/server/runs/query"
	"baton/internal/storage/artifact"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Artifacts asks the storage, not the run's report. That way it also serves a run that is in progress,
// one that was killed and one of an older release, and leaves out what has expired.
func (m *machine) Artifacts(ctx context.Context, run query.Run) ([]artifact.Artifact, error) {
	if !jobservice.HasStorage(m.store.Home) {
		return nil, nil
	}
	storage, err := jobservice.OpenStorage(ctx, m.store.Home)
	if err != nil {
		return nil, err
	}
	defer storage.Close()
	all, _, err := storage.Artifacts.Find(ctx, artifact.Filter{}, database.Page{})
	if err != nil {
		return nil, err
	}

	// Run numbers start again when the folder of runs is emptied, so an older artifact may have this run's number.
	own := slices.DeleteFunc(all, func(a artifact.Artifact) bool {
		return a.RunNumber != run.ID || a.Created.UnixMilli() < run.Started.UnixMilli()
	})
	slices.SortFunc(own, func(a, b artifact.Artifact) int { return strings.Compare(a.Name, b.Name) })
	return own, nil
}

func (m *machine) ServeArtifact(w http.ResponseWriter, r *http.Request, a artifact.Artifact) error {
	storage, err := jobservice.OpenStorage(r.Context(), m.store.Home)
	if err != nil {
		return err
	}
	defer storage.Close()
	content, err := storage.Artifacts.Content(a.ID).Open(r.Context())
	if errors.Is(err, fs.ErrNotExist) {
		return usererr.NotFound.Errorf("the artifact has been deleted")
	}
	if err != nil {
		return fmt.Errorf("open the artifact '%s': %w", a.Name, err)
	}
	defer content.Close()

	// A job wrote the content, and it shares the pages' origin. So the browser must save it, and never show or run it.
	header := w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.FileName()}))
	header.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	http.ServeContent(w, r, "", time.Time{}, content.Section())
	return nil
}
