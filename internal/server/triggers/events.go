package triggers

import (
	"baton/internal/base/clip"
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// handle starts what a delivery asks for, and finishes the delivery. If it returns an error, it leaves that to its caller.
func (s *Service) handle(ctx context.Context, repository repos.Repository, d Delivery) error {
	switch {
	case d.source == fromForge:
		return s.handleWebhook(ctx, repository, d)
	case d.Event == indexEvent:
		return s.reindex(ctx, repository, d)
	default:
		return s.startFor(ctx, repository, d)
	}
}

// handleWebhook is handle for a webhook or its stand-in.
func (s *Service) handleWebhook(ctx context.Context, repository repos.Repository, d Delivery) error {
	about := forge.RepositoryOf(d.at("repository"))
	switch {
	case repository.ForgeID == 0:
		return finalOutcome("the repository is connected to no forge any more")
	case d.Event == ownEvent:
		return finalOutcome("a job's token caused it, so it starts nothing")
	case isNamesake(repository, about):
		return finalOutcome(namesakeOutcome(about))
	}

	// A webhook may be old, so only the forge can say what the repository is called now.
	var err error
	if d.Event == repositoryEvent || about.Name != "" && about.Name != repository.AtForge().Name {
		repository, err = s.forges.Locate(ctx, repository)
		if err != nil {
			return err
		}
	}
	types := workflow.ActivityTypes(d.Event)
	switch {
	case d.Event == repositoryEvent:
		return finalOutcome("the repository is " + repository.AtForge().Name + " at its forge")
	case d.Event == forge.RerunEvent || d.Event == forge.ApproveEvent:
		return s.press(ctx, repository, d)
	case types != nil && !slices.Contains(types, d.text("action")):
		return finalOutcome(fmt.Sprintf("'%s' starts no workflow", d.text("action")))
	case d.StandIn:
		return s.startFor(ctx, repository, d)
	}

	// The default branch must be up to date, since it has the policy and the workflows of most events.
	if err := s.fetchAndIndex(ctx, repository.ID); err != nil {
		return err
	}
	repository, err = repos.RepositoryByID(ctx, s.db, repository.ID)
	if err != nil {
		return err
	}
	return s.startFor(ctx, repository, d)
}

// startFor starts a delivery's runs, in the transaction that finishes it.
func (s *Service) startFor(ctx context.Context, repository repos.Repository, d Delivery) error {
	occasions, remark, err := s.occasionsOf(ctx, repository, d)
	if err != nil {
		return err
	}
	starts, err := s.startsOf(ctx, d.memory, occasions...)
	if err != nil {
		return err
	}

	outcome := clip.Text(outcomeOf(starts, remark), maxOutcomeSize)
	startsOnce := func(tx *database.Tx) bool {
		return d.finish(tx, outcome) && (d.source != fromForge || !d.yieldToTwin(tx))
	}
	runs, err := s.scheduler.Start(ctx, repository, startsOnce, starts)
	if len(runs) > 0 {
		s.log.Info("delivery started runs", "delivery", d.ID, "repository", repository.Name, "event", d.Event, "runs", runs)
	}
	return err
}

// outcomeOf says which workflows a delivery starts, after the remark on why it does not start more.
func outcomeOf(starts []scheduler.Start, remark string) string {
	if len(starts) == 0 {
		return cmp.Or(remark, "no workflow listens for it")
	}
	files := make([]string, len(starts))
	for i, start := range starts {
		files[i] = path.Base(start.Run.Path)
	}
	started := "started " + strings.Join(files, ", ")
	if remark == "" {
		return started
	}
	return remark + "; " + started
}

// occasionsOf returns the events that a delivery stands for. The remark, if any, says why one of them is left out.
func (s *Service) occasionsOf(ctx context.Context, r repos.Repository, d Delivery) (all []occasion, remark string, err error) {
	trunk, err := s.readTrunk(ctx, r)
	if err != nil {
		return nil, "", err
	}
	switch {
	case d.source == fromSchedule:
		return []occasion{occasionOfTick(r, trunk, d)}, "", nil
	case d.source == fromRun:
		o, err := s.occasionOfRunEvent(r, trunk, d)
		return []occasion{o}, "", err
	case d.Event == "push" && d.StandIn:
		move, err := d.move(ctx, s.db)
		if err != nil || move.before == move.after {
			return nil, "", err
		}
		all, err = s.occasionsOfMove(ctx, r, trunk, move)
		return all, "", err
	}

	o := onTrunk(r, trunk, d.Event, cmp.Or(d.text("sender", "login"), serverActor), d.payload)
	o.delivered = true
	if strings.HasPrefix(d.Event, "pull_request") {
		return s.occasionsOfPull(ctx, o, d)
	}
	if err := s.place(ctx, &o, d); err != nil {
		return nil, "", err
	}
	return []occasion{o}, "", nil
}

// commitOrNone returns "" for the zeros that a payload has in place of the commit of a ref that does not exist.
func commitOrNone(commit string) string {
	if strings.Trim(commit, "0") == "" {
		return ""
	}
	return commit
}

// refOf returns the full name of the branch or the tag that was created or deleted.
func refOf(d Delivery) string {
	var prefix string
	switch d.text("ref_type") {
	case "tag":
		prefix = "refs/tags/"
	case "branch":
		prefix = "refs/heads/"
	}
	return prefix + strings.TrimPrefix(d.text("ref"), prefix)
}

// place gives an event the ref and the commit that GitHub's table of events has for it. Most keep those of the default branch.
func (s *Service) place(ctx context.Context, o *occasion, d Delivery) error {
	switch d.Event {
	case "push":
		return s.placePush(ctx, o, d)
	case "merge_group":
		return s.placeAt(ctx, o, d.text("merge_group", "head_ref"), d.text("merge_group", "head_sha"))
	case "create":
		return s.placeAt(ctx, o, refOf(d), d.text("sha")) // Only Gitea gives the commit.
	case "release":
		if d.at("release", "draft").Truthy() && d.text("action") != "unpublished" {
			return finalOutcome("the release is a draft")
		}
		return s.placeAt(ctx, o, "refs/tags/"+d.text("release", "tag_name"), "")
	case "deployment", "deployment_status":
		if d.text("deployment_status", "state") == "inactive" {
			return finalOutcome("'inactive' starts no workflow")
		}
		ref, _, err := s.readNamed(ctx, o.repository, d.text("deployment", "ref"))
		if err != nil { // The deployment is of a commit, and has no ref.
			ref = ""
		}
		return s.placeAt(ctx, o, ref, d.text("deployment", "sha"))
	default:
		return nil
	}
}

func (s *Service) placePush(ctx context.Context, o *occasion, d Delivery) error {
	after := commitOrNone(d.text("after"))
	if after == "" {
		return finalOutcome("the ref was deleted")
	}
	if err := s.placeAt(ctx, o, d.text("ref"), after); err != nil {
		return err
	}
	if o.tree.asksToBeSkipped() {
		return finalOutcome(skippedByMessage)
	}
	o.changes = s.changesOfPush(ctx, *o, commitOrNone(d.text("before")))
	return nil
}

// placeAt gives an occasion a ref and the tree of a commit. With "" for the commit, it takes the one that the ref is at.
func (s *Service) placeAt(ctx context.Context, o *occasion, ref, commit string) error {
	if commit == "" {
		tip, err := o.repository.Tip(ctx, s.db, ref)
		if err != nil {
			return fmt.Errorf("find %s in %s: %w", ref, o.repository.Name, err)
		}
		if tip == "" {
			return finalOutcome("the repository has no " + ref)
		}
		commit = tip
	}

	t, err := s.readTree(ctx, o.repository.ID, commit)
	if errors.Is(err, git.ErrNoCommit) {
		return finalOutcome(fmt.Sprintf("%.40s is no commit", commit))
	}
	if err != nil {
		return err
	}
	o.ref = ref
	o.tree = t
	return nil
}
