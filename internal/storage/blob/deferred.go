package blob

import (
	"baton/internal/base/notify"
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	// maxDeferred bounds the folders that wait to be deleted.
	maxDeferred = 10_000
	// deleteTimeout is how long one deletion may take, and deletePause is the time after one that has failed.
	deleteTimeout = 30 * time.Second
	deletePause   = 5 * time.Second
)

// Deferred is a Store whose DeleteAll returns at once. Its Loop deletes later, and keeps trying while the store is away.
type Deferred struct {
	Store
	log     *slog.Logger
	folders chan string
	wake    notify.Signal
}

// NewDeferred decorates a store.
func NewDeferred(store Store, log *slog.Logger) *Deferred {
	return &Deferred{Store: store, log: log, folders: make(chan string, maxDeferred), wake: notify.NewSignal()}
}

// DeleteAll implements Store.
func (d *Deferred) DeleteAll(_ context.Context, folder string) error {
	defer d.wake.Raise()
	return d.enqueue(folder)
}

func (d *Deferred) enqueue(folder string) error {
	select {
	case d.folders <- folder:
		return nil
	default:
		return errors.New("too many blobs wait to be deleted, so those in " + folder + " stay")
	}
}

// Loop returns the work of deleting.
func (d *Deferred) Loop() notify.Loop {
	return notify.Loop{What: "deleting abandoned uploads", Wake: d.wake, Interval: deletePause, Work: d.deleteNext}
}

func (d *Deferred) deleteNext(ctx context.Context) error {
	if len(d.folders) == 0 {
		return nil
	}
	folder := <-d.folders
	ctx, stop := context.WithTimeout(ctx, deleteTimeout)
	defer stop()
	if err := d.Store.DeleteAll(ctx, folder); err != nil {
		d.log.Warn("an abandoned upload stays for now", "folder", folder, "error", errors.Join(err, d.enqueue(folder)))
		return nil
	}
	d.wake.Raise()
	return nil
}
