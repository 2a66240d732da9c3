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
		signal.Loop(ctx, slog.New(slog.NewTextHandler(&log, nil)), "sweep", time.Minute, func(context.Context) error {
			rounds++
			return errors.New("no disk")
		})
		if rounds != 3 || strings.Count(log.String(), "sweep failed") != 1 {
			t.Errorf("%d rounds logged %q", rounds, log.String())
		}
	})
}
