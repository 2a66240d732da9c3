package checks

import (
	"baton/internal/base/notify"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/runs/query"
	"baton/internal/storage/database"
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// claimTime is how long a check is left to the server that is sending it. The sending itself must end a little sooner.
	claimTime   = time.Minute
	sendTimeout = claimTime - 5*time.Second
	// maxFailures, with the longest pause between them, last three days.
	maxFailures = 900
	// A repository whose checks fail rests for a time that grows with the failures in a row, up to maxPauseLevel of them.
	maxPauseLevel  = 7
	maxProblemSize = 500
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
	var tasks sync.WaitGroup
	defer tasks.Wait()
	workers := map[int64]*worker{}

	startWorkers := func(ctx context.Context) error {
		ready, err := p.forges.ReadyForWrite(ctx)
		if err != nil {
			return err
		}
		for _, id := range ready {
			if workers[id] == nil {
				workers[id] = &worker{publisher: p, forgeID: id, turns: newTurns(), tasks: &tasks}
			}
			workers[id].start(ctx)
		}
		return nil
	}
	p.loops.Run(ctx, notify.Loop{What: "publishing checks", Wake: p.due, Interval: forges.Pace / 4, Work: startWorkers})
}
