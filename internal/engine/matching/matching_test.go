package matching_test

import (
	"baton/internal/engine/matching"
	"slices"
	"testing"
)

func runner(id int64, used matching.Share, obstacle string, labels ...string) matching.Candidate {
	return matching.Candidate{
		ID:       id,
		Used:     used,
		Obstacle: obstacle,
		Offer: matching.Offer{
			Labels: labels,
			Group:  "default",
			Share:  matching.Share{Slots: 2, Memory: 16 << 30, GPUs: 2},
		},
	}
}

func TestWhyAJobWaits(t *testing.T) {
	full := matching.Share{Slots: 2}
	half := matching.Share{Slots: 1, Memory: 12 << 30}
	fleet := []matching.Candidate{
		runner(1, full, "", "a", "busy"),
		runner(2, full, "", "b", "busy", "mixed"),
		runner(3, half, "", "mixed"),
		runner(4, matching.Share{}, "offline", "mixed"),
	}
	for _, c := range []struct {
		demand  matching.Demand
		reason  string
		lasting bool
	}{
		{
			demand: matching.Demand{Labels: []string{"busy"}},
			reason: "all 2 runners that can take it are busy",
		},
		{
			demand:  matching.Demand{Labels: []string{"a", "b"}},
			reason:  "no one runner has all of the labels a, b",
			lasting: true,
		},
		{
			demand:  matching.Demand{Labels: []string{"mixd"}, Group: "default"},
			reason:  "no runner in the group 'default' has the label 'mixd'; did you mean 'mixed'?",
			lasting: true,
		},
		{
			demand: matching.Demand{Labels: []string{"mixed"}, Memory: 4 << 30},
			reason: "one is free, and takes jobs in their turn",
		},
		{
			demand: matching.Demand{Labels: []string{"mixed"}, Memory: 8 << 30},
			reason: "none of the 3 runners that can take it is free: 1 busy, 1 offline, 1 short of free memory or devices",
		},
		{
			demand:  matching.Demand{Labels: []string{"mixed"}, Memory: 32 << 30, TPUs: 1},
			reason:  "no runner with its labels has 32 GiB of memory and a TPU",
			lasting: true,
		},
		{
			demand: matching.Demand{Labels: []string{"a"}, Exclude: []int64{1}},
			reason: "it needs another runner than the one whose disk was full",
		},
	} {
		if reason, lasting := c.demand.Why(fleet); reason != c.reason || lasting != c.lasting {
			t.Errorf("%+v: %q, %v", c.demand, reason, lasting)
		}
	}
}

func TestARunnersLimitCapsAJobButNotItsRetry(t *testing.T) {
	capped := runner(1, matching.Share{}, "")
	capped.JobMemory = 4 << 30
	capped.JobGPUs = 1
	d := matching.Demand{Memory: 64 << 30}
	if got := d.ShareOf(capped.Offer); got != (matching.Share{Slots: 1, Memory: 4 << 30, GPUs: 1}) || !d.Suits(capped) {
		t.Error(got)
	}
	d.Uncapped = true
	if d.Suits(capped) {
		t.Error("a retry would get no more memory than before")
	}
}

func TestARetryGoesElsewhereAndAcceleratorsAreSpared(t *testing.T) {
	runners := []matching.Candidate{
		runner(1, matching.Share{}, ""),
		runner(2, matching.Share{}, ""),
		runner(3, matching.Share{Slots: 1}, ""),
		runner(4, matching.Share{}, ""),
	}
	runners[0].GPUs = 0
	runners[2].GPUs = 0
	runners[3].GPUs = 0
	slices.SortFunc(runners, matching.Demand{Avoid: []int64{1}}.Prefer)
	if order := []int64{runners[0].ID, runners[1].ID, runners[2].ID, runners[3].ID}; !slices.Equal(order, []int64{4, 3, 2, 1}) {
		t.Error(order)
	}
}
