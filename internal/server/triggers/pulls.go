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

// mergePatience is how long a forge gets for a merge commit, counted in tries so that an outage uses none of it: about eight minutes.
const mergePatience = 11

var errMerging = errors.New("the merge commit is not ready")

func pullOf(described expr.Value) *store.Pull {
	head := described.At("head")
	base := described.At("base")
	return &store.Pull{
		Number:           int(described.At("number").Number()),
		Base:             base.At("ref").String(),
		BaseSHA:          base.At("sha").String(),
		Branch:           head.At("ref").String(),
		HeadSHA:          head.At("sha").String(),
		HeadRepository:   head.At("repo", "full_name").String(),
		HeadRepositoryID: int64(head.At("repo", "id").Number()),
		// A deleted fork has no id. Gitea lets a stranger push a pull request to refs/ of the repository itself.
		Fork: !head.At("repo", "id").Truthy() || head.At("repo", "id").Number() != base.At("repo", "id").Number() || strings.HasPrefix(head.At("ref").String(), "refs/"),
	}
}

// pulled returns the occasions of a pull request's event: its own, on its code, and pull_request_target, on the default branch.
func (in *Intake) pulled(ctx context.Context, o occasion, d Delivery) (occasions []occasion, remark string, err error) {
	site, err := in.Forges.OpenByID(ctx, o.repository.ForgeID)
	if err != nil {
		return nil, "", err
	}
	described := d.at("pull_request")
	o.pull = pullOf(described)
	o.failure = new(error)
	if !git.IsCommitID(o.pull.HeadSHA) {
		return nil, "", outcome("it names no pull request")
	} else if o.pull.Fork && o.repository.Forks == repos.IgnoreForks {
		return nil, "", outcome("the repository ignores forks")
	}
	o.changes = sync.OnceValues(func() (files []string, known bool) {
		files, *o.failure = site.ChangedFiles(ctx, o.repository.Name, o.pull.Number)
		return files, true
	})
	merged := described.At("merged").Truthy()
	o.unapproved = o.pull.Fork && !merged && o.repository.Forks != repos.RunForks
	if d.Event == "pull_request" {
		target := o
		target.name, target.unapproved = "pull_request_target", false // it runs only what is on the default branch
		occasions = append(occasions, target)
	}
	if d.at("action").String() == "closed" {
		if err := in.Withdraw(ctx, o.repository.ID, o.pull.Number, o.actor); err != nil {
			return nil, "", err
		}
	}
	head, headErr := in.tree(ctx, o.repository.ID, o.pull.HeadSHA) // which pull_request_target may ask for, too
	o.untrusted = o.pull.Fork
	remark, err = in.merge(ctx, site, &o, d)
	if err != nil || remark != "" {
		return occasions, remark, err
	}
	if !merged && headErr == nil && d.Event == "pull_request" && skipMarker().MatchString(head.head.Message) {
		return occasions, "the commit's message says to skip it", nil
	}
	return append(occasions, o), "", nil
}

// merge gives an occasion the ref and the tree to run, or says why there are none.
func (in *Intake) merge(ctx context.Context, site forge.Forge, o *occasion, d Delivery) (whyNot string, err error) {
	if commit := d.at("pull_request", "merge_commit_sha").String(); d.at("pull_request", "merged").Truthy() && commit != "" {
		o.ref = "refs/heads/" + o.pull.Base
		o.tree, err = in.tree(ctx, o.repository.ID, commit)
		return "", err
	}
	merge, err := site.Merge(ctx, o.repository.Name, o.pull.Number)
	if err != nil {
		return "", err
	}
	o.ref = merge.Ref
	why := "The pull request has moved on"
	switch current := merge.Head == o.pull.HeadSHA; {
	case !current && d.at("action").String() == "synchronize" && d.tries > 1: // the forge may only have lagged behind its webhook
		return "a later push has replaced it", nil
	case !current && d.tries <= 1:
		return "", errMerging
	case !current:
	case merge.Conflict:
		return "it has a merge conflict, so there is nothing to test", nil
	default:
		if merge.Commit != "" {
			o.tree, err = in.tree(ctx, o.repository.ID, merge.Commit)
			if err != nil || in.Depot.Mirror(o.repository.ID).Merges(ctx, merge.Commit, merge.Head) {
				return "", err
			}
		}
		why = fmt.Sprintf("The forge made no merge commit in %v", time.Since(d.Received.Time).Round(time.Minute))
		if d.tries < mergePatience {
			return "", errMerging
		}
	}
	o.notices = []string{why + ", so this run is of the head commit alone."}
	o.tree, err = in.tree(ctx, o.repository.ID, o.pull.HeadSHA)
	return "", err
}
