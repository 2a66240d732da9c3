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
	"time"
)

// overlap allows for a forge's clock being off, and for a record that it writes late.
const overlap = 10 * time.Minute

// standIn returns a delivery in place of a webhook. It is due once the webhook has had its time to come or to be caught up with.
func (s *Service) standIn(repository repos.Repository, event string, payload *expr.Object) Delivery {
	d := Delivery{
		Event:        event,
		StandIn:      true,
		Due:          database.At(time.Now().Add(2 * s.catchUpInterval)),
		repositoryID: repository.ID,
		payload:      payload,
	}
	d.subject = subjectOf(d)
	return d
}

// catchUpWithForges looks for what has happened at each forge without a webhook arriving.
func (s *Service) catchUpWithForges(ctx context.Context) error {
	all, err := s.forges.All(ctx)
	if err != nil {
		return err
	}
	var failures []error // One forge's failure holds up no other.
	for _, connection := range all {
		if err := s.catchUpWith(ctx, connection); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", connection.Name, err))
		}
	}
	return errors.Join(failures...)
}

// catchUpWith fetches an App's failed webhooks. Without an App, it finds pull requests by looking, as polling finds pushes.
func (s *Service) catchUpWith(ctx context.Context, connection forges.Connection) error {
	began := time.Now()
	since := connection.CaughtUp.Add(-overlap)
	client, err := s.forges.Open(connection)
	if err != nil {
		return err
	}
	repositories, err := repos.ConnectedTo(ctx, s.db, connection.ID)
	if err != nil {
		return err
	}

	if app, isApp := client.(forge.App); isApp && len(repositories) > 0 {
		err = s.fetchMissedWebhooks(ctx, connection, app, since)
	} else {
		err = s.findMissedPulls(ctx, client, repositories, since)
	}
	if err != nil {
		return err
	}
	return s.forges.NoteCaughtUp(ctx, connection, began)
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

func (s *Service) findMissedPulls(ctx context.Context, client forge.Forge, connected []repos.Repository, since time.Time) error {
	var failures []error // One repository's failure holds up no other.
	for _, repository := range connected {
		// The pull requests that were listed before a failure count too.
		pulls, err := client.OpenPulls(ctx, repository.Name, since)
		failures = append(failures, err)
		err = s.db.Write(ctx, func(tx *database.Tx) error { return s.leaveStandIns(ctx, tx, repository, pulls) })
		failures = append(failures, err)
	}
	return errors.Join(failures...)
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
