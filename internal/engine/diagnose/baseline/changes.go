package baseline

import (
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
)

// These bound a list of changes. Packages leave some room for the rest.
const (
	maxChanges        = 12
	maxPackageChanges = 8
)

// change is a fact that the pass did not show.
type change struct {
	fact fact
	// before is empty if the pass showed no version of it.
	before string
}

// changesSince returns the differences from a pass, the most useful first.
//
// It says nothing of what only the pass showed, since the job may have failed before it got that far.
func (f *facts) changesSince(passed *Sketch, isSecret func(text string) bool) []result.Change {
	if passed == nil {
		return nil
	}

	changes := slices.Concat(f.changed(passed), f.added(passed))
	slices.SortStableFunc(changes, func(a, b change) int {
		return cmp.Or(cmp.Compare(a.fact.family.order, b.fact.family.order), cmp.Compare(a.size(), b.size()))
	})

	var list []result.Change
	packages := 0
	for _, c := range changes {
		if len(list) == maxChanges || isSecret(c.fact.name) || isSecret(c.fact.version) || isSecret(c.before) {
			continue
		}
		if c.fact.family.kind == result.ChangePackage {
			packages++
			if packages > maxPackageChanges {
				continue
			}
		}
		list = append(list, result.Change{
			Kind:   c.fact.family.kind,
			Name:   c.fact.name,
			Before: c.before,
			After:  c.fact.shortVersion(),
		})
	}
	return list
}

// changed finds what both logs show, in a version that the pass did not have. Each log may have several
// versions of one thing, in any order, as when Cargo builds two versions of a crate.
func (f *facts) changed(passed *Sketch) []change {
	now, _ := f.stored(func(string) bool { return false })
	var changes []change
	listed := map[fingerprint]bool{}
	for _, each := range slices.Backward(f.all) {
		subject := each.subject()
		then := passed.versions[subject]
		if len(then) == 0 || listed[subject] || slices.Contains(then, each.shortVersion()) {
			continue
		}
		listed[subject] = true

		// The version that was replaced is the last one that the job no longer shows, or else the last of all.
		before := then[len(then)-1]
		for _, version := range then {
			if !slices.Contains(now[subject], version) {
				before = version
			}
		}
		changes = append(changes, change{fact: each, before: before})
	}
	slices.Reverse(changes)
	return changes
}

// added finds what the job installed and the pass did not show at all. If that is most of a family, the pass
// must have taken the family from a cache or installed it quietly, and its log cannot tell what is new.
func (f *facts) added(passed *Sketch) []change {
	if passed.partial {
		return nil
	}
	var changes []change
	shared := map[family]int{}
	unknown := map[family]int{}
	listed := map[fingerprint]bool{}
	for _, each := range f.all {
		subject := each.subject()
		if len(passed.versions[subject]) > 0 {
			shared[each.family]++
		} else if each.installed && !listed[subject] {
			listed[subject] = true
			unknown[each.family]++
			changes = append(changes, change{fact: each})
		}
	}
	return slices.DeleteFunc(changes, func(c change) bool { return unknown[c.fact.family] > shared[c.fact.family] })
}

// changeSize orders the changes of packages, the largest first.
type changeSize int

const (
	newMajorVersion changeSize = iota
	newMinorVersion
	newPackage
	newPatchVersion
)

// size says how large a change is. Any change that is not of a package counts as the largest.
func (c change) size() changeSize {
	if c.fact.family.kind != result.ChangePackage {
		return newMajorVersion
	}
	if c.before == "" {
		return newPackage
	}
	// The empty part stands in for a minor version that is missing.
	before := append(strings.Split(c.before, "."), "")
	after := append(strings.Split(c.fact.version, "."), "")
	switch {
	case before[0] != after[0]:
		return newMajorVersion
	case before[1] != after[1]:
		return newMinorVersion
	}
	return newPatchVersion
}
