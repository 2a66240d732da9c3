package checks

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/forge"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/runs/query"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

const (
	// claimTime is how long a check is left to the server that is sending it. The sending itself must end a little sooner.
	claimTime   = time.Minute
	sendTimeout = claimTime - 5*time.Second
	// maxFailures, with the longest pause between them, last three days.
	maxFailures = 900
	// A forge that fails is left alone for a time that grows with the failures in a row, up to maxPauseLevel of them.
	// A failure to revoke a token has no such count, and always gets revokePauseLevel.
	maxPauseLevel    = 7
	revokePauseLevel = 3
	maxProblemSize   = 500
)

// Config is what a Publisher works with.
type Config struct {
	DB     database.DB
	Forges *forges.Service
	Runs   *query.Reader
	// Due is raised when a check has been marked.
	Due notify.Signal
	// Site is for the links to the server's pages.
	Site  githubjson.Site
	Loops *notify.Loops
	Log   *slog.Logger
}

// Publisher sends the checks that are due, and revokes the tokens of jobs that have ended. It may run on several servers at once.
type Publisher struct {
	db     database.DB
	forges *forges.Service
	runs   *query.Reader
	due    notify.Signal
	site   githubjson.Site
	loops  *notify.Loops
	log    *slog.Logger
}

// NewPublisher returns a publisher, which sends nothing until Run.
func NewPublisher(config Config) *Publisher {
	return &Publisher{
		db:     config.DB,
		forges: config.Forges,
		runs:   config.Runs,
		due:    config.Due,
		site:   config.Site,
		loops:  config.Loops,
		log:    config.Log,
	}
}

// Run returns when ctx has ended. Each forge has a worker of its own, so that one that hangs delays no other.
func (p *Publisher) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	var busy sync.Map

	startWorkers := func(ctx context.Context) error {
		ready, err := p.forges.ReadyForWrite(ctx)
		if err != nil {
			return err
		}
		for _, id := range ready {
			if _, hasWorker := busy.LoadOrStore(id, true); hasWorker {
				continue
			}
			workers.Go(func() {
				defer busy.Delete(id)
				if err := p.drain(ctx, id); err != nil && ctx.Err() == nil {
					p.log.Error("publishing checks failed", "error", err)
					notify.Sleep(ctx, 10*forges.Pace)
				}
			})
		}
		return nil
	}
	p.loops.Run(ctx, notify.Loop{What: "publishing checks", Wake: p.due, Interval: forges.Pace / 4, Work: startWorkers})
}

// drain sends a forge's checks until none is due, or it is not yet time for the next write.
func (p *Publisher) drain(ctx context.Context, forgeID int64) error {
	connection, err := p.forges.ByID(ctx, forgeID)
	if err != nil {
		return err
	}
	for {
		if failure := p.forges.RevokeSpent(ctx, forgeID); failure != nil && ctx.Err() == nil {
			return p.db.Write(ctx, func(tx *database.Tx) error {
				p.recordHealth(tx, &connection, failure, revokePauseLevel)
				return nil
			})
		}

		e, found, err := p.take(ctx, connection)
		if err != nil {
			return err
		}
		if !found {
			return nil
		}
		if err := p.send(ctx, &connection, e); err != nil {
			return err
		}
	}
}

// take claims the next check that is due. It reports false if there is none.
func (p *Publisher) take(ctx context.Context, connection forges.Connection) (entry, bool, error) {
	now := time.Now()
	// Mostly there is none, and finding that out takes no write.
	e, found, err := nextDue(ctx, p.db, connection.ID, now)
	if err != nil || !found {
		return entry{}, false, err
	}

	err = p.db.Write(ctx, func(tx *database.Tx) error {
		var err error
		e, found, err = nextDue(ctx, tx, connection.ID, now)
		if err != nil || !found {
			return err
		}
		e.claim(tx, now.Add(claimTime))
		connection.CountWrite(tx, now)
		return nil
	})
	if err != nil {
		return entry{}, false, err
	}
	return e, found, nil
}

// send publishes a check, and records how that went. The forge's failure is not its error.
func (p *Publisher) send(ctx context.Context, connection *forges.Connection, e entry) error {
	check, err := p.describe(ctx, *connection, e)
	if err != nil {
		return err
	}
	earlierFailures := e.failures
	remoteID, failure := p.publish(ctx, *connection, check)
	e.remoteID = remoteID

	var again database.Time
	if failure == nil {
		e.failures = 0
	} else {
		failure = fmt.Errorf("%s: %w", check.Repository, failure)
		e.failures++
		wouldBeRefusedAgain := forge.StatusOf(failure) == http.StatusUnprocessableEntity
		if !wouldBeRefusedAgain && e.failures < maxFailures {
			again = database.At(forge.Backoff(failure, earlierFailures))
		}
	}
	return p.db.Write(context.WithoutCancel(ctx), func(tx *database.Tx) error {
		e.release(tx, again)
		if ctx.Err() == nil {
			p.recordHealth(tx, connection, failure, earlierFailures)
		}
		return nil
	})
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
// A failure pauses all writes to the forge, unless it is a refusal, which may concern only one repository.
func (p *Publisher) recordHealth(tx *database.Tx, connection *forges.Connection, failure error, pauseLevel int) {
	problem := ""
	if failure != nil {
		problem = forge.Clip(logs.OneLine(failure.Error()), maxProblemSize)
		if status := forge.StatusOf(failure); status == 0 || status >= http.StatusInternalServerError {
			connection.PauseWrites(tx, forge.Backoff(failure, min(pauseLevel, maxPauseLevel)))
		}
	}
	if (problem == "") != (connection.Problem == "") {
		tx.Afterwards(func() {
			p.log.Warn("forge's state changed", "forge", connection.Name, "problem", cmp.Or(problem, "none"))
		})
	}
	connection.SetProblem(tx, problem)
}
