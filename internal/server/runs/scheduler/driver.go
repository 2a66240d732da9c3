package scheduler

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
)

// The types in this file give package drive the runs, the concurrency groups and the queue of one change.

// changedRuns implements drive.Runs.
type changedRuns struct {
	change *change
	// viewed holds the repository of each run that has only been read.
	viewed map[int]int64
}

func (runs *changedRuns) Moving() []drive.Run {
	var moving []drive.Run
	for _, r := range runs.change.edited {
		// An unapproved run may not even ask for a concurrency group, since that could cancel another run.
		if r.live != nil && (!r.row.Unapproved || r.row.CancelledBy != "") {
			moving = append(moving, drive.Run{ID: int(r.row.ID), Planner: r.live.planner})
		}
	}
	return moving
}

func (runs *changedRuns) Edit(id int) (*plan.Planner, error) {
	r, err := runs.change.edit(int64(id))
	if err != nil {
		return nil, err
	}
	return r.live.planner, nil
}

func (runs *changedRuns) View(id int) (*plan.Planner, error) {
	row, live, err := runs.change.view(int64(id))
	if err != nil {
		return nil, err
	}
	if runs.viewed == nil {
		runs.viewed = map[int]int64{}
	}
	runs.viewed[id] = row.RepositoryID
	return live.planner, nil
}

// repositoryOf returns the repository of a run that has been edited or viewed.
func (runs *changedRuns) repositoryOf(id int) int64 {
	if r := runs.change.byID[int64(id)]; r != nil {
		return r.row.RepositoryID
	}
	return runs.viewed[id]
}

// groupTable implements drive.Groups.
type groupTable struct {
	change *change
	runs   *changedRuns
}

func (g groupTable) Line(run int, group string) ([]plan.Member, error) {
	return store.GroupMembers(g.change.ctx, g.change.tx, g.runs.repositoryOf(run), group)
}

func (g groupTable) Join(member plan.Member, group string, waits bool) {
	c := g.change
	r := c.byID[int64(member.Run)]
	var deadline database.Time
	if waits {
		deadline = c.after(c.queueTimeout(r.ruleFor(r.live.planner.Place(member.Key))))
	}
	store.JoinGroup(c.tx, r.row.RepositoryID, group, member, deadline)
}

func (g groupTable) Leave(member plan.Member, group string) {
	store.LeaveGroup(g.change.tx, group, member)
}

func (g groupTable) Promote(member plan.Member, group string) {
	store.HoldGroup(g.change.tx, group, member)
}

// decisions implements drive.Jobs.
type decisions struct{ change *change }

func (d decisions) Start(run int, place *plan.Place) error {
	r, job, err := d.about(run, place)
	if err != nil {
		return err
	}
	if r.row.Halted {
		return d.change.stop(r, job, r.live.planner.State().Root.Cancellation)
	}
	return d.change.admit(r, job)
}

func (d decisions) Stop(run int, place *plan.Place, reason string) error {
	r, job, err := d.about(run, place)
	if err != nil {
		return err
	}
	return d.change.stop(r, job, reason)
}

func (d decisions) Ended(run int, place *plan.Place) error {
	edited := d.change.byID[int64(run)]
	if edited.finished[place.Leg.Key] {
		return nil // The planner only confirms the result that this change gave it.
	}
	if !place.IsJob() {
		return nil
	}
	r, job, err := d.about(run, place)
	if err != nil {
		return err
	}
	return d.change.complete(r, job, place.Leg)
}

// about returns the run and the job that a decision is about.
func (d decisions) about(run int, place *plan.Place) (*editedRun, *store.Job, error) {
	r := d.change.byID[int64(run)]
	job, err := d.change.jobOf(r, place)
	return r, job, err
}
