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
func (d Demand) Why(runners []Candidate) (reason string, lasting bool) {
	labelled := keep(runners, func(r Candidate) bool { return d.Matches(r.Offer) })
	if len(labelled) == 0 {
		return d.whyNoneMatches(runners), true
	}
	suited := keep(labelled, d.Suits)
	switch {
	case len(suited) > 0:
		return d.whyNoneTakesIt(suited), false
	case d.Exclude != nil:
		return "it needs another runner than the one whose disk was full", false
	default:
		return "no runner with its labels has " + d.ShareOf(labelled[0].Offer).describe(), true
	}
}

func keep(runners []Candidate, wanted func(Candidate) bool) []Candidate {
	return slices.DeleteFunc(slices.Clone(runners), func(r Candidate) bool { return !wanted(r) })
}

// whyNoneTakesIt sums up the states of the runners that suit the job.
func (d Demand) whyNoneTakesIt(suited []Candidate) string {
	counts := map[string]int{}
	for _, r := range suited {
		switch {
		case r.Obstacle != "":
			counts[r.Obstacle]++
		case d.HasRoom(r):
			return "one is free, and takes jobs in their turn"
		case r.Used.Slots < r.Slots:
			counts["short of free memory or devices"]++
		default:
			counts["busy"]++
		}
	}

	states := slices.Sorted(maps.Keys(counts))
	if len(suited) == 1 {
		return "the one runner that can take it is " + states[0]
	}
	if len(states) == 1 {
		return fmt.Sprintf("all %d runners that can take it are %s", len(suited), states[0])
	}
	var parts []string
	for _, state := range states {
		parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
	}
	return fmt.Sprintf("none of the %d runners that can take it is free: %s", len(suited), strings.Join(parts, ", "))
}

// whyNoneMatches names the group or the label that no runner has.
func (d Demand) whyNoneMatches(runners []Candidate) string {
	where := ""
	if d.Group != "" {
		runners = keep(runners, func(r Candidate) bool { return strings.EqualFold(r.Group, d.Group) })
		where = fmt.Sprintf(" in the group '%s'", d.Group)
		if len(runners) == 0 {
			return "there is no runner" + where
		}
	}

	var known []string
	for _, r := range runners {
		known = append(known, r.Labels...)
	}
	known = Normalize(known)
	for _, label := range d.Labels {
		if slices.Contains(known, label) {
			continue
		}
		reason := fmt.Sprintf("no runner%s has the label '%s'", where, label)
		if hint := suggest.Hint(label, known); hint != "" {
			reason += "; " + hint
		}
		return reason
	}
	return fmt.Sprintf("no one runner%s has all of the labels %s", where, strings.Join(d.Labels, ", "))
}

func (s Share) describe() string {
	var parts []string
	if s.Memory > 0 {
		parts = append(parts, bytesize.Format(s.Memory)+" of memory")
	}
	if s.GPUs > 0 {
		parts = append(parts, countDevices(s.GPUs, "GPU"))
	}
	if s.TPUs > 0 {
		parts = append(parts, countDevices(s.TPUs, "TPU"))
	}
	return strings.Join(parts, " and ")
}

func countDevices(count int, kind string) string {
	if count == 1 {
		return "a " + kind
	}
	return fmt.Sprintf("%d %ss", count, kind)
}
