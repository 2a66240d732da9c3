package web

import (
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"time"
)

// maxWaiting is how much of the queue the page of the fleet shows.
const maxWaiting = 200

func (s *Server) showFleet(p *page) error {
	fleet, err := s.Runs.Fleet(p.ctx)
	if err != nil {
		return err
	}
	queue, total, err := s.Runs.Queue(p.ctx, database.Page{Limit: maxWaiting})
	if err != nil {
		return err
	}
	return p.show(fleetPage(p, fleet, queue, total))
}

// stateOfRunner returns the state whose icon stands for a runner's.
func stateOfRunner(runner store.Standing) state {
	switch runner.State {
	case "idle":
		return passed
	case "busy":
		return running
	case store.Draining:
		return cancelled
	case store.Quarantined:
		return failed
	default:
		return skipped
	}
}

// runnerAction returns the form that an administrator gets for a runner.
func runnerAction(runner store.Standing) string {
	if runner.DrainedBy != "" || runner.QuarantinedUntil.After(time.Now()) {
		return "resume"
	}
	return "drain"
}
