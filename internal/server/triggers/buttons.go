package triggers

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"slices"
)

// checkOf reads the id that package checks gave a check. The job 0 stands for the run's approval.
// For a check that is not Baton's it returns the run 0, which does not exist.
func checkOf(d Delivery) (runID, jobID int64) {
	_, _ = fmt.Sscanf(d.text("check_run", "external_id"), "%d/%d", &runID, &jobID)
	return runID, jobID
}

// press does what a button of one of Baton's checks says. It always returns an error, which is a finalOutcome if it is done.
func (s *Service) press(ctx context.Context, repository repos.Repository, d Delivery) error {
	client, err := s.forges.OpenByID(ctx, repository.ForgeID)
	if err != nil {
		return err
	}
	actor := d.text("sender", "login")
	mayWrite, err := client.MayWrite(ctx, repository.AtForge(), actor)
	if err != nil {
		return err
	}
	if !mayWrite {
		return finalOutcome(actor + " may not write to the repository")
	}

	if d.at("check_suite").Truthy() {
		err = s.rerunSuite(ctx, repository, d.text("check_suite", "head_sha"), actor)
	} else {
		err = s.pressOnCheck(ctx, repository, d, actor)
	}
	switch {
	case err == nil:
		return finalOutcome("done for " + actor)
	case usererr.KindOf(err) != usererr.None:
		return finalOutcome(err.Error())
	default:
		return err
	}
}

// pressOnCheck approves the run of one check, or runs its job again.
func (s *Service) pressOnCheck(ctx context.Context, repository repos.Repository, d Delivery, actor string) error {
	runID, jobID := checkOf(d)
	run, err := store.RunByID(ctx, s.db, runID)
	switch {
	case err != nil:
		return err
	case run.RepositoryID != repository.ID:
		return finalOutcome("the check is another repository's")
	case d.Event == forge.ApproveEvent || jobID == 0 && run.Status != store.Completed:
		return s.scheduler.Approve(ctx, run.ID, actor)
	case run.Status != store.Completed:
		return errors.New("the run has not ended") // The delivery is tried again later.
	default:
		return s.rerunChecks(ctx, repository, d, run, actor)
	}
}

// rerunChecks starts one attempt for all the checks of a run that someone has just asked for.
func (s *Service) rerunChecks(ctx context.Context, repository repos.Repository, d Delivery, run store.Run, actor string) error {
	presses, err := d.unhandledAlike(ctx, s.db)
	if err != nil {
		return err
	}
	ofAllAttempts := store.JobFilter{RunID: run.ID, Attempt: run.Attempt, WithEarlier: true}
	jobs, err := store.SearchJobs(ctx, s.db, ofAllAttempts, database.Page{})
	if err != nil {
		return fmt.Errorf("read the jobs of run %d: %w", run.ID, err)
	}
	var legs []string
	for _, press := range presses {
		_, jobID := checkOf(press)
		if i := slices.IndexFunc(jobs, func(job store.Job) bool { return job.ID == jobID }); i >= 0 {
			legs = append(legs, jobs[i].Leg)
		}
	}

	finishAll := func(tx *database.Tx) bool {
		for _, press := range presses {
			if !press.finish(tx, "done for "+actor) {
				return false
			}
		}
		return true
	}
	request := scheduler.Rerun{RunID: run.ID, Actor: actor, Guard: finishAll}
	if legs != nil && !slices.Contains(legs, "") { // The leg "" stands for the whole file.
		request.Wanted = func(leg *plan.Leg) bool { return slices.Contains(legs, leg.Key) }
	}
	return s.Rerun(ctx, repository, run, request)
}

// rerunSuite repeats the last run of each workflow and event that has checks on a commit. It passes over those that cannot be.
func (s *Service) rerunSuite(ctx context.Context, repository repos.Repository, commit, actor string) error {
	ids, err := store.LastRunsWithChecks(ctx, s.db, repository.ID, commit)
	if err != nil {
		return fmt.Errorf("find the runs of commit %s: %w", commit, err)
	}
	var failures []error
	for _, id := range ids {
		if err := s.rerunIfApproved(ctx, repository, id, actor); usererr.KindOf(err) == usererr.None {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// rerunIfApproved leaves a fork's run alone if nobody has approved it, since a re-run would approve it in passing.
func (s *Service) rerunIfApproved(ctx context.Context, repository repos.Repository, runID int64, actor string) error {
	run, err := store.RunByID(ctx, s.db, runID)
	if err != nil {
		return err
	}
	if run.Unapproved {
		return nil
	}
	return s.Rerun(ctx, repository, run, scheduler.Rerun{RunID: runID, Actor: actor})
}
