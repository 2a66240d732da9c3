//go:build unix

package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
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
	d := Delivery{Event: "push", StandIn: standIn, Due: database.At(time.Now()), repositoryID: 1, subject: "push main 1"}
	in.write(func(tx *database.Tx) {
		if standIn {
			d.supersedeEarlier(tx)
		}
		d.insert(tx)
	})
}

// nextStarts handles the oldest delivery, and reports whether that would start runs.
func (in inbox) nextStarts() bool {
	d, found, err := nextDelivery(in.t.Context(), in.db, 1)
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
