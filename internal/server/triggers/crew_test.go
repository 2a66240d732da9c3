package triggers

import (
	"baton/internal/testenv/expect"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestLanesThatHangUseABoundedNumberOfWorkersAndLeaveSomeFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const healthy, hanging = 0, 200
		var workers sync.WaitGroup
		t.Cleanup(workers.Wait)
		var atWork atomic.Int64
		c := newCrew(t.Context(), &workers, func(ctx context.Context, key int) error {
			if atWork.Add(1) > promptWorkers+slowWorkers+troubledWorkers {
				t.Error("there are too many workers")
			}
			defer atWork.Add(-1)
			if key != healthy {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		for key := 1; key <= hanging; key++ {
			c.ask(key)
		}
		time.Sleep(hanging / promptWorkers * patience)
		synctest.Wait()

		asked := time.Now()
		expect.NoError(t, c.ask(healthy).wait(t.Context()))
		expect.Equal(t, 0, time.Since(asked))
	})
}

func TestALaneThatKeepsTimingOutStaysAwayFromThePromptWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var workers sync.WaitGroup
		var next error
		c := newCrew(t.Context(), &workers, func(context.Context, int) error {
			time.Sleep(2 * patience)
			return next
		})
		for _, step := range []struct {
			result   error
			troubled bool
		}{{errors.New("timed out"), true}, {errIdle, true}, {nil, false}} {
			next = step.result
			<-c.ask(1).done
			expect.Equal(t, step.troubled, c.state(1).troubled)
		}
	})
}

func TestAPanicEndsOnlyItsRound(t *testing.T) {
	var workers sync.WaitGroup
	c := newCrew(t.Context(), &workers, func(_ context.Context, divisor int) error {
		_ = 1 / divisor
		return nil
	})
	expect.Text(t, c.ask(0).wait(t.Context()).Error(), "divide by zero")
	expect.NoError(t, c.ask(1).wait(t.Context()))
}

func TestALargeEventWaitsForMemoryAndAUsualOneNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(t.Context(), Config{})
		first := s.newShare()
		expect.NoError(t, first.take(t.Context(), sharedMemory))
		expect.Equal(t, true, errors.Is(first.take(t.Context(), 1), errEventTooLarge))
		expect.NoError(t, s.newShare().take(t.Context(), ownMemory))

		second := s.newShare()
		expect.Text(t, second.take(t.Context(), sharedMemory).Error(), "busy")
		first.release()
		expect.NoError(t, second.take(t.Context(), sharedMemory))
	})
}
