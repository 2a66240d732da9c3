package triggers

import (
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
)

// skipMarkers matches what GitHub takes, in a commit's message, for a request to start no runs.
var skipMarkers = sync.OnceValue(func() *regexp.Regexp {
	const (
		// A phrase in brackets counts anywhere, as in "Mend a typo [skip ci]".
		phrase = `\[(skip ci|ci skip|no ci|skip actions|actions skip)\]`
		// The trailer "skip-checks: true" counts only at the very end, after an empty line.
		trailer = `\n\nskip-checks: ?true$`
	)
	return regexp.MustCompile(`(?i)` + phrase + `|` + trailer)
})

const skippedByMessage = "the commit's message says to skip it"

func (t *tree) asksToBeSkipped() bool { return skipMarkers().MatchString(t.head.Message) }

// occasionsOfMove returns the events that GitHub would send for a ref's move.
func (s *Service) occasionsOfMove(
	ctx context.Context, repository repos.Repository, trunk *tree, move refMove,
) ([]occasion, error) {
	payload := expr.NewObject()
	if tag, isTag := strings.CutPrefix(move.ref, "refs/tags/"); isTag {
		payload.SetString("ref", tag).SetString("ref_type", "tag")
	} else {
		payload.SetString("ref", strings.TrimPrefix(move.ref, "refs/heads/")).SetString("ref_type", "branch")
	}
	if move.after == "" {
		return []occasion{onTrunk(repository, trunk, "delete", serverActor, payload)}, nil
	}

	pushed, err := s.readTree(ctx, repository.ID, move.after)
	if errors.Is(err, git.ErrNoCommit) { // It is a tag of something other than a commit.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	create := occasion{
		repository: repository,
		event:      "create",
		ref:        move.ref,
		actor:      cmp.Or(pushed.head.Author(), serverActor),
		tree:       pushed,
		trunk:      trunk,
		payload:    payload,
	}

	var occasions []occasion
	if move.before == "" {
		occasions = append(occasions, create)
	}
	if !pushed.asksToBeSkipped() {
		push := create
		push.event = "push"
		push.payload = s.pushPayload(ctx, push, move.before)
		push.changes = s.changesOfPush(ctx, push, move.before)
		occasions = append(occasions, push)
	}
	return occasions, nil
}

// comparison returns the commit with which a push is compared, and git's range for what it has changed.
func (o occasion) comparison(before string) (base, span string) {
	switch {
	case before != "":
		return before, before + ".." + o.tree.head.ID
	case o.ref == o.repository.DefaultRef():
		// A new default branch cannot be compared with anything, and so passes every path filter.
		return git.NoCommit, git.NoCommit
	default:
		// Any other new ref is compared with where it left the default branch.
		return cmp.Or(o.trunk.head.ID, git.NoCommit), o.trunk.head.ID + "..." + o.tree.head.ID
	}
}

func (s *Service) changesOfPush(ctx context.Context, o occasion, before string) *changedFiles {
	_, span := o.comparison(before)
	mirror := s.mirrors.Of(o.repository.ID)
	return &changedFiles{list: sync.OnceValues(func() ([]string, bool) { return mirror.ChangedFiles(ctx, span) })}
}

// pushPayload returns the members of a push's payload that only the mirror can tell.
func (s *Service) pushPayload(ctx context.Context, o occasion, before string) *expr.Object {
	mirror := s.mirrors.Of(o.repository.ID)
	after := o.tree.head.ID
	base, _ := o.comparison(before)
	commits, _ := mirror.Pushed(ctx, base, after) // They only adorn the payload.
	listed := []githubjson.Commit{}
	for _, commit := range commits {
		listed = append(listed, githubjson.CommitOf(commit))
	}

	forced := before != "" && !mirror.Contains(ctx, after, before)
	return expr.NewObject().
		SetString("before", cmp.Or(before, git.NoCommit)).
		Set("created", expr.Bool(before == "")).
		Set("forced", expr.Bool(forced)).
		Set("commits", asValue(listed))
}
