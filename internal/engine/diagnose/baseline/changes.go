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
	fact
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
		return cmp.Or(cmp.Compare(a.family.order, b.family.order), cmp.Compare(a.smallness(), b.smallness()))
	})
	var list []result.Change
	packages := 0
	for _, c := range changes {
		if len(list) == maxChanges || isSecret(c.name) || isSecret(c.version) || isSecret(c.before) {
			continue
		}
		if c.family.kind == result.ChangePackage {
			packages++
			if packages > maxPackageChanges {
				continue
			}
		}
		list = append(list, result.Change{Kind: c.family.kind, Name: c.name, Before: c.before, After: c.shortVersion()})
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
		before := then[len(then)-1]
		for _, version := range then {
			if !slices.Contains(now[subject], version) {
				before = version
			}
		}
		changes = append(changes, change{each, before})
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
	return slices.DeleteFunc(changes, func(c change) bool { return unknown[c.family] > shared[c.family] })
}

// smallness is 0 for a new major version of a package, 1 for a new minor one, 2 for a new package, and 3 for any less.
func (c change) smallness() int {
	if c.family.kind != result.ChangePackage {
		return 0
	}
	if c.before == "" {
		return 2
	}
	before := append(strings.Split(c.before, "."), "")
	after := append(strings.Split(c.version, "."), "")
	switch {
	case before[0] != after[0]:
		return 0
	case before[1] != after[1]:
		return 1
	}
	return 3
}
