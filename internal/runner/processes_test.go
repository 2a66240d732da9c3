package runner

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"testing"
)

func TestJobsTogetherLeaveTheRunnerRoom(t *testing.T) {
	type limit = sandbox.ProcessLimit
	for name, tc := range map[string]struct {
		ceiling, wanted int64
		slots           int
		want            limit
	}{
		"no ceiling":  {slots: 4, want: limit{Job: host.UsualProcesses, Container: host.UsualProcesses}},
		"low ceiling": {ceiling: 400, slots: 2, want: limit{Job: 100, Pool: 200, Share: 100, Container: 4096}},
		"old pid_max": {ceiling: 32768, slots: 4, want: limit{Job: 8192, Pool: 24576, Share: 6144, Container: 8192}},
		"many slots":  {ceiling: 400_000, slots: 100, want: limit{Job: 16384, Pool: 300_000, Share: 3000, Container: 16384}},
		"a wish":      {ceiling: 32768, wanted: 50, slots: 4, want: limit{Job: 50, Pool: 24576, Share: 50, Container: 50}},
		"too high":    {ceiling: 4000, wanted: 9000, slots: 2, want: limit{Job: 3000, Pool: 3000, Share: 1500, Container: 9000}},
	} {
		if got := divideProcesses(tc.ceiling, tc.wanted, tc.slots); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
