// Package logstore keeps a server's logs. A log's end is in the database, so that acknowledging it takes one commit.
// A Packer moves the rest into blobs, each compressed on its own, and a Reader reads both.
package logstore

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"bytes"
	"context"
	"fmt"
)

const (
	// maxRow bounds a part in the database, unless it is one line. A log is packed each time that it has grown by as much.
	maxRow = 256 << 10
	// minBlob is the least that is worth a blob. A shorter end of a log stays in the database.
	minBlob = 4 << 10
	// maxBlob bounds how much of a log one blob holds, unless its lines are very long.
	maxBlob = 2 << 20
)

// Log names the log of one try of a job.
type Log struct{ Run, Lease int64 }

func (l Log) folder() string { return fmt.Sprint(folderOfRun(l.Run), "/", l.Lease) }

func (l Log) key(p part) string { return fmt.Sprintf("%s/%d-%d.zst", l.folder(), p.start, p.end) }

func folderOfRun(run int64) string { return fmt.Sprint("logs/", run) }

// part is the whole lines of a log from start up to end. Without content, they are in a blob.
type part struct {
	start, end, lines int64
	content           []byte
}

// Store is where logs are kept. It is safe for concurrent use.
type Store struct {
	DB    database.DB
	Blobs blob.Store
}

// Append adds whole lines at the end of a log. The caller has made sure that the log has exactly offset bytes.
func Append(tx *database.Tx, l Log, offset int64, lines []byte) {
	if end := offset + int64(len(lines)); end/maxRow != offset/maxRow {
		markForPacking(tx, l)
	}
	for len(lines) > 0 {
		row := firstLines(lines, maxRow)
		end := offset + int64(len(row))
		tx.Exec(`INSERT INTO log_parts (lease_id, start_at, end_at, lines, content) VALUES ($1, $2, $3, $4, $5)`,
			l.Lease, offset, end, bytes.Count(row, []byte("\n")), row)
		offset = end
		lines = lines[len(row):]
	}
}

// firstLines returns as many whole lines as fit in a size, but at least one.
func firstLines(lines []byte, size int) []byte {
	if len(lines) <= size {
		return lines
	}
	if last := bytes.LastIndexByte(lines[:size], '\n'); last >= 0 {
		return lines[:last+1]
	}
	if first := bytes.IndexByte(lines, '\n'); first >= 0 {
		return lines[:first+1]
	}
	return lines
}

// End notes that a log of some size will grow no more.
func End(tx *database.Tx, l Log, size int64) {
	if size >= minBlob {
		markForPacking(tx, l)
	}
}

func markForPacking(tx *database.Tx, l Log) {
	tx.Exec(`INSERT INTO logs_to_pack (lease_id, run_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, l.Lease, l.Run)
}

// DeleteRun removes the blobs of a run's logs.
func (s Store) DeleteRun(ctx context.Context, run int64) error {
	return s.Blobs.DeleteAll(ctx, folderOfRun(run))
}
