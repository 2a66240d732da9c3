package runner

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"testing"
)

func TestJobsTogetherLeaveTheRunnerRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		ceiling, wanted int64
		slots           int
		want            sandbox.ProcessLimit
	}{
		"no ceiling":  {slots: 4, want: sandbox.ProcessLimit{Job: host.UsualProcesses}},
		"low ceiling": {ceiling: 400, slots: 2, want: sandbox.ProcessLimit{Job: 100, Pool: 200, Share: 100}},
		"old pid_max": {ceiling: 32768, slots: 4, want: sandbox.ProcessLimit{Job: 6144, Pool: 24576, Share: 6144}},
		"many slots":  {ceiling: 32768, slots: 64, want: sandbox.ProcessLimit{Job: 4096, Pool: 24576, Share: 384}},
		"a wish":      {ceiling: 32768, wanted: 50, slots: 4, want: sandbox.ProcessLimit{Job: 50, Pool: 24576, Share: 50}},
		"too high":    {ceiling: 4000, wanted: 9000, slots: 2, want: sandbox.ProcessLimit{Job: 3000, Pool: 3000, Share: 1500}},
	} {
		if got := divideProcesses(tc.ceiling, tc.wanted, tc.slots); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
