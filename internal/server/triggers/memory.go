package triggers

import (
	"baton/internal/base/usererr"
	"baton/internal/workflow/schema"
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// These bound the memory of the events that are being handled, by estimate.
const (
	// ownMemory is what each event has without asking, so that large events never keep a usual one waiting.
	ownMemory = 4 << 20
	// sharedMemory is what all of them have beyond that, and so also the most that one can have.
	sharedMemory = 128 << 20
	// memoryWait is how long an event waits for others to give some back.
	memoryWait = 5 * time.Second
)

// These estimates were measured on real workflows, and on the densest that can be written.
const (
	memoryPerTextByte       = 4
	memoryPerNode           = 200
	memoryPerExpressionByte = 40
	// memoryPerDenseByte is for a text that is nothing but small values.
	memoryPerDenseByte = 100
)

// errEventTooLarge fails the workflows of an event that come after the limit is reached.
var errEventTooLarge = usererr.TooLarge.Errorf(
	"the workflows of this event, with those that they call and a copy of its payload for each, "+
		"need more than %d MiB of memory; make them smaller, or have fewer of them listen for it", sharedMemory>>20)

// share is the memory that one event holds. It is not safe for concurrent use.
type share struct {
	pool *semaphore.Weighted
	held int64
}

func (s *Service) newShare() *share { return &share{pool: s.memory} }

// take adds to the share. It fails with errEventTooLarge, or with another error if the event must be tried later.
func (s *share) take(ctx context.Context, bytes int64) error {
	if s.held+bytes > sharedMemory {
		return errEventTooLarge
	}
	if needed := s.held + bytes - max(s.held, ownMemory); needed > 0 {
		waiting, stop := context.WithTimeout(ctx, memoryWait)
		defer stop()
		if err := s.pool.Acquire(waiting, needed); err != nil {
			return usererr.Conflict.Errorf("the server is busy with other large events; try again soon")
		}
	}
	s.held += bytes
	return nil
}

func (s *share) release() {
	s.pool.Release(max(s.held-ownMemory, 0))
	s.held = 0
}

// memoryOf estimates what a part of a parsed workflow takes.
func memoryOf(node *schema.Node) int64 {
	if node == nil {
		return 0
	}
	total := int64(memoryPerNode)
	if node.Expr != nil {
		total += memoryPerExpressionByte * int64(len(node.Expr.String()))
	}
	for _, item := range node.Items {
		total += memoryOf(item)
	}
	for _, pair := range node.Pairs {
		total += memoryOf(pair.Key) + memoryOf(pair.Value)
	}
	return total
}
