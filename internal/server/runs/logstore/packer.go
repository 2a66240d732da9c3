package logstore

import (
	"baton/internal/base/notify"
	"baton/internal/storage/database"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	// packInterval is the time between two looks for logs to pack.
	packInterval = 500 * time.Millisecond
	// blobTimeout is how long the blob store gets to take or to give one piece of a log.
	blobTimeout = 30 * time.Second
	// After a failure, packing pauses. The pause doubles with each further failure in a row.
	shortestPause = 500 * time.Millisecond
	longestPause  = 16 * time.Second
)

// errRefused marks a failure of the blob store, as opposed to one of the database.
var errRefused = errors.New("the blob store did not take a piece of the log")

// encoder cannot fail to be made with its options.
var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(1<<20),
	)
	return e
})

// Packer moves logs from the database into blobs, one piece at a time. The logs take turns. Nothing waits for a
// packer, and the database says what is left to do, so it catches up after an outage or a restart.
type Packer struct {
	store Store
	log   *slog.Logger
	// more is raised after each turn, since another log may be waiting.
	more notify.Signal

	// last is the lease whose log had the last turn.
	last int64
	// pause is 0 unless the last piece failed. Nothing is packed before resume.
	pause  time.Duration
	resume time.Time
}

// NewPacker returns a packer, which works when its Loop is run. Several servers may each have one.
func NewPacker(store Store, log *slog.Logger) *Packer {
	return &Packer{store: store, log: log, more: notify.NewSignal()}
}

// Loop returns the packer's work.
func (p *Packer) Loop() notify.Loop {
	return notify.Loop{What: "packing logs", Wake: p.more, Interval: packInterval, Work: p.takeTurn}
}

// takeTurn packs one piece of the next log.
func (p *Packer) takeTurn(ctx context.Context) error {
	if time.Now().Before(p.resume) {
		return nil
	}
	l, found, err := p.next(ctx)
	if err != nil || !found {
		return err
	}
	p.last = l.Lease

	err = p.store.packPiece(ctx, l)
	if err == nil {
		p.pause = 0
		p.more.Raise()
		return nil
	}
	p.pause = min(max(2*p.pause, shortestPause), longestPause)
	p.resume = time.Now().Add(p.pause)
	if errors.Is(err, errRefused) && ctx.Err() == nil {
		p.log.Warn("a log stays in the database for now", "run", l.Run, "lease", l.Lease, "error", err)
		return nil
	}
	return fmt.Errorf("pack log %d of run %d: %w", l.Lease, l.Run, err)
}

// next returns the log whose turn it is. It reports false if there is nothing to pack.
func (p *Packer) next(ctx context.Context) (Log, bool, error) {
	fields := func(l *Log) []any { return []any{&l.Run, &l.Lease} }
	const query = `SELECT run_id, lease_id FROM logs_to_pack WHERE lease_id > $1 ORDER BY lease_id LIMIT 1`
	found, err := database.Rows(ctx, p.store.DB, fields, query, p.last)
	switch {
	case err != nil:
		return Log{}, false, fmt.Errorf("find a log to pack: %w", err)
	case len(found) > 0:
		return found[0], true, nil
	case p.last == 0:
		return Log{}, false, nil
	}
	p.last = 0
	return p.next(ctx)
}

// packPiece moves the oldest parts that a log has in the database into one blob.
func (s Store) packPiece(ctx context.Context, l Log) error {
	parts, err := s.oldestUnpacked(ctx, l)
	if err != nil {
		return err
	}
	if len(parts) == 0 || parts[len(parts)-1].end-parts[0].start < minBlob {
		return s.DB.Write(ctx, func(tx *database.Tx) error { return unmarkIfPacked(ctx, tx, l) })
	}

	piece := part{start: parts[0].start, end: parts[len(parts)-1].end}
	piece.content = make([]byte, 0, piece.end-piece.start)
	for _, p := range parts {
		piece.lines += p.lines
		piece.content = append(piece.content, p.content...)
	}
	putting, stop := context.WithTimeout(ctx, blobTimeout)
	defer stop()
	if _, err := s.Blobs.Put(putting, l.key(piece), bytes.NewReader(encoder().EncodeAll(piece.content, nil))); err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}

	isDeleted := false
	err = s.DB.Write(ctx, func(tx *database.Tx) error {
		// Whoever else packs the same log also starts with its first part, so only one of them can delete that.
		const deleteFirst = `DELETE FROM log_parts WHERE lease_id = $1 AND end_at = $2 AND content IS NOT NULL`
		if !tx.Change(deleteFirst, l.Lease, parts[0].end) {
			var err error
			isDeleted, err = database.Value[bool](ctx, tx, `SELECT NOT EXISTS (SELECT 1 FROM leases WHERE id = $1)`, l.Lease)
			return err
		}
		tx.Exec(`DELETE FROM log_parts WHERE lease_id = $1 AND end_at > $2 AND end_at <= $3`, l.Lease, piece.start, piece.end)
		tx.Exec(`INSERT INTO log_parts (lease_id, start_at, end_at, lines) VALUES ($1, $2, $3, $4)`,
			l.Lease, piece.start, piece.end, piece.lines)
		return unmarkIfPacked(ctx, tx, l)
	})
	if err != nil || !isDeleted {
		return err
	}
	if err := s.Blobs.DeleteAll(putting, l.folder()); err != nil {
		return fmt.Errorf("%w back after its run was deleted: %w", errRefused, err)
	}
	return nil
}

// oldestUnpacked returns the first of the parts that a log has in the database, as many as make one blob.
func (s Store) oldestUnpacked(ctx context.Context, l Log) ([]part, error) {
	packed, err := packedSize(ctx, s.DB, l)
	if err != nil {
		return nil, err
	}
	fields := func(p *part) []any { return []any{&p.start, &p.end, &p.lines, &p.content} }
	parts, err := database.Rows(ctx, s.DB, fields, `
		SELECT start_at, end_at, lines, content FROM log_parts
		WHERE lease_id = $1 AND end_at > $2 AND end_at <= `+endOfPartAt+` AND content IS NOT NULL
		ORDER BY end_at`, l.Lease, packed, packed+maxBlob-maxRow)
	if err != nil {
		return nil, fmt.Errorf("read its parts: %w", err)
	}
	return parts, nil
}

// packedSize returns how many of a log's bytes are in blobs. Those are always its first.
func packedSize(ctx context.Context, q database.Querier, l Log) (int64, error) {
	size, err := database.Value[int64](ctx, q,
		`SELECT end_at FROM log_parts WHERE lease_id = $1 AND content IS NULL ORDER BY end_at DESC LIMIT 1`, l.Lease)
	if err != nil {
		return 0, fmt.Errorf("find how much of it is packed: %w", err)
	}
	return size, nil
}

// unmarkIfPacked takes a log off the list, if too little of it is left in the database to be worth a blob.
func unmarkIfPacked(ctx context.Context, tx *database.Tx, l Log) error {
	packed, err := packedSize(ctx, tx, l)
	if err != nil {
		return err
	}
	tx.Exec(`
		DELETE FROM logs_to_pack WHERE lease_id = $1 AND NOT EXISTS (
			SELECT 1 FROM leases WHERE id = $1 AND (log_size >= $2 OR log_size >= $3 AND ended_at IS NOT NULL))`,
		l.Lease, packed+maxRow, packed+minBlob)
	return nil
}
