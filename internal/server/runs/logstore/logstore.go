// Package logstore keeps a server's logs. A log's end is in the database, so that
// acknowledging it takes one commit; the rest is in blobs, each compressed on its own.
package logstore

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// How much may stay in the database while a log grows, and once it has ended.
const (
	maxGrowingTail = 256 << 10
	maxFinalTail   = 4 << 10
)

// Log names the log of one try of a job.
type Log struct{ Run, Lease int64 }

func (l Log) key(p part) string {
	return fmt.Sprintf("%s/%d/%d-%d.zst", folder(l.Run), l.Lease, p.start, p.end)
}

func folder(run int64) string { return fmt.Sprint("logs/", run) }

// part is the bytes of a log from start up to end. Without content, they are in a blob.
type part struct {
	start, end, lines int64
	content           []byte
}

func (p *part) fields() []any { return []any{&p.start, &p.end, &p.lines, &p.content} }

// Store is safe for concurrent use.
type Store struct {
	DB    database.DB
	Blobs blob.Store
}

// Neither of these can fail to be made with its options.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(2),
			zstd.WithWindowSize(1<<20),
		)
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil)
		return d
	})
)

// Append adds whole lines at the end of a log. The caller has made sure that the log has exactly offset bytes.
func Append(tx *database.Tx, l Log, offset int64, lines []byte) {
	tx.Exec(`INSERT INTO log_parts (lease_id, start_at, end_at, lines, content) VALUES ($1, $2, $3, $4, $5)`,
		l.Lease, offset, offset+int64(len(lines)), bytes.Count(lines, []byte("\n")), lines)
}

// Pack moves the end of a log of some size into a blob, if it is large enough to be worth one.
func (s Store) Pack(ctx context.Context, l Log, size int64, ended bool) error {
	threshold := int64(maxGrowingTail)
	if ended {
		threshold = maxFinalTail
	}
	if size < threshold {
		return nil
	}
	packed, err := database.Value[int64](ctx, s.DB,
		`SELECT end_at FROM log_parts WHERE lease_id = $1 AND content IS NULL ORDER BY end_at DESC LIMIT 1`, l.Lease)
	if err != nil {
		return fmt.Errorf("find how much of log %d is packed: %w", l.Lease, err)
	}
	if size-packed < threshold {
		return nil
	}

	tail, err := database.Rows(ctx, s.DB, (*part).fields, `
		SELECT start_at, end_at, lines, content FROM log_parts
		WHERE lease_id = $1 AND end_at > $2 AND content IS NOT NULL ORDER BY end_at`, l.Lease, packed)
	if err != nil {
		return fmt.Errorf("read the end of log %d: %w", l.Lease, err)
	}
	if len(tail) == 0 {
		return nil
	}
	return s.replaceWithBlob(ctx, l, tail)
}

// replaceWithBlob writes some consecutive parts to one blob, and then has one row stand for them.
func (s Store) replaceWithBlob(ctx context.Context, l Log, tail []part) error {
	whole := part{start: tail[0].start}
	for _, p := range tail {
		whole.end = p.end
		whole.lines += p.lines
		whole.content = append(whole.content, p.content...)
	}
	compressed := encoder().EncodeAll(whole.content, nil)
	if _, err := s.Blobs.Put(ctx, l.key(whole), bytes.NewReader(compressed)); err != nil {
		return fmt.Errorf("store a part of log %d: %w", l.Lease, err)
	}

	return s.DB.Write(ctx, func(tx *database.Tx) error {
		// Whoever else packs the same tail also starts with its first part, so only one of them can delete that.
		if !tx.Change(`DELETE FROM log_parts WHERE lease_id = $1 AND end_at = $2 AND content IS NOT NULL`, l.Lease, tail[0].end) {
			return nil
		}
		tx.Exec(`DELETE FROM log_parts WHERE lease_id = $1 AND end_at > $2 AND end_at <= $3`, l.Lease, whole.start, whole.end)
		tx.Exec(`INSERT INTO log_parts (lease_id, start_at, end_at, lines) VALUES ($1, $2, $3, $4)`,
			l.Lease, whole.start, whole.end, whole.lines)
		return nil
	})
}

// Read passes on a log from an offset up to its present end. Unless offset is within a line, each block holds whole lines.
func (s Store) Read(ctx context.Context, l Log, offset int64, emit func(block []byte) error) error {
	const partsAtOnce = 64
	for {
		parts, err := database.Rows(ctx, s.DB, (*part).fields, `
			SELECT start_at, end_at, lines, content FROM log_parts
			WHERE lease_id = $1 AND end_at > $2 ORDER BY end_at LIMIT $3`, l.Lease, offset, partsAtOnce)
		if err != nil {
			return fmt.Errorf("read log %d: %w", l.Lease, err)
		}
		for _, p := range parts {
			content, err := s.contentOf(ctx, l, p)
			if err != nil {
				return fmt.Errorf("read a stored part of log %d: %w", l.Lease, err)
			}
			if err := emit(content[offset-p.start:]); err != nil {
				return err
			}
			offset = p.end
		}
		if len(parts) < partsAtOnce {
			return nil
		}
	}
}

// Locate returns the offset and the number of the first line of the part that holds a line.
// For a line past the end, that is the last part.
func (s Store) Locate(ctx context.Context, l Log, line int64) (offset, number int64, err error) {
	fields := func(p *part) []any { return []any{&p.start, &p.lines} }
	const query = `SELECT start_at, lines FROM log_parts WHERE lease_id = $1 ORDER BY end_at`
	parts, err := database.Rows(ctx, s.DB, fields, query, l.Lease)
	if err != nil {
		return 0, 0, fmt.Errorf("list the parts of log %d: %w", l.Lease, err)
	}
	number = 1
	for i, p := range parts {
		offset = p.start
		if number+p.lines > line || i == len(parts)-1 {
			break
		}
		number += p.lines
	}
	return offset, number, nil
}

func (s Store) contentOf(ctx context.Context, l Log, p part) ([]byte, error) {
	if p.content != nil {
		return p.content, nil
	}
	file, err := s.Blobs.Open(ctx, l.key(p))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	packed, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return decoder().DecodeAll(packed, make([]byte, 0, p.end-p.start))
}

// DeleteRun removes the blobs of a run's logs.
func (s Store) DeleteRun(ctx context.Context, run int64) error {
	return s.Blobs.DeleteAll(ctx, folder(run))
}
