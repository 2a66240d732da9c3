package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/store"
	"baton/internal/storage/artifact"
	"baton/internal/storage/database"
	"context"
)

// Artifacts holds what the jobs of runs have uploaded.
type Artifacts interface {
	Find(ctx context.Context, filter artifact.Filter, page database.Page) ([]artifact.Artifact, int, error)
	Get(ctx context.Context, filter artifact.Filter, id int64) (artifact.Artifact, bool, error)
	Delete(ctx context.Context, id int64) error
}

// artifactOf returns the artifact that the path names.
func (a *API) artifactOf(c *call) (artifact.Artifact, error) {
	id, err := c.id("artifact")
	if err != nil {
		return artifact.Artifact{}, err
	}
	upload, found, err := a.Artifacts.Get(c.ctx, artifact.Filter{Repository: c.repository.Key()}, id)
	if err != nil {
		return artifact.Artifact{}, err
	}
	if !found {
		return artifact.Artifact{}, usererr.NotFound.Errorf("%s has no artifact %d", c.repository.Name, id)
	}
	return upload, nil
}

func (a *API) describeArtifact(c *call, upload artifact.Artifact) (githubjson.Artifact, error) {
	run, err := a.Runs.Run(c.ctx, c.repository, store.RunOfKey(upload.RunKey()))
	if err != nil {
		return githubjson.Artifact{}, err
	}
	return c.site().Artifact(run, upload), nil
}

func (a *API) listArtifacts(c *call) error {
	filter := artifact.Filter{Repository: c.repository.Key(), Name: c.query("name")}
	if c.path("run") != "" {
		run, err := a.runOf(c)
		if err != nil {
			return err
		}
		filter.RunKey = store.RunKey(run.ID)
	}

	return replyWithPage(c, "artifacts", func(page database.Page) ([]githubjson.Artifact, int, error) {
		uploads, total, err := a.Artifacts.Find(c.ctx, filter, page)
		if err != nil {
			return nil, 0, err
		}
		described := make([]githubjson.Artifact, len(uploads))
		for i, upload := range uploads {
			described[i], err = a.describeArtifact(c, upload)
			if err != nil {
				return nil, 0, err
			}
		}
		return described, total, nil
	})
}

func (a *API) getArtifact(c *call) error {
	upload, err := a.artifactOf(c)
	if err != nil {
		return err
	}
	described, err := a.describeArtifact(c, upload)
	if err != nil {
		return err
	}
	return c.ok(described)
}

func (a *API) redirectToArtifact(c *call) error {
	upload, err := a.artifactOf(c)
	if err != nil {
		return err
	}
	return a.redirectToDownload(c, upload.Path())
}

func (a *API) deleteArtifact(c *call) error {
	upload, err := a.artifactOf(c)
	if err != nil {
		return err
	}
	if err := a.Artifacts.Delete(c.ctx, upload.ID); err != nil {
		return err
	}
	return c.noContent()
}
