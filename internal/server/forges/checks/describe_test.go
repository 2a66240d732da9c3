package checks

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/forge"
	"baton/internal/server/runs/store"
	"baton/internal/testenv/expect"
	"testing"
	"time"
)

func TestOnlyARunThatIsAboutACommitAtAForgeHasChecks(t *testing.T) {
	expect.Equal(t, true, hasChecks(store.Run{ForgeID: 1, Event: "push"}))
	expect.Equal(t, true, hasChecks(store.Run{ForgeID: 1, Event: "pull_request_review", Pull: &store.Pull{}}))
	expect.Equal(t, false, hasChecks(store.Run{ForgeID: 1, Event: "schedule"}))
	expect.Equal(t, false, hasChecks(store.Run{Event: "push"}))
}

func TestTheCheckOfAnEndedJobSaysHowItEnded(t *testing.T) {
	started := time.Unix(1000, 0)
	ended := started.Add(90 * time.Second)
	fault := &result.Fault{Cause: result.CauseConfig, Message: "No such label"}
	for title, job := range map[string]report.Job{
		"Successful in 1m30s": {Job: result.Job{Conclusion: result.Success, Started: started, Ended: ended}},
		"No such label":       {Job: result.Job{Conclusion: result.Failure, Fault: fault}},
		"Skipped: it is off":  {Job: result.Job{Conclusion: result.Skipped}, Reason: "it is off"},
	} {
		var c forge.Check
		conclude(&c, job)
		expect.Text(t, c.Title, title)
		expect.Equal(t, forge.State(job.Conclusion), c.State)
	}
}
