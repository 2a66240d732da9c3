package matching

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/suggest"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Why says what keeps a queued job from all the runners that a server knows. It reports
// whether that will last until somebody changes the workflow or the fleet.
func (d Demand) Why(runners []Runner) (reason string, lasting bool) {
	matching := slices.DeleteFunc(slices.Clone(runners), func(r Runner) bool { return !d.Matches(r.Offer) })
	if len(matching) == 0 {
		return d.unmatched(runners), true
	}
	suited := slices.DeleteFunc(slices.Clone(matching), func(r Runner) bool { return !d.Suits(r) })
	if len(suited) == 0 && d.Exclude != nil {
		return "it needs another runner than the one whose disk was full", false
	} else if len(suited) == 0 {
		return "no runner with its labels has " + d.ShareOf(matching[0].Offer).describe(), true
	}
	counts := map[string]int{}
	for _, r := range suited {
		switch {
		case r.Obstacle != "":
			counts[r.Obstacle]++
		case d.HasRoom(r):
			return "one is free, and takes jobs in their turn", false
		case r.Used.Slots < r.Slots:
			counts["short of free memory or devices"]++
		default:
			counts["busy"]++
		}
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		switch {
		case len(suited) == 1:
			return "the one runner that can take it is " + state, false
		case len(counts) == 1:
			return fmt.Sprintf("all %d runners that can take it are %s", len(suited), state), false
		}
		parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
	}
	return fmt.Sprintf("none of the %d runners that can take it is free: %s", len(suited), strings.Join(parts, ", ")), false
}

func (d Demand) unmatched(runners []Runner) string {
	var known []string
	where := ""
	if d.Group != "" {
		runners = slices.DeleteFunc(slices.Clone(runners), func(r Runner) bool {
			return !strings.EqualFold(r.Group, d.Group)
		})
		where = fmt.Sprintf(" in the group '%s'", d.Group)
		if len(runners) == 0 {
			return "there is no runner" + where
		}
	}
	for _, r := range runners {
		known = append(known, r.Labels...)
	}
	known = Normalize(known)
	for _, label := range d.Labels {
		if !slices.Contains(known, label) {
			return strings.TrimSuffix(fmt.Sprintf("no runner%s has the label '%s'; %s", where, label, suggest.Hint(label, known)), "; ")
		}
	}
	return fmt.Sprintf("no one runner%s has all of the labels %s", where, strings.Join(d.Labels, ", "))
}

func (s Share) describe() string {
	var parts []string
	if s.Memory > 0 {
		parts = append(parts, bytesize.Format(s.Memory)+" of memory")
	}
	for i, count := range []int{s.GPUs, s.TPUs} {
		if kind := []string{"GPU", "TPU"}[i]; count == 1 {
			parts = append(parts, "a "+kind)
		} else if count > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", count, kind))
		}
	}
	return strings.Join(parts, " and ")
}
