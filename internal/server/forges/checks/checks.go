// Package checks brings forges up to date with a server's jobs. The scheduler only marks a check as
// behind, and what is sent is the job as it stands then: so changes coalesce, and no job waits for a forge.
package checks

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/forge"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// GitHub allows 80 writes a minute. One a second, after a burst, stays below that.
	pace  = time.Second
	burst = 15
	// claim is how long a check is left to the server that is sending it.
	claim = time.Minute
	// maxTries, with the longest pause between them, lasts three days.
	maxTries = 900
)

// Outbox may run on several servers at once.
type Outbox struct {
	*scheduler.Scheduler
	Forges *forges.Pool
	Site   githubjson.Site
}

// Run returns when ctx has ended. Each forge has a worker of its own, so that one that hangs delays no other.
func (o Outbox) Run(ctx context.Context) {
	var working sync.WaitGroup
	defer working.Wait()
	var busy sync.Map
	o.Checks.Loop(ctx, o.Log, "publishing checks", pace/4, func(ctx context.Context) error {
		ids, err := database.Column[int64](ctx, o.DB, `SELECT id FROM forges WHERE next_write_at <= $1`, database.At(time.Now()))
		for _, id := range ids {
			if _, taken := busy.LoadOrStore(id, true); !taken {
				working.Go(func() {
					defer busy.Delete(id)
					if err := o.drain(ctx, id); err != nil && ctx.Err() == nil {
						o.Log.Error("publishing checks failed", "error", err)
						notify.Sleep(ctx, 10*pace)
					}
				})
			}
		}
		return err
	})
}

// entry is a row of checks.
type entry struct {
	run, job, remote int64
	version, tries   int
	name             string
}

func (o Outbox) drain(ctx context.Context, forgeID int64) error {
	f, err := repos.ForgeByID(ctx, o.DB, forgeID)
	for err == nil {
		if failure := o.Forges.RevokeSpent(ctx, f.ID); failure != nil && ctx.Err() == nil {
			return o.DB.Write(ctx, func(tx *database.Tx) error {
				o.record(tx, &f, failure, 3)
				return nil
			})
		}
		var e *entry
		e, err = o.take(ctx, f)
		if e == nil {
			break
		}
		err = o.send(ctx, &f, *e)
	}
	return err
}

// take claims the next check, if it is time for a write. A job that follows from another's end comes first, so that no commit looks green in between.
func (o Outbox) take(ctx context.Context, f repos.Forge) (taken *entry, err error) {
	now := time.Now()
	next := func(q database.Querier) ([]entry, error) {
		return database.Rows(ctx, q, func(e *entry) []any {
			return []any{&e.run, &e.job, &e.remote, &e.version, &e.tries, &e.name}
		}, `
			SELECT run_id, job_id, remote_id, version, tries, name FROM checks WHERE forge_id = $1 AND due_at <= $2
			AND (SELECT next_write_at FROM forges WHERE id = $1) <= $2 ORDER BY due_at, job_id DESC LIMIT 1`, f.ID, database.At(now))
	}
	if due, err := next(o.DB); len(due) == 0 {
		return nil, err
	}
	err = o.DB.Write(ctx, func(tx *database.Tx) error {
		due, err := next(tx)
		if len(due) == 0 {
			return err
		}
		taken = &due[0]
		tx.Exec(`UPDATE checks SET tries = tries + 1, due_at = $3 WHERE run_id = $1 AND job_id = $2`, taken.run, taken.job, database.At(now.Add(claim)))
		if f.Kind != repos.Gitea { // which has no such limit
			tx.Exec(`UPDATE forges SET next_write_at = CASE WHEN next_write_at > $2 THEN next_write_at ELSE $2 END + $3 WHERE id = $1`, f.ID, database.At(now.Add(-burst*pace)), pace.Milliseconds())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return taken, nil
}

func (o Outbox) send(ctx context.Context, f *repos.Forge, e entry) error {
	check, err := o.describe(ctx, *f, e)
	if err != nil {
		return err
	}
	site, failure := o.Forges.Open(*f)
	if failure == nil {
		sending, done := context.WithTimeout(ctx, claim-5*time.Second)
		e.remote, failure = site.Publish(sending, check)
		done()
	}
	return o.DB.Write(context.WithoutCancel(ctx), func(tx *database.Tx) error {
		var due database.Time
		tries := 0
		if failure != nil {
			failure = fmt.Errorf("%s: %w", check.Repository, failure)
			tries = e.tries + 1
			if forge.StatusOf(failure) != http.StatusUnprocessableEntity && tries < maxTries { // the same request would only be refused again
				due = database.At(forge.Backoff(failure, e.tries))
			}
		}
		// A change that came meanwhile is due at once.
		tx.Exec(`UPDATE checks SET remote_id = $3, tries = $4, due_at = $5 WHERE run_id = $1 AND job_id = $2`, e.run, e.job, e.remote, tries, due)
		tx.Exec(`UPDATE checks SET due_at = $4 WHERE run_id = $1 AND job_id = $2 AND version <> $3 AND due_at IS NULL`, e.run, e.job, e.version, database.At(time.Now()))
		if ctx.Err() == nil {
			o.record(tx, f, failure, e.tries)
		}
		return nil
	})
}

// record says once what is wrong with a forge. It pauses all writes, unless the fault may be one repository's own.
func (o Outbox) record(tx *database.Tx, f *repos.Forge, failure error, tries int) {
	problem := ""
	if failure != nil {
		problem = forge.Clip(logs.OneLine(failure.Error()), 500)
	}
	if status := forge.StatusOf(failure); failure != nil && (status == 0 || status >= 500) {
		tx.Exec(`UPDATE forges SET next_write_at = $2 WHERE id = $1 AND next_write_at < $2`, f.ID, database.At(forge.Backoff(failure, min(tries, 7))))
	}
	if (problem == "") != (f.Problem == "") {
		tx.Afterwards(func() { o.Log.Warn("forge's state changed", "forge", f.Name, "problem", cmp.Or(problem, "none")) })
	}
	if problem != f.Problem {
		f.Problem = problem
		tx.Exec(`UPDATE forges SET problem = $2 WHERE id = $1`, f.ID, problem)
	}
}
