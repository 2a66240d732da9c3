package logstore

import (
	"baton/internal/base/logs"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"
)

// fussy is a blob store that refuses the keys with some prefix, and remembers the size of each blob that it is offered.
type fussy struct {
	blob.Store
	refused string
	offered []int
}

func (f *fussy) Put(ctx context.Context, key string, r io.Reader) (int64, error) {
	var start, end int
	_, _ = fmt.Sscanf(key[strings.LastIndexByte(key, '/')+1:], "%d-%d", &start, &end)
	f.offered = append(f.offered, end-start)
	if f.refused != "" && strings.HasPrefix(key, f.refused) {
		return 0, errors.New("no")
	}
	return f.Store.Put(ctx, key, r)
}

// shelf is a store with what its logs should hold.
type shelf struct {
	t      *testing.T
	store  Store
	blobs  *fussy
	packer *Packer
	want   map[Log][]byte
}

var first, second = Log{Run: 1, Lease: 1}, Log{Run: 1, Lease: 2}

func newShelf(t *testing.T) *shelf {
	blobs := &fussy{Store: blob.Disk(t.TempDir())}
	s := &shelf{t: t, store: Store{DB: databasetest.Open(t), Blobs: blobs}, blobs: blobs, want: map[Log][]byte{}}
	s.packer = NewPacker(s.store, slog.New(slog.DiscardHandler))
	s.write(func(tx *database.Tx) {
		tx.Exec(`INSERT INTO repositories (id, name, name_key, url, credentials, default_branch, priority, poll_seconds,
			shares_actions, public, created_at) VALUES (1, '', '', '', '', '', 0, 0, FALSE, '', 0)`)
		tx.Exec(`INSERT INTO runs (id, repository_id, workflow_id, number, name, path, event, ref, commit_id, head, actor, depth,
			created_at, attempt, title, triggering_actor, status, conclusion, cancelled_by, halted, begun, revision, notices,
			started_at, updated_at) VALUES (1, 1, 1, 1, '', '', '', '', '', '', '', 0, 0, 1, '', '', '', '', '', FALSE, FALSE,
			'', '', 0, 0)`)
		for _, l := range []Log{first, second} {
			tx.Exec(`INSERT INTO jobs (id, run_id, run_attempt, leg, position, origin_id, facts, demand, status, conclusion,
				fault, fault_cause, created_at) VALUES ($1, 1, 1, $2, '', 0, '', '', '', '', '', '', 0)`, l.Lease, l.folder())
			tx.Exec(`INSERT INTO leases (id, job_id, run_id, repository_id, runner_id, runner_name, session, share, started_at,
				expires_at) VALUES ($1, $1, 1, 1, 1, '', 1, '', 0, 0)`, l.Lease)
		}
	})
	return s
}

func (s *shelf) write(work func(*database.Tx)) {
	expect.NoError(s.t, s.store.DB.Write(s.t.Context(), func(tx *database.Tx) error {
		work(tx)
		return nil
	}))
}

// add appends some numbered lines of one length.
func (s *shelf) add(l Log, lines, length int) {
	offset := len(s.want[l])
	for range lines {
		s.want[l] = fmt.Appendf(s.want[l], "%9d%s\n", len(s.want[l]), strings.Repeat("x", length-10))
	}
	s.write(func(tx *database.Tx) {
		Append(tx, l, int64(offset), s.want[l][offset:])
		tx.Exec(`UPDATE leases SET log_size = $2 WHERE id = $1`, l.Lease, len(s.want[l]))
	})
}

func (s *shelf) end(l Log) {
	s.write(func(tx *database.Tx) {
		End(tx, l, int64(len(s.want[l])))
		tx.Exec(`UPDATE leases SET ended_at = 1 WHERE id = $1`, l.Lease)
	})
}

// pack gives the packer some turns, without its pauses.
func (s *shelf) pack(turns int) {
	for range turns {
		s.packer.resume = time.Time{}
		expect.NoError(s.t, s.packer.takeTurn(s.t.Context()))
	}
}

func (s *shelf) unpacked(l Log) int {
	packed, err := packedSize(s.t.Context(), s.store.DB, l)
	expect.NoError(s.t, err)
	return len(s.want[l]) - int(packed)
}

// check reads a log from several offsets, and finds several of its lines. No block may be larger than the longest line needs.
func (s *shelf) check(l Log, longestLine int) {
	s.t.Helper()
	reader := NewReader(s.store.DB.NewShare(), s.blobs)
	want := s.want[l]
	for _, offset := range []int{0, len(want) / 3, len(want) - 1, len(want)} {
		var got []byte
		err := reader.Read(s.t.Context(), l, int64(offset), func(block []byte) error {
			if len(block) > blockSize+longestLine || !bytes.HasSuffix(block, []byte("\n")) {
				s.t.Errorf("a block of %d bytes is too large, or ends within a line", len(block))
			}
			got = append(got, block...)
			return nil
		})
		expect.NoError(s.t, err)
		expect.Equal(s.t, true, bytes.Equal(want[offset:], got))
	}

	lines := int64(bytes.Count(want, []byte("\n")))
	for _, line := range []int64{lines + 5, lines / 2, lines, 1} {
		offset, number, err := reader.Locate(s.t.Context(), l, line)
		expect.NoError(s.t, err)
		expect.Equal(s.t, int64(bytes.Count(want[:offset], []byte("\n"))+1), number)
		expect.Equal(s.t, true, number <= line)
	}
}

func TestALogReadsAlikeHoweverMuchIsPacked(t *testing.T) {
	t.Parallel()
	const longest = 3 * maxBlob / 2
	s := newShelf(t)
	s.add(first, 3, 20)
	s.add(first, 25_000, 100)
	s.check(first, 100)
	s.add(first, 1, longest)
	s.add(first, 100, 100)
	s.end(first)
	for s.unpacked(first) > 0 {
		s.check(first, longest)
		s.pack(1)
	}
	s.check(first, longest)
}

func TestALongLineIsStreamedInBlocks(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	text := strings.Repeat("a b ", blockSize)
	lines := strings.Repeat("2026-01-01T00:00:00.000000Z 12 short\n2026-01-01T00:00:00.000000Z 12 "+text+"\n", 2)
	s.write(func(tx *database.Tx) { Append(tx, first, 0, []byte(lines)) })

	var got strings.Builder
	var stripper logs.Stripper
	expect.NoError(t, NewReader(s.store.DB, s.blobs).Stream(t.Context(), first, 0, func(block []byte) error {
		expect.Equal(t, true, len(block) <= blockSize)
		return stripper.Write(&got, block)
	}))
	expect.Equal(t, true, got.String() == strings.ReplaceAll(lines, "Z 12 ", "Z "))
}

func TestPackingBacksOffPassesALogThatFailsAndCatchesUp(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	s.blobs.refused = first.folder()
	s.add(first, 50_000, 100)
	s.end(first)
	for range 10 {
		expect.NoError(t, s.packer.takeTurn(t.Context()))
		s.packer.resume = s.packer.resume.Add(time.Hour) // The pause lasts, however slow the test is.
	}
	expect.Equal(t, 1, len(s.blobs.offered))

	s.add(second, 5000, 100)
	s.pack(4)
	expect.Equal(t, 0, s.unpacked(second))
	expect.Equal(t, len(s.want[first]), s.unpacked(first))

	s.blobs.refused = ""
	s.pack(10)
	expect.Equal(t, 0, s.unpacked(first))
	s.check(first, 100)
	for _, size := range s.blobs.offered {
		expect.Equal(t, true, size <= maxBlob)
	}
	_, isLeft, err := s.packer.next(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, false, isLeft)
}
