package scheduler

import (
	"context"
	"strconv"
)

// A wake-up is a letter and an id. It reaches those who wait on every server.
const (
	wakeDispatcher = 'd'
	wakeViewers    = 'v'
	wakeRunner     = 'r'
)

func (c *change) wake(who byte, id int64) {
	c.wakeElsewhere(who, id)
	c.tx.Afterwards(func() { c.s.wakeHere(who, id) })
}

func (c *change) wakeElsewhere(who byte, id int64) {
	c.tx.Announce(string(who) + strconv.FormatInt(id, 10))
}

func (s *Scheduler) wakeHere(who byte, id int64) {
	switch who {
	case wakeDispatcher:
		s.work.Raise()
	case wakeViewers:
		s.Changes.Wake(id)
	case wakeRunner:
		s.polls.Wake(id)
	}
}

func (s *Scheduler) listen(ctx context.Context) error {
	return s.db.Listen(ctx, func(word string) {
		if id, err := strconv.ParseInt(word[1:], 10, 64); err == nil {
			s.wakeHere(word[0], id)
		}
	})
}
