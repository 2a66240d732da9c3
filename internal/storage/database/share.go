package database

import (
	"context"
	"database/sql"

	"golang.org/x/sync/semaphore"
)

// How many connections a Share has.
const (
	sqliteShare   = 2
	postgresShare = 4
)

// Share is a Querier that uses only some of a database's connections, so that its users cannot starve the others.
// Its queries take turns in the order of their arrival. It is safe for concurrent use.
type Share struct {
	db    DB
	turns *semaphore.Weighted
}

// NewShare returns a share of the connections that read.
func (db DB) NewShare() Share {
	if db.Shared() {
		return Share{db: db, turns: semaphore.NewWeighted(postgresShare)}
	}
	return Share{db: db, turns: semaphore.NewWeighted(sqliteShare)}
}

// QueryContext implements Querier. A turn lasts until its rows are closed.
func (s Share) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := s.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		s.turns.Release(1)
		return nil, classify(err)
	}
	rows, err := conn.QueryContext(ctx, query, args...)
	go func() {
		defer s.turns.Release(1)
		_ = conn.Close() // This waits for the rows. It fails only for a connection that has broken.
	}()
	return rows, classify(err)
}
