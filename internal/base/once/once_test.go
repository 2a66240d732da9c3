package once

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkOutlivesACallerThatGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string, int]
		calls := 0
		work := func() (int, error) {
			time.Sleep(time.Minute)
			calls++
			return calls, nil
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := group.Do(impatient, "key", work); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the caller that gave up got %v", err)
		}

		group.Forget()
		if got, err := group.Do(t.Context(), "key", work); got != 1 || err != nil {
			t.Fatalf("the work under way was not shared: %d, %v", got, err)
		}
		group.Forget()
		if got, err := group.Do(t.Context(), "key", work); got != 2 || err != nil {
			t.Fatalf("the finished work was not forgotten: %d, %v", got, err)
		}
	})
}

func TestOnlyFailuresExpire(t *testing.T) {
	for _, c := range []struct {
		outcome error
		later   time.Duration
		calls   int
	}{
		{later: time.Hour, calls: 1},
		{outcome: errors.New("failed"), later: failureMemory, calls: 1},
		{outcome: errors.New("failed"), later: failureMemory + time.Second, calls: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			var group Group[string, int]
			calls := 0
			work := func() (int, error) {
				calls++
				return calls, c.outcome
			}
			group.Start("key", work)
			group.Wait()
			time.Sleep(c.later)
			if got, err := group.Do(t.Context(), "key", work); got != c.calls || !errors.Is(err, c.outcome) {
				t.Errorf("%v after outcome %v: %d calls, %v", c.later, c.outcome, got, err)
			}
		})
	}
}
