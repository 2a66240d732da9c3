package triggers

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/source/git"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	// mergePatience is how long a forge gets to make a merge commit: about eight minutes. It is counted
	// in a delivery's failures, so that an outage of the server uses none of it.
	mergePatience = 11
	// lagPatience is counted in the same way. It is how long a forge's API may lag behind its webhook.
	lagPatience = 2
)

var errMerging = errors.New("the merge commit is not ready")

// pullOf reads the pull request of a payload.
func pullOf(described expr.Value) *store.Pull {
	head := described.At("head")
	base := described.At("base")
	headRepositoryID := head.At("repo", "id")
	isDeletedFork := !headRepositoryID.Truthy()
	isElsewhere := headRepositoryID.Number() != base.At("repo", "id").Number()
	// Gitea lets a stranger push a pull request to refs/ of the repository itself.
	isStrangersPush := strings.HasPrefix(head.At("ref").String(), "refs/")
	return &store.Pull{
		Number:           int(described.At("number").Number()),
		Base:             base.At("ref").String(),
		BaseSHA:          base.At("sha").String(),
		Branch:           head.At("ref").String(),
		HeadSHA:          head.At("sha").String(),
		HeadRepository:   head.At("repo", "full_name").String(),
		HeadRepositoryID: int64(headRepositoryID.Number()),
		Fork:             isDeletedFork || isElsewhere || isStrangersPush,
	}
}

// occasionsOfPull returns the occasions of a pull request's event: pull_request_target, on the default branch,
// and the event itself, on the pull request's code. The remark, if any, says why the second is left out.
func (s *Service) occasionsOfPull(ctx context.Context, o occasion, d Delivery) (all []occasion, remark string, err error) {
	client, err := s.forges.OpenByID(ctx, o.repository.ForgeID)
	if err != nil {
		return nil, "", err
	}
	pull := pullOf(d.at("pull_request"))
	if !git.IsCommitID(pull.HeadSHA) {
		return nil, "", finalOutcome("it names no pull request")
	}
	if pull.Fork && o.repository.Forks == repos.IgnoreForks {
		return nil, "", finalOutcome("the repository ignores forks")
	}
	if d.text("action") == "closed" {
		if err := s.scheduler.Withdraw(ctx, o.repository.ID, pull.Number, o.actor); err != nil {
			return nil, "", err
		}
	}

	o.pull = pull
	o.changes = changesOfPull(ctx, client, o.repository, pull.Number)
	if d.Event == "pull_request" {
		// This one runs only what is on the default branch, so it is trusted and needs no approval.
		target := o
		target.event = "pull_request_target"
		all = append(all, target)
	}

	merged := d.at("pull_request", "merged").Truthy()
	o.untrusted = pull.Fork
	o.unapproved = pull.Fork && !merged && o.repository.Forks != repos.RunForks
	// The head is fetched in any case, since a job of pull_request_target may ask for it. It may be gone, with its fork.
	head, err := s.readTree(ctx, o.repository.ID, pull.HeadSHA)
	asksToBeSkipped := err == nil && head.asksToBeSkipped()

	whyNot, err := s.placePull(ctx, client, &o, d)
	switch {
	case err != nil:
		return nil, "", err
	case whyNot != "":
		return all, whyNot, nil
	case asksToBeSkipped && !merged && d.Event == "pull_request":
		return all, skippedByMessage, nil
	}
	return append(all, o), "", nil
}

func changesOfPull(ctx context.Context, client forge.Forge, repository repos.Repository, number int) *changedFiles {
	changes := &changedFiles{}
	changes.list = sync.OnceValues(func() ([]string, bool) {
		files, err := client.ChangedFiles(ctx, repository.AtForge(), number)
		changes.failure = err
		return files, true
	})
	return changes
}

// placePull gives a pull request's occasion the ref and the tree to run, or says why there are none.
// That is the merge commit if the forge has one, and the head commit if it is too late for that.
func (s *Service) placePull(ctx context.Context, client forge.Forge, o *occasion, d Delivery) (whyNot string, err error) {
	if commit := d.text("pull_request", "merge_commit_sha"); commit != "" && d.at("pull_request", "merged").Truthy() {
		o.ref = "refs/heads/" + o.pull.Base
		o.tree, err = s.readTree(ctx, o.repository.ID, commit)
		return "", err
	}

	merge, err := client.Merge(ctx, o.repository.AtForge(), o.pull.Number)
	if err != nil {
		return "", err
	}
	o.ref = merge.Ref
	if merge.Head != o.pull.HeadSHA {
		switch {
		case d.failures < lagPatience:
			return "", errMerging
		case d.text("action") == "synchronize":
			return "a later push has replaced it", nil
		default:
			return "", s.placeAtHead(ctx, o, "The pull request has moved on")
		}
	}
	if merge.Conflict {
		return "it has a merge conflict, so there is nothing to test", nil
	}

	if merge.Commit != "" {
		o.tree, err = s.readTree(ctx, o.repository.ID, merge.Commit)
		if err != nil {
			return "", err
		}
		if s.mirrors.Of(o.repository.ID).Merges(ctx, merge.Commit, merge.Head) { // Otherwise it is that of an earlier head.
			return "", nil
		}
	}
	if d.failures < mergePatience {
		return "", errMerging
	}
	waited := time.Since(d.Received.Time).Round(time.Minute)
	return "", s.placeAtHead(ctx, o, fmt.Sprintf("The forge made no merge commit in %v", waited))
}

// placeAtHead gives a pull request's occasion its head commit, with a notice of why it has no merge commit.
func (s *Service) placeAtHead(ctx context.Context, o *occasion, why string) error {
	head, err := s.readTree(ctx, o.repository.ID, o.pull.HeadSHA)
	if err != nil {
		return err
	}
	o.tree = head
	o.notices = []string{why + ", so this run is of the head commit alone."}
	return nil
}
