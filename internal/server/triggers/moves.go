package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

const (
	// GitHub makes no events for a push of more tags or more branches than these.
	maxTagsAtOnce     = 3
	maxBranchesAtOnce = 5000
	// maxSetAsideAtOnce is how many refs of such a push an operator can still start, one by one. For more there is one note.
	maxSetAsideAtOnce = 100
	// movesPerWrite keeps a push of many refs from holding up other writes.
	movesPerWrite = 200
)

// refMove is a change of a branch or a tag. The commit of a ref that does not exist is "".
type refMove struct{ ref, before, after string }

// movesBetween compares the commits of refs at two moments. It returns the moves in the order of the refs' names.
func movesBetween(before, after map[string]string) []refMove {
	var moves []refMove
	for ref, commit := range after {
		if before[ref] != commit {
			moves = append(moves, refMove{ref: ref, before: before[ref], after: commit})
		}
	}
	for ref, commit := range before {
		if _, exists := after[ref]; !exists {
			moves = append(moves, refMove{ref: ref, before: commit})
		}
	}
	slices.SortFunc(moves, func(a, b refMove) int { return strings.Compare(a.ref, b.ref) })
	return moves
}

// moveGroup is the moves that count against one of GitHub's limits.
type moveGroup struct {
	moves []refMove
	// what completes "4 ... at once".
	what  string
	limit int
}

func groupMoves(moves []refMove) []*moveGroup {
	branches := &moveGroup{what: "branches were pushed", limit: maxBranchesAtOnce}
	tags := &moveGroup{what: "tags were pushed", limit: maxTagsAtOnce}
	deletedTags := &moveGroup{what: "tags were deleted", limit: maxTagsAtOnce}
	for _, move := range moves {
		switch {
		case !strings.HasPrefix(move.ref, "refs/tags/"):
			branches.moves = append(branches.moves, move)
		case move.after != "":
			tags.moves = append(tags.moves, move)
		default:
			deletedTags.moves = append(deletedTags.moves, move)
		}
	}
	return []*moveGroup{branches, tags, deletedTags}
}

func (g *moveGroup) isBulk() bool { return len(g.moves) > g.limit }

func (g *moveGroup) whyNothingStarts() string {
	return fmt.Sprintf("%d %s at once, and as on GitHub more than %d start nothing", len(g.moves), g.what, g.limit)
}

// recordMoves stores where a repository's refs are now, and leaves a delivery for each move.
func (s *Service) recordMoves(ctx context.Context, r repos.Repository, moves []refMove) error {
	for _, group := range groupMoves(moves) {
		for rest := group.moves; len(rest) > 0; {
			count := min(len(rest), movesPerWrite)
			// After a crash, what is left of a bulk must still be one.
			if group.isBulk() && len(rest)-count <= group.limit {
				count = len(rest)
			}
			isLast := count == len(rest)
			err := s.db.Write(ctx, func(tx *database.Tx) error { return s.recordSome(ctx, tx, r, group, rest[:count], isLast) })
			if err != nil {
				return fmt.Errorf("record that %s: %w", group.what, err)
			}
			rest = rest[count:]
		}
	}
	return nil
}

// recordSome records some of a group's moves. It passes over those that another server has recorded first.
func (s *Service) recordSome(
	ctx context.Context, tx *database.Tx, r repos.Repository, group *moveGroup, moves []refMove, isLast bool,
) error {
	if slices.ContainsFunc(moves, func(move refMove) bool { return move.ref == r.DefaultRef() }) {
		askForIndex(tx, r)
	}
	anyNew := false
	for _, move := range moves {
		if !r.MoveRef(tx, move.ref, move.before, move.after) {
			continue
		}
		anyNew = true
		if group.isBulk() && len(group.moves) > maxSetAsideAtOnce {
			continue
		}
		d := s.deliveryOfMove(r, move)
		d.supersedeEarlier(tx)
		if !group.isBulk() {
			d.insert(tx)
			continue
		}

		told, err := d.isToldOf(ctx, tx)
		if err != nil {
			return fmt.Errorf("look for a webhook of %.200s: %w", move.ref, err)
		}
		if !told {
			d.insert(tx)
			d.setAside(tx, fmt.Sprintf("%.200s: %s", move.ref, group.whyNothingStarts()))
		}
	}

	if group.isBulk() && isLast && anyNew {
		if len(group.moves) > maxSetAsideAtOnce {
			note := Delivery{Event: "push", StandIn: true, repositoryID: r.ID, source: fromPolling}
			note.Outcome = group.whyNothingStarts()
			note.insert(tx)
		}
		tx.Afterwards(func() { s.log.Warn("push starts nothing", "repository", r.Name, "reason", group.whyNothingStarts()) })
	}
	return nil
}

// deliveryOfMove returns the delivery for a move that polling has found.
// A forge tells of a push itself, and says who made it. So for a repository at a forge, the delivery is only a stand-in.
func (s *Service) deliveryOfMove(r repos.Repository, move refMove) Delivery {
	payload := expr.ObjectOf(map[string]string{"ref": move.ref, "before": move.before, "after": cmp.Or(move.after, git.NoCommit)})
	if r.ForgeID != 0 {
		return s.standIn(r, "push", payload)
	}
	d := newDelivery(r.ID, fromPolling, "push", payload)
	d.StandIn = true
	if strings.HasPrefix(move.ref, "refs/heads/") {
		d.subject = repos.FitIndex("move " + move.ref)
	}
	return d
}

// takesInEarlier reports whether the delivery also stands for the earlier pushes to its branch that wait after a failure.
// Those would otherwise start their runs after its own, and cancel them or deploy an older commit.
func (d Delivery) takesInEarlier() bool { return d.source == fromPolling && d.subject != "" }

// move returns the move that deliveryOfMove has stored, joined with the earlier ones that it takes in.
func (d Delivery) move(ctx context.Context, q database.Querier) (refMove, error) {
	earliest := d
	if d.takesInEarlier() {
		waiting, err := d.unhandledAlike(ctx, q)
		if err != nil {
			return refMove{}, err
		}
		earliest = slices.MinFunc(append(waiting, d), func(a, b Delivery) int { return cmp.Compare(a.ID, b.ID) })
	}
	return refMove{ref: d.text("ref"), before: earliest.text("before"), after: commitOrNone(d.text("after"))}, nil
}
