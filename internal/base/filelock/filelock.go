// Package filelock keeps several Baton processes from doing the same thing at once.
// A lock is released when its file is closed, or when its process dies.
package filelock

import (
	"context"
	"errors"
	"os"
	"time"
)

// pollInterval is how often Acquire tries a lock that is held.
const pollInterval = 50 * time.Millisecond

// ErrHeld means that someone else has the lock.
var ErrHeld = errors.New("the lock is held")

// Try opens or creates a file and locks it, without waiting.
func Try(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := tryLock(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Acquire is like Try, but waits until the lock is free or ctx ends.
func Acquire(ctx context.Context, path string) (*os.File, error) {
	for {
		file, err := Try(path)
		if !errors.Is(err, ErrHeld) {
			return file, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}
