package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/storage/database"
	"context"
	"slices"
	"strings"
)

// Line returns the members of a repository's concurrency group: its holder, then those that wait.
func Line(ctx context.Context, q database.Querier, repository int64, group string) ([]plan.Member, error) {
	return database.Rows(ctx, q, func(m *plan.Member) []any { return []any{&m.Run, &m.Key} },
		`SELECT run_id, leg FROM group_members WHERE repository_id = $1 AND name_key = $2 ORDER BY id`, repository, strings.ToLower(group))
}

func (c *change) leave(m plan.Member, name string) {
	c.tx.Exec(`DELETE FROM group_members WHERE run_id = $1 AND leg = $2 AND name_key = $3`, m.Run, m.Key, name)
}

// replan changes the planner of a member's run.
func (c *change) replan(m plan.Member, act func(*plan.Planner)) error {
	r, err := c.edit(int64(m.Run))
	if err == nil {
		act(r.planner)
		r.replanned = true
	}
	return err
}

func (c *change) acquire(r *run, d plan.Decision) error {
	me := plan.Member{Run: int(r.ID), Key: d.Leg.Key}
	name := strings.ToLower(d.Concurrency.Group)
	line, err := Line(c.ctx, c.tx, r.RepositoryID, name)
	if err != nil {
		return err
	}
	groups := plan.Groups{name: slices.Clone(line)}
	held, displaced := groups.Acquire(me, d.Concurrency)
	for _, m := range line {
		if !slices.Contains(groups[name], m) {
			c.leave(m, name)
		}
	}
	var deadline database.Time
	if held {
		r.planner.Admit(me.Key)
	} else {
		deadline = c.after(c.queueTimeout(r.policy.For(r.planner.Describe(d.Place).ID, d.Leg.Labels).QueueTimeout))
	}
	if slices.Contains(groups[name], me) {
		c.tx.Exec(`INSERT INTO group_members (id, repository_id, name_key, run_id, leg, deadline) VALUES ($1, $2, $3, $4, $5, $6)`,
			c.tx.Next("group_members"), r.RepositoryID, name, r.ID, me.Key, deadline)
	}
	for _, m := range displaced {
		if err := c.replan(m, func(p *plan.Planner) {
			p.Cancel(m.Key, plan.Displacement(d.Concurrency.Group, m == me))
		}); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) release(r *run, leg *plan.Leg) error {
	me := plan.Member{Run: int(r.ID), Key: leg.Key}
	for _, group := range leg.Groups {
		name := strings.ToLower(group.Group)
		line, err := Line(c.ctx, c.tx, r.RepositoryID, name)
		c.leave(me, name)
		if next, promoted := (plan.Groups{name: line}).Release(me, name); promoted {
			c.tx.Exec(`UPDATE group_members SET deadline = NULL WHERE run_id = $1 AND leg = $2 AND name_key = $3`, next.Run, next.Key, name)
			err = c.replan(next, func(p *plan.Planner) { p.Admit(next.Key) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
