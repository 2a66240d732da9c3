package notify_test

import (
	"baton/internal/base/notify"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWakeReachesOnlyTheWatchersOfItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hub notify.Hub[string]
		watching, _ := hub.Watch("a")
		elsewhere, _ := hub.Watch("b")
		stopped, stop := hub.Watch("a")
		stop()
		hub.Wake("a")
		hub.Wake("a")

		if !watching.Raised(t.Context(), time.Second) {
			t.Error("the watcher was not woken")
		}
		for name, signal := range map[string]notify.Signal{"again": watching, "elsewhere": elsewhere, "stopped": stopped} {
			if signal.Raised(t.Context(), time.Second) {
				t.Errorf("a watcher was woken: %s", name)
			}
		}
	})
}

func TestLoopWorksOnSignalsAndIntervalsAndLogsARepeatedFailureOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		signal := notify.NewSignal()
		time.AfterFunc(time.Second, signal.Raise)

		var log strings.Builder
		rounds := 0
		work := func(context.Context) error {
			rounds++
			return errors.New("no disk")
		}
		loops := notify.NewLoops(slog.New(slog.NewTextHandler(&log, nil)))
		loops.Run(ctx, notify.Loop{What: "sweep", Wake: signal, Interval: time.Minute, Work: work})
		if rounds != 3 || strings.Count(log.String(), "sweep failed") != 1 {
			t.Errorf("%d rounds logged %q", rounds, log.String())
		}
	})
}

func TestALoopOutlivesAPanicAndSaysHowItIsDoing(t *testing.T) {
	for _, endless := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			work := func(ctx context.Context) error {
				if time.Since(start) < 5*time.Second {
					panic("a bug") //nolint:forbidigo // The loop must outlive it.
				}
				<-ctx.Done()
				return nil
			}
			loops := notify.NewLoops(slog.New(slog.DiscardHandler))
			go loops.Run(t.Context(), notify.Loop{What: "listen", Interval: time.Second, Work: work, Endless: endless})

			time.Sleep(4500 * time.Millisecond)
			if got, want := loops.States()[0], (notify.LoopState{What: "listen", FailingSince: start}); got != want {
				t.Errorf("while it fails, its state is %+v", got)
			}

			time.Sleep(time.Minute)
			want := notify.LoopState{What: "listen"}
			if !endless {
				want.FailingSince = start
				want.BusySince = start.Add(5 * time.Second)
			}
			if got := loops.States()[0]; got != want {
				t.Errorf("in a long round, its state is %+v, want %+v", got, want)
			}
		})
	}
}
