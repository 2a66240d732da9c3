package triggers

import (
	"baton/internal/forge"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// overlap allows for a forge's clock being off, and for a record that it writes late.
const overlap = 10 * time.Minute

// standInDelay is the time that a webhook has to come, or to be caught up with.
func (s *Service) standInDelay() time.Duration { return 2 * s.catchUpInterval }

// standIn returns a delivery in place of a webhook. It is due once the webhook has had its time.
func (s *Service) standIn(repository repos.Repository, event string, payload *expr.Object) Delivery {
	d := newDelivery(repository.ID, fromForge, event, payload)
	d.StandIn = true
	d.Due = database.At(d.Due.Add(s.standInDelay()))
	d.subject = subjectOf(d)
	return d
}

func (s *Service) fetchMissedWebhooks(ctx context.Context, connection forges.Connection, app forge.App, since time.Time) error {
	isWanted := func(id string) bool {
		known, _ := hasDeliveryWithGUID(ctx, s.db, id) // After a failure it is fetched, and keep asks again.
		return !known && !s.fetchedWebhooks.Contains(id)
	}
	return app.Missed(ctx, since, isWanted, func(missed forge.Delivery) error {
		if _, err := s.keep(ctx, connection, missed, ""); err != nil {
			return err
		}
		s.fetchedWebhooks.Add(missed.ID, true)
		return nil
	})
}

// findMissedPulls finds a repository's pull requests by looking, as polling finds its pushes.
func (s *Service) findMissedPulls(ctx context.Context, client forge.Forge, repository repos.Repository, since time.Time) error {
	isNamesakes := func(pull expr.Value) bool { return isNamesake(repository, forge.RepositoryOf(pull.At("base", "repo"))) }
	return client.OpenPulls(ctx, repository.AtForge(), since, func(pulls []expr.Value) error {
		if slices.ContainsFunc(pulls, isNamesakes) {
			_, err := s.forges.Locate(ctx, repository) // The next look uses the name that this finds.
			return errors.Join(errors.New("another repository has taken its name"), err)
		}
		if len(pulls) == 0 {
			return nil
		}
		return s.db.Write(ctx, func(tx *database.Tx) error { return s.leaveStandIns(ctx, tx, repository, pulls) })
	})
}

// leaveStandIns leaves a stand-in for each pull request whose head nothing has told of.
func (s *Service) leaveStandIns(ctx context.Context, tx *database.Tx, repository repos.Repository, pulls []expr.Value) error {
	for _, pull := range pulls {
		d, isNew, err := s.standInForPull(ctx, tx, repository, pull)
		if err != nil {
			return err
		}
		if !isNew {
			continue
		}
		hadOtherHead, err := isPullKnown(ctx, tx, repository.ID, pull.At("number"))
		if err != nil {
			return fmt.Errorf("look for deliveries of pull request %v: %w", pull.At("number"), err)
		}
		if hadOtherHead {
			d.payload.SetString("action", "synchronize")
		}
		d.insert(tx)
	}
	return nil
}

// RememberPulls keeps pull requests that were open before their repository was connected from being taken for news.
func (s *Service) RememberPulls(ctx context.Context, tx *database.Tx, repository repos.Repository, pulls []expr.Value) error {
	for _, pull := range pulls {
		d, isNew, err := s.standInForPull(ctx, tx, repository, pull)
		if err != nil {
			return err
		}
		if isNew {
			d.Due = database.Time{}
			d.payload = nil
			d.insert(tx)
		}
	}
	return nil
}

// standInForPull returns the stand-in for a pull request's opening, and reports whether nothing has told of its head yet.
func (s *Service) standInForPull(
	ctx context.Context, q database.Querier, repository repos.Repository, pull expr.Value,
) (Delivery, bool, error) {
	payload := expr.NewObject().
		SetString("action", "opened").
		Set("number", pull.At("number")).
		Set("pull_request", pull).
		Set("repository", repository.Facts.Value()).
		Set("sender", pull.At("user"))
	d := s.standIn(repository, "pull_request", payload)
	told, err := d.isToldOf(ctx, q)
	if err != nil {
		return Delivery{}, false, fmt.Errorf("look for deliveries of '%s': %w", d.subject, err)
	}
	return d, !told, nil
}
