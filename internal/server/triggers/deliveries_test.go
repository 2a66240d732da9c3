//go:build unix

package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

// inbox is the table of deliveries of one repository, in which all the deliveries tell of the same push.
type inbox struct {
	t  *testing.T
	db database.DB
}

func newInbox(t *testing.T) inbox {
	in := inbox{t: t, db: databasetest.Open(t)}
	r := repos.Repository{ID: 1, Name: "acme/models", Created: database.At(time.Now())}
	expect.NoError(t, in.db.Write(t.Context(), r.Insert))
	return in
}

func (in inbox) write(work func(tx *database.Tx)) {
	expect.NoError(in.t, in.db.Write(in.t.Context(), func(tx *database.Tx) error {
		work(tx)
		return nil
	}))
}

// add stores a webhook or a stand-in, as keep and push do.
func (in inbox) add(standIn bool) {
	d := Delivery{Event: "push", StandIn: standIn, Due: database.At(time.Now()), repositoryID: 1, source: fromForge}
	d.subject = "push main 1"
	in.write(func(tx *database.Tx) {
		if standIn {
			d.supersedeEarlier(tx)
		}
		d.insert(tx)
	})
}

// nextStarts handles the oldest delivery, and reports whether that would start runs.
func (in inbox) nextStarts() bool {
	d, found, err := nextDelivery(in.t.Context(), in.db, queue{repositoryID: 1, source: fromForge})
	if !found {
		in.t.Fatal("no delivery is due", err)
	}
	starts := false
	in.write(func(tx *database.Tx) { starts = d.finish(tx, "started") && !d.yieldToTwin(tx) })
	return starts
}

func TestOnlyOneOfAWebhookAndItsStandInStartsRuns(t *testing.T) {
	// In a history, w is the arrival of a webhook, s that of a stand-in, and "." lets an hour pass.
	// The oldest delivery is handled at each + and -, and starts runs only at a +.
	for name, history := range map[string]string{
		"the webhook comes in time":                   "sw-+",
		"the webhook is ahead of git":                 "w+s-",
		"the webhook never comes":                     "s+",
		"the webhook comes too late":                  "s+w-",
		"the branch comes back, with a webhook":       "s+w-w+",
		"the branch comes back, and that one is lost": "w+.s+",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := newInbox(t)
				for i, step := range history {
					switch step {
					case 'w', 's':
						in.add(step == 's')
					case '.':
						time.Sleep(time.Hour)
					default:
						if starts := in.nextStarts(); starts != (step == '+') {
							t.Errorf("after %q, starting runs is %v", history[:i], starts)
						}
					}
				}
			})
		})
	}
}

func TestADeliveryThatKeepsFailingIsSetAsideWithItsPayload(t *testing.T) {
	in := newInbox(t)
	s := New(t.Context(), Config{DB: in.db, Log: slog.New(slog.DiscardHandler)})
	repository := repos.Repository{ID: 1}
	d := newDelivery(repository.ID, fromRun, "workflow_run", expr.ObjectOf(map[string]string{"action": "completed"}))
	in.write(d.insert)

	for failures, want := range map[int]State{0: "", maxFailures - 1: SetAside} {
		expect.NoError(t, s.RetryDelivery(t.Context(), repository, d.ID))
		d.failures = failures
		err := s.recordFailure(t.Context(), repository, d, errors.New("no luck"))
		expect.Equal(t, true, errors.Is(err, errPostponed))
		stuck, _, err := s.StuckDeliveries(t.Context(), repository, database.Page{})
		expect.NoError(t, err)
		expect.Equal(t, want, stuck[0].State)
		expect.Text(t, stuck[0].Outcome, "no luck")
		expect.NoError(t, stuck[0].loadPayload(t.Context(), in.db))
		expect.Equal(t, "completed", stuck[0].text("action"))
	}
}

func TestThousandsOfRefsAtOnceAreRecordedWithOneNote(t *testing.T) {
	in := newInbox(t)
	s := New(t.Context(), Config{DB: in.db, Log: slog.New(slog.DiscardHandler)})
	repository := repos.Repository{ID: 1}
	pushed := map[string]string{}
	for i := range maxBranchesAtOnce + 2*movesPerWrite {
		pushed[fmt.Sprint("refs/heads/", i)] = "1"
	}
	expect.NoError(t, s.recordMoves(t.Context(), repository, movesBetween(nil, pushed)))

	known, err := repository.Refs(t.Context(), in.db)
	expect.NoError(t, err)
	expect.Equal(t, len(pushed), len(known))
	outcomes, err := database.Column[string](t.Context(), in.db, `SELECT outcome FROM deliveries`)
	expect.NoError(t, err)
	expect.Equal(t, []string{"5400 branches were pushed at once, and as on GitHub more than 5000 start nothing"}, outcomes)
}
