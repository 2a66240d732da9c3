package checks

import (
	"baton/internal/base/clip"
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/forge"
	"baton/internal/server/forges"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is how long a request to a forge holds up the next. After that it goes on beside the others.
	patience = 3 * time.Second
	// maxSending bounds the checks that are being sent to one forge.
	maxSending = 16
)

// worker does one server's writes to one forge. GitHub asks for one write at a time, so that is the rule.
type worker struct {
	publisher *Publisher
	forgeID   int64
	turns     *turns
	// tasks has all that the workers have started.
	tasks *sync.WaitGroup

	isDraining, isRevoking atomic.Bool
	sending                atomic.Int32
}

// start begins a drain, unless one is going on.
func (w *worker) start(ctx context.Context) {
	if w.isDraining.Swap(true) {
		return
	}
	w.tasks.Go(func() {
		defer w.isDraining.Store(false)
		if err := notify.Contain(func() error { return w.drain(ctx) }); err != nil && ctx.Err() == nil {
			w.publisher.log.Error("publishing checks failed", "forge", w.forgeID, "error", err)
			notify.Sleep(ctx, 10*forges.Pace)
		}
	})
}

// drain sends the forge's checks until none is due, or it is not yet time for the next write.
func (w *worker) drain(ctx context.Context) error {
	for w.sending.Load() < maxSending {
		connection, err := w.publisher.forges.ByID(ctx, w.forgeID)
		if err != nil {
			return err
		}
		if w.turns.mayRevoke() && !w.isRevoking.Swap(true) {
			w.withPatience(ctx, func() {
				defer w.isRevoking.Store(false)
				w.revoke(ctx, connection)
			})
		}

		e, found, err := w.take(ctx, connection)
		if err != nil || !found {
			return err
		}
		w.sending.Add(1)
		w.withPatience(ctx, func() {
			defer w.sending.Add(-1)
			if err := notify.Contain(func() error { return w.send(ctx, connection, e) }); err != nil && ctx.Err() == nil {
				w.publisher.log.Error("publishing a check failed", "run", e.runID, "job", e.jobID, "error", err)
			}
		})
	}
	return nil
}

// withPatience starts a task, and returns when that has ended or has taken too long.
func (w *worker) withPatience(ctx context.Context, task func()) {
	ended := notify.NewSignal()
	w.tasks.Go(func() {
		defer ended.Raise()
		task()
	})
	ended.Wait(ctx, patience)
}

// revoke revokes the tokens of the jobs that have ended.
func (w *worker) revoke(ctx context.Context, connection forges.Connection) {
	p := w.publisher
	failure := notify.Contain(func() error { return p.forges.RevokeSpent(ctx, w.forgeID) })
	w.turns.recordRevoking(failure)
	if failure == nil {
		return
	}
	err := p.db.Write(ctx, func(tx *database.Tx) error {
		p.recordHealth(tx, &connection, failure)
		return nil
	})
	if err != nil && ctx.Err() == nil {
		p.log.Error("revoking the tokens of jobs failed", "forge", connection.Name, "error", errors.Join(failure, err))
	}
}

// take claims the next check that is due. It reports false if there is none.
func (w *worker) take(ctx context.Context, connection forges.Connection) (entry, bool, error) {
	db := w.publisher.db
	now := time.Now()
	// Mostly there is none, and finding that out takes no write.
	e, found, err := w.next(ctx, db, now)
	if err != nil || !found {
		return entry{}, false, err
	}

	err = db.Write(ctx, func(tx *database.Tx) error {
		var err error
		e, found, err = w.next(ctx, tx, now)
		if err != nil || !found {
			return err
		}
		e.claim(tx, now.Add(claimTime))
		connection.CountWrite(tx, now)
		return nil
	})
	if err != nil || !found {
		return entry{}, false, err
	}
	w.turns.serve(e.repositoryID)
	return e, true, nil
}

// next returns a check that is due, of the first repository after the last that has one and does not rest.
func (w *worker) next(ctx context.Context, q database.Querier, now time.Time) (entry, bool, error) {
	for _, after := range []int64{w.turns.lastServed(), 0} {
		for {
			e, found, err := nextDue(ctx, q, w.forgeID, after, now)
			if err != nil {
				return entry{}, false, err
			}
			if !found {
				break
			}
			if !w.turns.isResting(e.repositoryID) {
				return e, true, nil
			}
			after = e.repositoryID
		}
	}
	return entry{}, false, nil
}

// send publishes a check, and records how that went. The forge's failure is not its error.
func (w *worker) send(ctx context.Context, connection forges.Connection, e entry) error {
	p := w.publisher
	var check forge.Check
	failure := notify.Contain(func() error {
		var err error
		check, err = p.describe(ctx, connection, e)
		return err
	})
	if failure != nil {
		return p.setAside(ctx, e, failure)
	}

	e.remoteID, failure = p.publish(ctx, connection, check)
	w.turns.record(e, failure)
	var again database.Time
	if failure == nil {
		e.failures = 0
	} else {
		failure = fmt.Errorf("%s: %w", check.Repository.Name, failure)
		again = p.countFailure(ctx, &e, failure)
	}
	return p.db.Write(context.WithoutCancel(ctx), func(tx *database.Tx) error {
		e.release(tx, again)
		if ctx.Err() == nil {
			p.recordHealth(tx, &connection, failure)
		}
		return nil
	})
}

// setAside releases a check that could not be described, until it may be worth trying again.
func (p *Publisher) setAside(ctx context.Context, e entry, failure error) error {
	var again database.Time
	if early, isEarly := errors.AsType[tooEarly](failure); isEarly {
		again = database.At(early.until)
	} else {
		again = p.countFailure(ctx, &e, fmt.Errorf("describe it: %w", failure))
	}
	return p.db.Write(context.WithoutCancel(ctx), func(tx *database.Tx) error {
		e.release(tx, again)
		return nil
	})
}

// countFailure returns when to try a check again, or the zero time for never. It logs the first failure and the last.
func (p *Publisher) countFailure(ctx context.Context, e *entry, failure error) database.Time {
	earlier := e.failures
	e.failures++
	wouldBeRefusedAgain := forge.StatusOf(failure) == http.StatusUnprocessableEntity
	if wouldBeRefusedAgain || e.failures >= maxFailures {
		p.log.Warn("a check was given up", "run", e.runID, "job", e.jobID, "error", failure)
		return database.Time{}
	}
	if earlier == 0 && ctx.Err() == nil {
		p.log.Warn("a check will be tried again", "run", e.runID, "job", e.jobID, "error", failure)
	}
	return database.At(forge.Backoff(failure, earlier))
}

// publish returns the forge's id of the check, as far as that is known, even with an error.
func (p *Publisher) publish(ctx context.Context, connection forges.Connection, check forge.Check) (int64, error) {
	client, err := p.forges.Open(connection)
	if err != nil {
		return check.RemoteID, err
	}
	ctx, stop := context.WithTimeout(ctx, sendTimeout)
	defer stop()
	return client.Publish(ctx, check)
}

// recordHealth says once what is wrong with a forge, and once that it works again.
// Only a rate limit pauses all writes to the forge, since any other failure may concern one repository.
func (p *Publisher) recordHealth(tx *database.Tx, connection *forges.Connection, failure error) {
	problem := ""
	if failure != nil {
		problem = clip.Text(logs.OneLine(failure.Error()), maxProblemSize)
	}
	if until := endOfRateLimit(failure); !until.IsZero() {
		connection.PauseWrites(tx, until)
	}
	if (problem == "") != (connection.Problem == "") {
		tx.Afterwards(func() {
			p.log.Warn("forge's state changed", "forge", connection.Name, "problem", cmp.Or(problem, "none"))
		})
	}
	connection.SetProblem(tx, problem)
}
