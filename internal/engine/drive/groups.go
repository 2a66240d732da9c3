package drive

import (
	"baton/internal/engine/plan"
	"baton/internal/workflow"
	"fmt"
	"slices"
	"strings"
)

// Groups stores the concurrency groups of the runs' repositories. A group's name is always given in lower case.
type Groups interface {
	// Line returns the members of a group in a run's repository: its holder, then those that wait, in order.
	Line(run int, group string) ([]plan.Member, error)
	// Join puts a member at the end of a line. It waits, unless it is the first.
	Join(member plan.Member, group string, waits bool)
	// Leave takes a member out of a line, if it is in it.
	Leave(member plan.Member, group string)
	// Promote records that a member has become the first in its line.
	Promote(member plan.Member, group string)
}

// acquire lines a leg up for a group, and cancels the members that it displaces.
func (d Driver) acquire(run Run, place *plan.Place, concurrency workflow.Concurrency) error {
	newcomer := plan.Member{Run: run.ID, Key: place.Leg.Key}
	name := strings.ToLower(concurrency.Group)
	before, err := d.Groups.Line(run.ID, name)
	if err != nil {
		return err
	}

	groups := plan.Groups{name: slices.Clone(before)}
	held, displaced := groups.Acquire(newcomer, concurrency)
	after := groups[name]
	for _, member := range before {
		if !slices.Contains(after, member) {
			d.Groups.Leave(member, name)
		}
	}
	if slices.Contains(after, newcomer) {
		d.Groups.Join(newcomer, name, !held)
	}

	if held {
		run.Planner.Admit(newcomer.Key)
	}
	for _, member := range displaced {
		planner, err := d.Runs.Edit(member.Run)
		if err != nil {
			return fmt.Errorf("cancel run %d in the group '%s': %w", member.Run, name, err)
		}
		planner.Cancel(member.Key, plan.Displacement(concurrency.Group, member == newcomer))
	}
	return nil
}

// release takes a leg that has ended out of its groups, and admits those that were next.
func (d Driver) release(run int, leg *plan.Leg) error {
	leaver := plan.Member{Run: run, Key: leg.Key}
	for _, group := range leg.Groups {
		name := strings.ToLower(group.Group)
		line, err := d.Groups.Line(run, name)
		if err != nil {
			return err
		}
		next, promoted := plan.Groups{name: slices.Clone(line)}.Release(leaver, name)
		d.Groups.Leave(leaver, name)
		if !promoted {
			continue
		}

		d.Groups.Promote(next, name)
		planner, err := d.Runs.Edit(next.Run)
		if err != nil {
			return fmt.Errorf("give the group '%s' to run %d: %w", name, next.Run, err)
		}
		planner.Admit(next.Key)
	}
	return nil
}

// MemoryGroups implements Groups for the runs of one repository in one process.
type MemoryGroups map[string][]plan.Member

// Line implements Groups.
func (g MemoryGroups) Line(_ int, group string) ([]plan.Member, error) {
	return slices.Clone(g[group]), nil
}

// Join implements Groups.
func (g MemoryGroups) Join(member plan.Member, group string, _ bool) {
	g[group] = append(g[group], member)
}

// Leave implements Groups.
func (g MemoryGroups) Leave(member plan.Member, group string) {
	plan.Groups(g).Release(member, group)
}

// Promote implements Groups. A line's order is all that there is to record.
func (MemoryGroups) Promote(plan.Member, string) {}
