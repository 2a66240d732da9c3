package triggers

import (
	"baton/internal/base/clip"
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// maxFailures, with the longest pause between them, last three days. An outage of the server uses none of them.
	maxFailures = 900
	// maxCrashes is how many tries of a delivery in a row may end with the server.
	maxCrashes = 3
	// suspectsApart is how long such a delivery is tried alone, so that a crash is not blamed on another.
	suspectsApart  = 10 * time.Second
	maxOutcomeSize = 500
	// maxPayloadMemory is about the most that a payload within its limits takes once it is parsed.
	maxPayloadMemory = 32 << 20
	// memoryPerPayloadByte is for a payload that is nothing but small values.
	memoryPerPayloadByte = 30
)

// errPostponed is the result of a round whose delivery has failed. The failure is on record.
var errPostponed = errors.New("the delivery has failed")

// queue names the deliveries that are handled one after another.
type queue struct {
	repositoryID int64
	source       source
}

// crewOf returns who handles a queue. Webhooks have a crew of their own, since they wait for what the other one does.
func (s *Service) crewOf(q queue) *crew[queue] {
	if q.source == fromForge {
		return s.webhookCrew
	}
	return s.eventCrew
}

// emptyInbox sets a worker on each queue that has a delivery to handle.
func (s *Service) emptyInbox(ctx context.Context) error {
	due, err := queuesWithDueDeliveries(ctx, s.db)
	if err != nil {
		return fmt.Errorf("look for deliveries that are due: %w", err)
	}
	for _, q := range due {
		s.crewOf(q).ask(q)
	}
	return nil
}

// drain waits until no delivery of a queue is due.
func (s *Service) drain(ctx context.Context, q queue) error {
	for {
		if _, found, err := nextDelivery(ctx, s.db, q); err != nil || !found {
			return err
		}
		if err := s.crewOf(q).ask(q).wait(ctx); err != nil && !errors.Is(err, errPostponed) {
			return err
		}
	}
}

// handleNext tries the first delivery of a queue. One round takes only one, so that a long queue keeps no other waiting.
func (s *Service) handleNext(ctx context.Context, q queue) error {
	d, found, err := nextDelivery(ctx, s.db, q)
	if err != nil {
		return err
	}
	if !found {
		return errIdle
	}
	repository, err := repos.RepositoryByID(ctx, s.db, q.repositoryID)
	if err != nil {
		return err
	}

	err = s.try(ctx, repository, d)
	if err == nil || errors.Is(err, errPostponed) {
		s.crewOf(q).ask(q)
	} else if ctx.Err() == nil {
		s.log.Error("recording a delivery's try failed", "delivery", d.ID, "repository", repository.Name, "error", err)
		notify.Sleep(ctx, time.Second)
	}
	return err
}

// try handles a delivery once, and records how that went. The record of its beginning outlasts a crash.
func (s *Service) try(ctx context.Context, repository repos.Repository, d Delivery) error {
	if !d.begun.IsZero() && d.begun.Before(s.started.Time) { // A later try may be another server's, and still going on.
		return s.countCrash(ctx, repository, d)
	}
	if d.crashes > 0 {
		if err := s.suspects.Acquire(ctx, 1); err != nil {
			return err
		}
		endTurn := sync.OnceFunc(func() { s.suspects.Release(1) })
		defer time.AfterFunc(suspectsApart, endTurn).Stop()
		defer endTurn()
	}

	trying, stop := context.WithCancel(ctx)
	defer stop()
	s.tries.Store(d.ID, stop)
	defer s.tries.Delete(d.ID)
	if begun, err := d.begin(ctx, s.db, s.started); err != nil || !begun {
		return err
	}

	failure := notify.Contain(func() error { return s.loadAndHandle(trying, repository, d) })
	switch {
	case failure == nil:
		return nil
	case trying.Err() != nil:
		return errors.Join(ctx.Err(), d.interrupt(context.WithoutCancel(ctx), s.db))
	default:
		return s.recordFailure(context.WithoutCancel(ctx), repository, d, failure)
	}
}

func (s *Service) loadAndHandle(ctx context.Context, repository repos.Repository, d Delivery) error {
	d.memory = s.newShare()
	defer d.memory.release()
	size, err := d.payloadSize(ctx, s.db)
	if err != nil {
		return err
	}
	if err := d.memory.take(ctx, min(size*memoryPerPayloadByte, maxPayloadMemory)); err != nil {
		return err
	}
	if err := d.loadPayload(ctx, s.db); err != nil {
		return err
	}
	return s.handle(ctx, repository, d)
}

// countCrash records that a delivery's last try never ended, and sets the delivery aside if that keeps happening.
func (s *Service) countCrash(ctx context.Context, repository repos.Repository, d Delivery) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if d.countCrash(tx) && d.crashes+1 >= maxCrashes {
			s.setAside(tx, repository, d, fmt.Sprintf("the server died during each of its last %d tries", maxCrashes))
		}
		return nil
	})
}

// finalOutcome is an error that ends a delivery's handling for good. Its text becomes the delivery's outcome.
type finalOutcome string

func (o finalOutcome) Error() string { return string(o) }

// recordFailure finishes a delivery whose handling has returned an error, leaves it for later, or sets it aside.
func (s *Service) recordFailure(ctx context.Context, repository repos.Repository, d Delivery, failure error) error {
	text := clip.Text(logs.OneLine(failure.Error()), maxOutcomeSize)
	_, isFinal := errors.AsType[finalOutcome](failure)
	err := s.db.Write(ctx, func(tx *database.Tx) error {
		switch {
		case isFinal:
			d.finish(tx, text)
		case d.failures+1 >= maxFailures:
			s.setAside(tx, repository, d, fmt.Sprintf("it has failed %d times: %s", maxFailures, text))
		default:
			d.postpone(tx, text, forge.Backoff(failure, d.failures))
		}
		return nil
	})
	if err != nil || isFinal {
		return err
	}
	if d.Outcome != waitingPrefix+text && !errors.Is(failure, errMerging) {
		s.log.Warn("delivery waits", "delivery", d.ID, "repository", repository.Name, "event", d.Event, "error", failure)
	}
	return errPostponed
}

// setAside leaves a delivery to an operator, and says so in the log.
func (s *Service) setAside(tx *database.Tx, repository repos.Repository, d Delivery, reason string) {
	if d.setAside(tx, reason) {
		tx.Afterwards(func() {
			s.log.Error("delivery set aside", "delivery", d.ID, "repository", repository.Name, "event", d.Event, "reason", reason)
		})
	}
}
