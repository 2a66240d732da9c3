package logstore

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"bytes"
	"cmp"
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
)

const (
	// blockSize is how much of a log one reader holds.
	blockSize = 128 << 10
	// maxLongLines is how many readers at a time may hold a line that is longer than that.
	maxLongLines = 4
	// rememberedPlaces is for how many logs Locate remembers a place.
	rememberedPlaces = 1024
)

// endOfPartAt is the SQL for the end of the part of log $1 that reaches the offset $3. Past the log's end, it is $3.
const endOfPartAt = `COALESCE((SELECT MIN(end_at) FROM log_parts WHERE lease_id = $1 AND end_at >= $3), $3)`

// Reader reads logs. Each of its callers holds one block, and all share what has been unpacked.
// It is safe for concurrent use.
type Reader struct {
	db        database.Querier
	spans     *spans
	longLines *semaphore.Weighted
	// places has the start of a line for some logs, by their leases. Each starts a blob, and so will always start a part.
	places *lru.Cache[int64, place]
}

// place is the start of a line.
type place struct{ offset, line int64 }

// NewReader returns a reader of the logs in a database and its blobs.
func NewReader(db database.Querier, blobs blob.Store) *Reader {
	places, _ := lru.New[int64, place](rememberedPlaces) // It fails only for a size below 1.
	return &Reader{db: db, spans: newSpans(blobs), longLines: semaphore.NewWeighted(maxLongLines), places: places}
}

// Stream passes on a log from an offset up to its present end. Each block ends with a line, unless that line is longer
// than a block. Such a line comes in pieces, of which the first has its time and its step.
// A block is valid only until emit returns.
func (r *Reader) Stream(ctx context.Context, l Log, offset int64, emit func(block []byte) error) error {
	c := cursor{reader: r, log: l, offset: offset}
	var block []byte
	for {
		unfinished := len(block)
		var err error
		block, err = c.appendNext(ctx, block, blockSize-unfinished)
		if err != nil {
			return fmt.Errorf("read log %d of run %d: %w", l.Lease, l.Run, err)
		}
		if len(block) == unfinished {
			return nil
		}

		end := bytes.LastIndexByte(block, '\n') + 1
		if end == 0 && len(block) < blockSize {
			continue
		}
		end = cmp.Or(end, len(block))
		if err := emit(block[:end]); err != nil {
			return err
		}
		block = append(block[:0], block[end:]...)
	}
}

// Read is Stream with whole lines in each block, unless offset is within one.
// Only a few callers at a time can hold a long line, so emit must not wait for a peer.
func (r *Reader) Read(ctx context.Context, l Log, offset int64, emit func(block []byte) error) error {
	var long []byte
	endTurn := func() {
		if long != nil {
			r.longLines.Release(1)
			long = nil
		}
	}
	defer endTurn()

	return r.Stream(ctx, l, offset, func(block []byte) error {
		isWhole := block[len(block)-1] == '\n'
		if long == nil && isWhole {
			return emit(block)
		}
		if long == nil {
			if err := r.longLines.Acquire(ctx, 1); err != nil {
				return err
			}
		}
		long = append(long, block...)
		if !isWhole {
			return nil
		}
		defer endTurn()
		return emit(long)
	})
}

// cursor is where one caller stands in a log.
type cursor struct {
	reader *Reader
	log    Log
	offset int64
	// packed is the last part in a blob that it has come to.
	packed part
}

// appendNext appends up to some bytes of the log. At the log's end, it appends nothing.
func (c *cursor) appendNext(ctx context.Context, block []byte, size int) ([]byte, error) {
	before := len(block)
	if c.offset >= c.packed.end {
		parts, err := c.nextParts(ctx, size)
		if err != nil {
			return nil, err
		}
		if len(parts) == 0 || parts[0].content != nil {
			for _, p := range parts {
				block = append(block, p.content...)
			}
			c.offset += int64(len(block) - before)
			return block, nil
		}
		c.packed = parts[0]
	}

	rest, err := c.reader.spans.from(ctx, c.log, c.packed, c.offset)
	if err != nil {
		return nil, fmt.Errorf("unpack a part: %w", err)
	}
	rest = rest[:min(len(rest), size)]
	c.offset += int64(len(rest))
	return append(block, rest...), nil
}

// nextParts returns the parts that the next bytes lie in. Of each one's content, it has only those bytes.
func (c *cursor) nextParts(ctx context.Context, size int) ([]part, error) {
	const (
		from = `CASE WHEN start_at > $2 THEN start_at ELSE $2 END`
		cut  = `substr(content, CAST(` + from + ` - start_at + 1 AS INTEGER), CAST($3 - ` + from + ` AS INTEGER))`
	)
	fields := func(p *part) []any { return []any{&p.start, &p.end, &p.content} }
	return database.Rows(ctx, c.reader.db, fields, `
		SELECT start_at, end_at, `+cut+` FROM log_parts
		WHERE lease_id = $1 AND end_at > $2 AND end_at <= `+endOfPartAt+` ORDER BY end_at`,
		c.log.Lease, c.offset, c.offset+int64(size))
}

// Locate returns the offset and the number of a line of a log, at or shortly before the one asked for.
// For a line past the end, that is the first line of the last part.
func (r *Reader) Locate(ctx context.Context, l Log, line int64) (offset, number int64, err error) {
	const partsAtOnce = 4096
	next, known := r.places.Get(l.Lease)
	if !known || next.line > line {
		next = place{line: 1}
	}

	found := next
	for {
		parts, err := r.partsAfter(ctx, l, next.offset, partsAtOnce)
		if err != nil {
			return 0, 0, fmt.Errorf("list the parts of log %d of run %d: %w", l.Lease, l.Run, err)
		}
		if len(parts) > 0 && parts[0].start < next.offset { // The parts before it have been packed meanwhile.
			next = place{line: 1}
			continue
		}
		for _, p := range parts {
			found = next
			if p.isPacked {
				r.places.Add(l.Lease, found)
			}
			next = place{offset: p.end, line: found.line + p.lines}
			if next.line > line {
				return found.offset, found.line, nil
			}
		}
		if len(parts) < partsAtOnce {
			return found.offset, found.line, nil
		}
	}
}

// listedPart is a part without its content.
type listedPart struct {
	part
	isPacked bool
}

func (r *Reader) partsAfter(ctx context.Context, l Log, offset int64, limit int) ([]listedPart, error) {
	fields := func(p *listedPart) []any { return []any{&p.start, &p.end, &p.lines, &p.isPacked} }
	return database.Rows(ctx, r.db, fields, `
		SELECT start_at, end_at, lines, content IS NULL FROM log_parts
		WHERE lease_id = $1 AND end_at > $2 ORDER BY end_at LIMIT $3`, l.Lease, offset, limit)
}
