package scheduler

import (
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/protocol/task"
	"baton/internal/server/runs/store"
	"baton/internal/storage/cache"
	"baton/internal/workflow/expr"
	"fmt"
)

// ownScope returns where a run keeps the sketches of its passes.
//
// A job controls its log, and so what will later count as noise. Only a run that could write a branch's
// cache may therefore write that branch's sketches. A pull request has its own, whatever its branch is called.
func ownScope(run store.Run, github expr.Value) string {
	switch {
	case run.Pull != nil:
		return fmt.Sprint("refs/pull/", run.Pull.Number)
	case run.Untrusted || cache.AccessOf(github, nil).Write == "":
		return run.Event + " " + run.Ref
	}
	return run.Ref
}

// passScopes returns where a run looks for a last pass, the nearest first.
func passScopes(run store.Run, github expr.Value, defaultRef string) []string {
	scopes := []string{ownScope(run, github)}
	switch pull := run.Pull; {
	case pull == nil:
		scopes = append(scopes, run.Ref)
	case pull.Fork:
		scopes = append(scopes, "refs/heads/"+pull.Base)
	default:
		scopes = append(scopes, "refs/heads/"+pull.Branch, "refs/heads/"+pull.Base)
	}
	return append(scopes, defaultRef)
}

// keepPass stores the sketch that a runner has made of a job that passed.
// The server does not read it, so runners may have a newer format.
func (c *change) keepPass(l store.Lease, sketch []byte) error {
	if len(sketch) == 0 || len(sketch) > baseline.MaxSize {
		return nil
	}
	return c.about(l.RunID, func() error { return c.storePass(l, sketch) })
}

func (c *change) storePass(l store.Lease, sketch []byte) error {
	r, err := c.edit(l.RunID)
	if err != nil {
		return fmt.Errorf("load run %d for a sketch: %w", l.RunID, err)
	}
	passed, err := store.JobByID(c.ctx, c.tx, l.JobID)
	if err != nil {
		return fmt.Errorf("load job %d for its sketch: %w", l.JobID, err)
	}
	key := task.PassKey(r.live.planner, r.live.planner.Place(passed.Leg))
	r.row.KeepPass(c.tx, key, ownScope(r.row, r.live.planner.State().Github.Value()), sketch)
	return nil
}
