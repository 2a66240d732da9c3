package web

import "golang.org/x/sync/semaphore"

// turns limits how many of the pages that take much memory are being made at once. Each kind has its own.
type turns struct{ runs, logs, searches *semaphore.Weighted }

func newTurns() turns {
	const runs, logs, searches = 2, 4, 2
	return turns{runs: semaphore.NewWeighted(runs), logs: semaphore.NewWeighted(logs), searches: semaphore.NewWeighted(searches)}
}

// takeTurn waits until the page may be made. Its turn ends before it is sent, so that a slow browser holds up no other.
func (p *page) takeTurn(kind *semaphore.Weighted) error {
	if err := kind.Acquire(p.ctx, 1); err != nil {
		return err
	}
	p.turn = kind
	return nil
}

// endTurn does nothing if the page has no turn.
func (p *page) endTurn() {
	if p.turn != nil {
		p.turn.Release(1)
		p.turn = nil
	}
}
