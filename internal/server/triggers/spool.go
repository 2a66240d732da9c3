package triggers

import (
	"baton/internal/base/usererr"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxWebhook is GitHub's limit on the size of a webhook.
	MaxWebhook = 25 << 20
	// SmallWebhook is the size up to which a webhook arrives in memory. A larger one arrives in a file.
	SmallWebhook = 64 << 10
	// smallAtOnce is how many small webhooks are parsed and stored at once. The large ones take turns.
	smallAtOnce = 32
	// maxSpooled bounds the files of all the webhooks that are arriving.
	maxSpooled = 1 << 30
)

// ErrWebhookTooLarge returns the refusal of a webhook of more than MaxWebhook bytes.
func ErrWebhookTooLarge() error {
	return usererr.TooLarge.Errorf("a webhook may have %d MiB", MaxWebhook>>20)
}

// spool reads the bodies of webhooks, which anyone can send. Only one that has arrived whole gets a turn in memory,
// so a slow sender keeps nobody waiting. It is safe for concurrent use.
type spool struct {
	dir          string
	small, large *semaphore.Weighted
	spooled      atomic.Int64
}

func newSpool(dir string) *spool {
	return &spool{dir: dir, small: semaphore.NewWeighted(smallAtOnce), large: semaphore.NewWeighted(1)}
}

// read passes a whole body to use, when it is that body's turn.
func (s *spool) read(ctx context.Context, body io.Reader, use func([]byte) error) error {
	chunk, err := readChunk(body)
	if err != nil {
		return err
	}
	if len(chunk) < SmallWebhook {
		return inTurn(ctx, s.small, func() error { return use(chunk) })
	}

	file, err := os.CreateTemp(s.dir, "webhook-*")
	if err != nil {
		return fmt.Errorf("make a file for a webhook: %w", err)
	}
	// Without a name, the file is gone even after a crash. Windows removes only a file that is closed.
	if os.Remove(file.Name()) != nil {
		defer func() { _ = os.Remove(file.Name()) }()
	}
	defer file.Close()

	size, err := s.fill(file, chunk, body)
	defer s.spooled.Add(-size)
	if err != nil {
		return err
	}
	return inTurn(ctx, s.large, func() error {
		whole := make([]byte, size)
		if _, err := file.ReadAt(whole, 0); err != nil {
			return fmt.Errorf("read a webhook from its file: %w", err)
		}
		return use(whole)
	})
}

// fill writes a body to a file, from its first chunk on. Even with an error, it returns what it has added to spooled.
func (s *spool) fill(file *os.File, chunk []byte, rest io.Reader) (size int64, err error) {
	for len(chunk) > 0 {
		size += int64(len(chunk))
		if s.spooled.Add(int64(len(chunk))) > maxSpooled {
			return size, usererr.TooLarge.Errorf("%d MiB of webhooks are arriving already; send it again later", maxSpooled>>20)
		}
		if size > MaxWebhook {
			return size, ErrWebhookTooLarge()
		}
		if _, err := file.Write(chunk); err != nil {
			return size, fmt.Errorf("write a webhook to its file: %w", err)
		}
		chunk, err = readChunk(rest)
		if err != nil {
			return size, err
		}
	}
	return size, nil
}

func readChunk(body io.Reader) ([]byte, error) {
	chunk, err := io.ReadAll(io.LimitReader(body, SmallWebhook))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, usererr.Malformed.Errorf("the webhook did not arrive whole in time")
	case err != nil:
		return nil, usererr.Malformed.Errorf("the webhook did not arrive whole")
	}
	return chunk, nil
}

func inTurn(ctx context.Context, turns *semaphore.Weighted, work func() error) error {
	if err := turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turns.Release(1)
	return work()
}
