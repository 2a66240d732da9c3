package checks

import (
	"baton/internal/forge"
	"errors"
	"net/http"
	"sync"
	"time"
)

// turns is what one server remembers of one forge between its checks. The forge's repositories take turns, so that
// neither the many checks of one nor its failures hold up the others. It is safe for concurrent use.
type turns struct {
	mu sync.Mutex
	// last is the repository that had the last turn.
	last int64
	// rests has the repositories whose last check failed, by their ids.
	rests map[int64]rest
	// revoking rests while the forge fails to revoke tokens.
	revoking rest
}

// rest is a pause after some failures in a row.
type rest struct {
	failures int
	until    time.Time
}

func (r rest) after(failure error) rest {
	return rest{failures: r.failures + 1, until: forge.Backoff(failure, min(r.failures, maxPauseLevel))}
}

func (r rest) isOver() bool { return !time.Now().Before(r.until) }

func newTurns() *turns { return &turns{rests: map[int64]rest{}} }

func (t *turns) lastServed() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last
}

func (t *turns) serve(repositoryID int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = repositoryID
}

func (t *turns) isResting(repositoryID int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.rests[repositoryID].isOver()
}

// record notes how the sending of a check went. A repository rests when the forge seems to be down for it.
// A check that has failed before does not show that, and has a pause of its own.
func (t *turns) record(e entry, failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := forge.StatusOf(failure)
	switch {
	case failure == nil:
		delete(t.rests, e.repositoryID)
	case !endOfRateLimit(failure).IsZero(): // That pauses the whole forge.
	case e.failures == 0 && (status == 0 || status >= http.StatusInternalServerError):
		t.rests[e.repositoryID] = t.rests[e.repositoryID].after(failure)
	}
}

// endOfRateLimit returns the zero time for any failure other than a rate limit.
func endOfRateLimit(failure error) time.Time {
	if refused, ok := errors.AsType[*forge.Error](failure); ok {
		return refused.RetryAt
	}
	return time.Time{}
}

func (t *turns) mayRevoke() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.revoking.isOver()
}

func (t *turns) recordRevoking(failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if failure == nil {
		t.revoking = rest{}
	} else {
		t.revoking = t.revoking.after(failure)
	}
}
