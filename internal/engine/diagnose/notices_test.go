package diagnose_test

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestANoticeNamesEachJobOnce(t *testing.T) {
	const retried = "Retried after network: it broke"
	jobs := []report.Job{
		{Name: "twice", Job: result.Job{Notices: []string{retried, retried}}},
		{Name: "once", Job: result.Job{Notices: []string{retried}}},
	}
	want := []report.Notice{{Summary: retried, Jobs: []string{"twice", "once"}}}
	if diff := cmp.Diff(want, diagnose.Notices(jobs)); diff != "" {
		t.Error(diff)
	}
}
