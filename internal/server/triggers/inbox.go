package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/forge"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// maxDelay is how long a delivery is tried again while its forge fails.
	maxDelay = 3 * 24 * time.Hour
	// gathering lets the requests that one press of "Re-run failed checks" sends become one attempt.
	gathering = time.Second
	// maxHeaderSize bounds a webhook's id and the name of its event.
	maxHeaderSize  = 100
	maxOutcomeSize = 500
)

// ownEvent is stored in place of an event that a job's token caused.
const ownEvent = "own"

// isTrigger leaves out the events that a server makes itself, and those that follow from another event.
func isTrigger(event string) bool {
	switch {
	case event == forge.RerunEvent || event == forge.ApproveEvent:
		return true
	case strings.HasPrefix(event, "workflow_") || event == "schedule" || event == "pull_request_target":
		return false
	default:
		return slices.Contains(workflow.EventNames(), event)
	}
}

// Receive stores a webhook, and says what became of it. The webhook may be acknowledged only after that.
func (s *Service) Receive(ctx context.Context, from forges.Connection, header http.Header, body []byte) (string, error) {
	client, err := s.forges.Open(from)
	if err != nil {
		return "", err
	}
	received, err := client.Receive(header, body)
	switch {
	case errors.Is(err, forge.ErrForged):
		return "", usererr.Unauthenticated.Errorf("%v", err)
	case err != nil:
		return "", usererr.Malformed.Errorf("%v", err)
	case received.ID == "" || len(received.ID) > maxHeaderSize || len(received.Event) > maxHeaderSize:
		return "", usererr.Malformed.Errorf("the webhook lacks the headers that name it")
	}
	return s.keep(ctx, from, received, fmt.Sprintf("%x", sha256.Sum256(body)))
}

// keep puts a webhook in the inbox if it may start a run, and says what became of it.
// It knows a replay by the digest of its body, since a signature does not cover the webhook's id.
// A webhook that was fetched from the forge's own record has no digest.
func (s *Service) keep(ctx context.Context, from forges.Connection, received forge.Delivery, digest string) (string, error) {
	d := Delivery{
		GUID:    received.ID,
		Event:   received.Event,
		Due:     database.At(time.Now()),
		payload: received.Payload,
		digest:  digest,
	}
	repository, err := repos.RepositoryNamed(ctx, s.db, d.text("repository", "full_name"))
	if err != nil && usererr.KindOf(err) != usererr.NotFound {
		return "", err
	}
	d.repositoryID = repository.ID
	d.subject = subjectOf(d)

	switch {
	case repository.ForgeID != from.ID:
		return "ignored: it is about no repository that is connected to this forge", nil
	case !isTrigger(d.Event) || received.Own && d.subject == "":
		return "ignored: it starts no workflow", nil
	case received.Own: // It is kept, so that polling does not take it for a webhook that was missed.
		d.Event = ownEvent
		d.payload = nil
	case d.Event == forge.RerunEvent:
		d.Due = database.At(d.Due.Add(gathering))
	}

	stored, err := s.insertOnce(ctx, d)
	if err != nil {
		return "", err
	}
	if !stored {
		return "ignored: it has come before", nil
	}
	s.inbox.Raise()
	return "stored", nil
}

// insertOnce stores a webhook. It reports false if one with the same id has come before.
func (s *Service) insertOnce(ctx context.Context, d Delivery) (bool, error) {
	stored := false
	err := s.db.Write(ctx, func(tx *database.Tx) error {
		known, err := hasDeliveryWithGUID(ctx, tx, d.GUID)
		if err != nil {
			return fmt.Errorf("look for a webhook with the same id: %w", err)
		}
		if known {
			return nil
		}
		replayed, err := hasDeliveryWithDigest(ctx, tx, d.digest)
		if err != nil {
			return fmt.Errorf("look for a webhook with the same body: %w", err)
		}
		if replayed { // If it is genuine after all, GitHub records this refusal as a failure, and catching up fetches it.
			return usererr.Conflict.Errorf("a webhook with the same body has come before")
		}
		d.insert(tx)
		stored = true
		return nil
	})
	return stored, err
}

// emptyInbox gives each repository that has deliveries a worker of its own, which takes them in order.
func (s *Service) emptyInbox(ctx context.Context) error {
	ids, err := repositoriesWithDueDeliveries(ctx, s.db)
	if err != nil {
		return fmt.Errorf("look for deliveries that are due: %w", err)
	}
	for _, id := range ids {
		if _, hasWorker := s.handling.LoadOrStore(id, true); hasWorker {
			continue
		}
		s.workers.Go(func() {
			defer s.handling.Delete(id)
			if err := s.handleAll(ctx, id); err != nil && ctx.Err() == nil {
				s.log.Error("handling a webhook failed", "error", err)
			}
		})
	}
	return nil
}

// handleAll handles a repository's deliveries until none is due.
func (s *Service) handleAll(ctx context.Context, repositoryID int64) error {
	for {
		d, found, err := nextDelivery(ctx, s.db, repositoryID)
		if err != nil || !found {
			return err
		}
		failure := s.handle(ctx, d)
		if failure == nil {
			continue
		}
		if ctx.Err() != nil {
			return failure
		}
		if err := s.setAside(ctx, d, failure); err != nil {
			return err
		}
	}
}

// finalOutcome is an error that ends a delivery's handling for good. Its text becomes the delivery's outcome.
type finalOutcome string

func (o finalOutcome) Error() string { return string(o) }

// setAside finishes a delivery whose handling has returned an error, or leaves it for later.
func (s *Service) setAside(ctx context.Context, d Delivery, failure error) error {
	text := forge.Clip(logs.OneLine(failure.Error()), maxOutcomeSize)
	_, isFinal := errors.AsType[finalOutcome](failure)
	return s.db.Write(ctx, func(tx *database.Tx) error {
		switch {
		case isFinal:
			d.finish(tx, text)
		case time.Since(d.Received.Time) > maxDelay:
			d.finish(tx, "given up: "+text)
		default:
			d.postpone(tx, text, forge.Backoff(failure, d.failures))
		}
		return nil
	})
}
