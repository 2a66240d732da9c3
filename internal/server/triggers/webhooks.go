package triggers

import (
	"baton/internal/base/clip"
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
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// gathering lets the requests that one press of "Re-run failed checks" sends become one attempt.
	gathering = time.Second
	// maxHeaderSize bounds a webhook's id and the name of its event.
	maxHeaderSize = 100
)

const (
	// ownEvent is stored in place of an event that a job's token caused.
	ownEvent = "own"
	// repositoryEvent starts no workflow, but tells of a repository that is renamed, transferred or deleted.
	repositoryEvent = "repository"
)

// isTrigger leaves out the events that a server makes itself, and those that follow from another event.
func isTrigger(event string) bool {
	switch {
	case event == forge.RerunEvent || event == forge.ApproveEvent || event == repositoryEvent:
		return true
	case strings.HasPrefix(event, "workflow_") || event == "schedule" || event == "pull_request_target":
		return false
	default:
		return slices.Contains(workflow.EventNames(), event)
	}
}

// mayRepeat reports whether a webhook can have the same body as an earlier one by right. Nothing in its payload says when it
// happened, or only to the second. A repeated push needs no place here, since polling finds it.
func mayRepeat(received forge.Delivery) bool {
	switch received.Event {
	case "repository_dispatch", "create", "delete", "label", "watch", "public", repositoryEvent:
		return true
	case forge.RerunEvent, forge.ApproveEvent:
		return true
	case "release":
		return received.Payload.Get("action").String() == "edited"
	default:
		return false
	}
}

// Receive stores a webhook, and says what became of it. The webhook may be acknowledged only after that.
func (s *Service) Receive(ctx context.Context, from forges.Connection, header http.Header, body io.Reader) (string, error) {
	client, err := s.forges.Open(from)
	if err != nil {
		return "", err
	}
	var answer string
	err = s.spool.read(ctx, body, func(text []byte) error {
		received, err := client.Receive(header, text)
		switch {
		case errors.Is(err, forge.ErrForged):
			return usererr.Unauthenticated.Errorf("%v", err)
		case err != nil:
			return usererr.Malformed.Errorf("%v", err)
		case received.ID == "" || len(received.ID) > maxHeaderSize || len(received.Event) > maxHeaderSize:
			return usererr.Malformed.Errorf("the webhook lacks the headers that name it")
		}
		answer, err = s.keep(ctx, from, received, fmt.Sprintf("%x", sha256.Sum256(text)))
		if err == nil && received.Refusal != nil {
			return usererr.TooLarge.Errorf("the webhook is refused, since %v", received.Refusal)
		}
		return err
	})
	return answer, err
}

// keep puts a webhook in the inbox if it may start a run, and says what became of it.
// It knows a replay by the digest of its body, since a signature does not cover the webhook's id.
// A webhook that was fetched from the forge's own record has no digest.
func (s *Service) keep(ctx context.Context, from forges.Connection, received forge.Delivery, digest string) (string, error) {
	about := forge.RepositoryOf(received.Payload.Get("repository"))
	repository, found, err := repos.RepositoryAtForge(ctx, s.db, from.ID, about)
	if err != nil {
		return "", err
	}
	d := newDelivery(repository.ID, fromForge, received.Event, received.Payload)
	d.GUID = repos.FitIndex(received.ID)
	d.digest = digest
	d.subject = subjectOf(d)

	switch {
	case !isTrigger(d.Event) || received.Own && d.subject == "":
		return "ignored: it starts no workflow", nil
	case !found:
		s.log.Info("webhook is about no connected repository",
			"guid", d.GUID, "forge", from.Name, "repository", clip.Text(about.Name, maxOutcomeSize), "event", d.Event)
		return "ignored: it is about no repository that is connected to this forge", nil
	case isNamesake(repository, about):
		d.Outcome = namesakeOutcome(about)
	case received.Refusal != nil:
		d.Outcome = "refused: " + received.Refusal.Error()
	case received.Own: // It is kept, so that polling does not take it for a webhook that was missed.
		d.Event = ownEvent
		d.payload = nil
	case d.Event == forge.RerunEvent:
		d.Due = database.At(d.Due.Add(gathering))
	}
	if d.Outcome != "" { // It is only put on record.
		d.Due = database.Time{}
		d.subject = ""
		d.payload = nil
	}

	stored, err := s.insertOnce(ctx, &d, mayRepeat(received))
	switch {
	case err != nil:
		return "", err
	case !stored:
		return "ignored: it has come before", nil
	case d.Outcome != "":
		s.log.Warn("webhook starts nothing",
			"delivery", d.ID, "repository", repository.Name, "event", d.Event, "reason", d.Outcome)
		return d.Outcome, nil
	}
	if digest != "" && about == repository.AtForge() {
		s.forges.NoteSighting(repository.ID)
	}
	s.inbox.Raise()
	return "stored", nil
}

// isNamesake reports whether a payload is about another repository, which has or had the name of one of the server's.
func isNamesake(r repos.Repository, about forge.Repository) bool {
	known := r.AtForge()
	return about.ID != known.ID && about.ID != 0 && known.ID != 0
}

func namesakeOutcome(about forge.Repository) string {
	return fmt.Sprintf("ignored: it is about another repository, which is now called %.200s (id %d)", about.Name, about.ID)
}

// insertOnce stores a webhook. It reports false if one with the same id has come before.
func (s *Service) insertOnce(ctx context.Context, d *Delivery, mayRepeat bool) (bool, error) {
	stored := false
	err := s.db.Write(ctx, func(tx *database.Tx) error {
		known, err := hasDeliveryWithGUID(ctx, tx, d.GUID)
		if err != nil {
			return fmt.Errorf("look for a webhook with the same id: %w", err)
		}
		if known {
			return nil
		}
		earlier, err := d.earlierEvent(ctx, tx)
		if err != nil {
			return fmt.Errorf("look for a webhook with the same body: %w", err)
		}
		isRepetition := mayRepeat && earlier == d.Event
		// If it is genuine after all, GitHub records this refusal as a failure, and catching up fetches it.
		if earlier != "" && !isRepetition {
			return usererr.Conflict.Errorf("a webhook with the same body has come before")
		}
		d.insert(tx)
		stored = true
		return nil
	})
	return stored, err
}
