package triggers

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// checkOf reads the id that the outbox gave a check. Job 0 is the run's approval.
func checkOf(d Delivery) (run, job int64) {
	_, _ = fmt.Sscanf(d.at("check_run", "external_id").String(), "%d/%d", &run, &job) // there is no run 0
	return run, job
}

// press does what a button of one of Baton's checks says.
func (in *Intake) press(ctx context.Context, r repos.Repository, d Delivery) error {
	site, err := in.Forges.OpenByID(ctx, r.ForgeID)
	if err != nil {
		return err
	}
	actor := d.at("sender", "login").String()
	if may, err := site.MayWrite(ctx, r.Name, actor); !may {
		return cmp.Or(err, error(outcome(actor+" may not write to the repository")))
	}
	id, job := checkOf(d)
	run, err := store.RunByID(ctx, in.DB, id)
	switch {
	case d.at("check_suite").Truthy():
		err = in.rerunSuite(ctx, r, d.at("check_suite", "head_sha").String(), actor)
	case err != nil:
	case run.RepositoryID != r.ID:
		return outcome("the check is another repository's")
	case d.Event == forge.ApproveEvent || job == 0 && run.Status != store.Completed:
		err = in.Approve(ctx, run.ID, actor)
	case run.Status != store.Completed:
		return errors.New("the run has not ended")
	default:
		err = in.rerunChecks(ctx, r, d, run, actor)
	}
	if usererr.KindOf(err) != usererr.None {
		return outcome(err.Error())
	}
	return cmp.Or(err, error(outcome("done for "+actor)))
}

// rerunChecks starts one attempt for all the checks of a run that someone has just asked for.
func (in *Intake) rerunChecks(ctx context.Context, r repos.Repository, d Delivery, run store.Run, actor string) error {
	alike, err := database.Rows(ctx, in.DB, func(d *Delivery) []any { return []any{&d.ID, database.JSON(&d.payload)} },
		`SELECT id, payload FROM deliveries WHERE repository_id = $1 AND subject = $2 AND due_at IS NOT NULL`, r.ID, d.subject)
	jobs, jobsErr := store.Jobs(ctx, in.DB, `run_id = $1`, run.ID)
	if err = cmp.Or(err, jobsErr); err != nil {
		return err
	}
	var legs []string
	for _, other := range alike {
		_, id := checkOf(other)
		if i := slices.IndexFunc(jobs, func(job store.Job) bool { return job.ID == id }); i >= 0 {
			legs = append(legs, jobs[i].Leg)
		}
	}
	request := scheduler.Rerun{
		RunID: run.ID,
		Actor: actor,
		Guard: func(tx *database.Tx) bool {
			return !slices.ContainsFunc(alike, func(other Delivery) bool { return !other.finish(tx, "done for "+actor) })
		},
	}
	if legs != nil && !slices.Contains(legs, "") { // which stands for the whole file
		request.Wanted = func(leg *plan.Leg) bool { return slices.Contains(legs, leg.Key) }
	}
	return in.Repeat(ctx, r, run, request)
}

// rerunSuite repeats the last run of each workflow and event that has checks on a commit, if that has ended.
func (in *Intake) rerunSuite(ctx context.Context, r repos.Repository, commit, actor string) error {
	ids, err := database.Column[int64](ctx, in.DB, `
		SELECT MAX(id) FROM runs WHERE commit_id = $1 AND repository_id = $2 AND EXISTS (SELECT 1 FROM checks WHERE run_id = runs.id) GROUP BY workflow_id, event`, commit, r.ID)
	for _, id := range ids {
		run, failure := store.RunByID(ctx, in.DB, id)
		if failure == nil && !run.Unapproved { // which is not to be approved in passing
			failure = in.Repeat(ctx, r, run, scheduler.Rerun{RunID: id, Actor: actor})
		}
		if usererr.KindOf(failure) == usererr.None {
			err = cmp.Or(err, failure)
		}
	}
	return err
}
