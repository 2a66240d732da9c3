package store

import (
	"baton/internal/engine/plan"
	"baton/internal/storage/database"
	"context"
	"fmt"
)

// In this file, the name of a concurrency group is always in lower case.

func memberFields(m *plan.Member) []any { return []any{&m.Run, &m.Key} }

// GroupMembers returns the members of a repository's concurrency group: its holder, then those that wait.
func GroupMembers(ctx context.Context, q database.Querier, repositoryID int64, group string) ([]plan.Member, error) {
	members, err := database.Rows(ctx, q, memberFields,
		`SELECT run_id, leg FROM group_members WHERE repository_id = $1 AND name_key = $2 ORDER BY id`, repositoryID, group)
	if err != nil {
		return nil, fmt.Errorf("read the concurrency group '%s': %w", group, err)
	}
	return members, nil
}

// JoinGroup adds a member at the end of a group. One that holds the group at once has no deadline.
func JoinGroup(tx *database.Tx, repositoryID int64, group string, member plan.Member, deadline database.Time) {
	tx.Exec(`INSERT INTO group_members (id, repository_id, name_key, run_id, leg, deadline) VALUES ($1, $2, $3, $4, $5, $6)`,
		tx.Next("group_members"), repositoryID, group, member.Run, member.Key, deadline)
}

// LeaveGroup takes a member out of a group, if it is in it.
func LeaveGroup(tx *database.Tx, group string, member plan.Member) {
	tx.Exec(`DELETE FROM group_members WHERE run_id = $1 AND leg = $2 AND name_key = $3`, member.Run, member.Key, group)
}

// HoldGroup records that a member's wait is over.
func HoldGroup(tx *database.Tx, group string, member plan.Member) {
	tx.Exec(`UPDATE group_members SET deadline = NULL WHERE run_id = $1 AND leg = $2 AND name_key = $3`,
		member.Run, member.Key, group)
}
