package scheduler

import (
	"baton/internal/engine/matching"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"encoding/json"
	"slices"
)

// maxAssignments bounds one transaction, so that other writers get their turn.
const maxAssignments = 32

// line is the queued jobs that have one demand. Only its first is looked at, so the length of the queue costs nothing.
type line struct {
	matching.Demand
	text  string
	first int64
	owner *standing
}

// standing is a repository's claim on the next runner.
type standing struct {
	priority, running int
	lastLease         int64
}

// before orders lines: by the repository's priority, then the one with the fewest jobs running, then the one
// served longest ago; and within a repository by the job's priority, then by age.
func before(a, b *line) int {
	return cmp.Or(b.owner.priority-a.owner.priority, a.owner.running-b.owner.running, cmp.Compare(a.owner.lastLease, b.owner.lastLease),
		b.Priority-a.Priority, cmp.Compare(a.first, b.first))
}

func (s *Scheduler) dispatch(ctx context.Context) error {
	return s.change(ctx, func(c *change) error {
		runners := c.ready.available()
		if len(runners) == 0 {
			return nil
		}
		lines, err := c.lines()
		for assigned := 0; err == nil && len(lines) > 0; assigned++ {
			if assigned == maxAssignments {
				c.tx.Afterwards(c.work.Raise)
				break
			}
			l := slices.MinFunc(lines, before)
			i, roomy := choose(l.Demand, runners)
			if roomy {
				err = c.assign(l, &runners[i])
			} else if assigned--; i >= 0 {
				// Smaller jobs would keep this runner from ever having room, so it is left to empty.
				runners = slices.Delete(runners, i, i+1)
			}
			if !roomy || l.first == 0 {
				lines = slices.DeleteFunc(lines, func(other *line) bool { return other == l })
			}
		}
		return err
	})
}

// lines skips through the queue's index from one demand to the next.
func (c *change) lines() (lines []*line, err error) {
	owners := map[int64]*standing{}
	for last := ""; ; last = lines[len(lines)-1].text {
		found, err := database.Rows(c.ctx, c.tx, func(l *line) []any { return []any{&l.text, &l.first} },
			`SELECT demand, id FROM jobs WHERE status = 'queued' AND demand > $1 ORDER BY demand, id LIMIT 1`, last)
		if len(found) == 0 {
			return lines, err
		}
		l := &found[0]
		if err := json.Unmarshal([]byte(l.text), &l.Demand); err != nil {
			return nil, err
		}
		if owners[l.Repository] == nil {
			standings, err := database.Rows(c.ctx, c.tx, func(s *standing) []any {
				return []any{&s.priority, &s.lastLease, &s.running}
			},
				`SELECT priority, last_lease_id, (SELECT COUNT(*) FROM leases WHERE repository_id = $1 AND ended_at IS NULL) FROM repositories WHERE id = $1`, l.Repository)
			if err != nil {
				return nil, err
			}
			owners[l.Repository] = &standings[0]
		}
		l.owner, lines = owners[l.Repository], append(lines, l)
	}
}

// choose returns the best runner with room for a job or, failing that, one that has a free slot and too little else. Failing that too, it is -1.
func choose(d matching.Demand, runners []matching.Runner) (best int, roomy bool) {
	best = -1
	for i, r := range runners {
		if r.Obstacle != "" || r.Used.Slots >= r.Slots || !d.Suits(r) {
			continue
		}
		room := d.HasRoom(r)
		if best < 0 || room && !roomy || room && d.Prefer(r, runners[best]) < 0 || !room && !roomy && r.ID < runners[best].ID {
			best = i
			roomy = room
		}
	}
	return best, roomy
}

// load returns a runner as the database has it, with its live leases.
func (c *change) load(row store.Runner) (matching.Runner, []store.Lease, error) {
	leases, err := store.Leases(c.ctx, c.tx, `runner_id = $1 AND ended_at IS NULL`, row.ID)
	runner := matching.Runner{ID: row.ID, Offer: row.Offer}
	for _, l := range leases {
		runner.Used = runner.Used.Plus(l.Share)
	}
	runner.Obstacle, _ = row.Obstacle(c.now.Time)
	return runner, leases, err
}

// assign leases a line's first job to a runner, unless that turns out to have no room. It brings both up to date.
func (c *change) assign(l *line, runner *matching.Runner) error {
	defer func() { c.ready.update(*runner) }()
	rows, err := store.Runners(c.ctx, c.tx, `id = $1`, runner.ID)
	if len(rows) == 0 {
		runner.Obstacle = store.Offline
		return err
	}
	row := rows[0]
	*runner, _, err = c.load(row)
	if err != nil || runner.Obstacle != "" || !l.Suits(*runner) || !l.HasRoom(*runner) {
		return err
	}
	job, err := store.JobByID(c.ctx, c.tx, l.first)
	if err != nil {
		return err
	}
	r, err := c.edit(job.RunID)
	if err != nil {
		return err
	}
	// Its environment may have got rules while it was queued.
	if passed, err := c.gate(r, &job); err != nil {
		return err
	} else if passed {
		l.owner.lastLease = c.lease(r, job, row)
		l.owner.running++
		runner.Used = runner.Used.Plus(l.ShareOf(row.Offer))
		if row.Ephemeral {
			row.Spent = true
			runner.Obstacle = store.Draining
			row.Save(c.tx)
		}
	}
	l.first, err = database.Value[int64](c.ctx, c.tx, `SELECT id FROM jobs WHERE status = 'queued' AND demand = $1 ORDER BY id LIMIT 1`, l.text)
	return err
}

func (c *change) lease(r *run, job store.Job, runner store.Runner) (id int64) {
	id = c.tx.Next("leases")
	c.tx.Exec(`UPDATE jobs SET status = 'in_progress', deadline = NULL WHERE id = $1 AND status = 'queued'`, job.ID)
	c.tx.Exec(`UPDATE repositories SET last_lease_id = $2 WHERE id = $1`, r.RepositoryID, id)
	c.tx.Exec(`
		INSERT INTO leases (id, job_id, run_id, repository_id, runner_id, runner_name, session, share, started_at, expires_at, readings)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		id, job.ID, r.ID, r.RepositoryID, runner.ID, runner.Name, runner.Session, database.JSON(job.Demand.ShareOf(runner.Offer)), c.now, c.after(c.Lease), database.JSON(runner.Readings))
	c.markCheck(r.Run, job.ID)
	if !r.Begun {
		r.Begun = true
		r.Status = store.InProgress
		c.announce(r.Run, "in_progress")
	}
	c.wake(wakeRunner, runner.ID)
	c.tx.Afterwards(func() {
		c.Metrics.Assigned(job.Demand.Labels, c.now.Sub(job.Queued.Time))
		c.Log.Debug("job assigned", "run", r.ID, "job", job.ID, "runner", runner.Name, "lease", id)
	})
	return id
}
