package database

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// maxBatch bounds how many transactions share a commit, and so how long the first of them waits.
const maxBatch = 64

// Write runs work in a transaction, which is rolled back if it fails. The transactions that arrive
// during a commit share the next one, so that a slow disk costs time but not throughput.
// Work may run on another goroutine, and must not call Write.
func (db DB) Write(ctx context.Context, work func(*Tx) error) error {
	w := db.writer
	mine := &pending{ctx: ctx, work: work, done: make(chan struct{}), lead: make(chan struct{})}
	w.mu.Lock()
	w.queue = append(w.queue, mine)
	if len(w.queue) == 1 {
		close(mine.lead)
	}
	w.mu.Unlock()
	select {
	case <-mine.done:
	case <-mine.lead:
		w.lead()
	}
	if mine.err == nil {
		for _, then := range mine.tx.afterwards {
			then()
		}
	}
	return mine.err
}

type pending struct {
	ctx        context.Context
	work       func(*Tx) error
	done, lead chan struct{}
	tx         Tx
	err        error
}

// writer is a process's one writer. Whoever is first in the queue commits for those behind it.
type writer struct {
	pool *sql.DB
	// postgres is nil for SQLite.
	postgres *postgres

	mu    sync.Mutex
	queue []*pending

	// These belong to the one that leads.
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func (w *writer) lead() {
	w.mu.Lock()
	batch := w.queue[:min(len(w.queue), maxBatch)]
	w.mu.Unlock()
	err := w.commit(batch)
	if err != nil { // a fresh connection is in no transaction, whatever state this one was left in
		w.discard()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, p := range batch {
		p.err = cmp.Or(p.err, err)
		batch[i] = nil
		close(p.done)
	}
	w.queue = w.queue[len(batch):]
	if len(w.queue) > 0 {
		close(w.queue[0].lead)
	}
}

func (w *writer) begin() (frame *Tx) {
	frame = &Tx{writer: w}
	if w.conn == nil {
		w.statements = map[string]*sql.Stmt{}
		w.conn, frame.err = w.pool.Conn(context.Background())
		if frame.err != nil {
			return frame
		}
	}
	if w.postgres == nil {
		frame.Exec(`BEGIN IMMEDIATE`)
	} else {
		_, frame.err = w.conn.ExecContext(context.Background(), `BEGIN; `+lockWriters)
	}
	return frame
}

func (w *writer) commit(batch []*pending) error {
	frame := w.begin()
	for tries := 0; w.conn != nil && w.postgres != nil && isBroken(frame.err) && tries < postgresConnections; tries++ { // it broke while it was idle
		w.discard()
		frame = w.begin()
	}
	var announced []string
	for _, p := range batch {
		frame.Exec(`SAVEPOINT work`)
		p.err = cmp.Or(frame.err, context.Cause(p.ctx))
		if p.err == nil {
			p.tx.writer = w
			p.err = p.run()
		}
		if p.err != nil {
			frame.Exec(`ROLLBACK TO work`)
		}
		frame.Exec(`RELEASE work`)
		announced = append(announced, p.tx.announced...)
	}
	w.postgres.announce(frame, announced)
	frame.Exec(`COMMIT`)
	return frame.err
}

// run keeps a bug in one transaction from leaving every later one waiting for a leader that has gone.
func (p *pending) run() (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("internal error: %v\n%s", reason, debug.Stack())
		}
	}()
	err = p.work(&p.tx)
	return cmp.Or(p.tx.err, err)
}

func (w *writer) discard() {
	if w.conn != nil {
		_ = w.closeStatements()
		_ = w.conn.Raw(func(any) error { return driver.ErrBadConn }) // which closes it
		w.conn = nil
	}
}

func (w *writer) closeStatements() (err error) {
	for _, statement := range w.statements {
		err = errors.Join(err, statement.Close())
	}
	return err
}

func (w *writer) release() error {
	if w.conn == nil {
		return nil
	}
	return errors.Join(w.closeStatements(), w.conn.Close())
}

// Tx is a transaction. As with a bufio.Writer, its first failure sticks: later statements do nothing, and Write returns it.
// No statement can be cancelled, since that would take the rest of its batch along.
type Tx struct {
	writer     *writer
	err        error
	afterwards []func()
	announced  []string
	now        Time
}

// Now returns the moment of the transaction. It is the same each time that the transaction asks.
func (tx *Tx) Now() Time {
	if tx.now.IsZero() {
		tx.now = At(time.Now())
	}
	return tx.now
}

func (tx *Tx) prepare(query string) *sql.Stmt {
	statement := tx.writer.statements[query]
	if statement == nil && tx.err == nil {
		statement, tx.err = tx.writer.conn.PrepareContext(context.Background(), query)
		if tx.err == nil {
			tx.writer.statements[query] = statement
		}
	}
	return statement
}

// QueryContext implements Querier.
func (tx *Tx) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	statement := tx.prepare(query)
	if tx.err != nil {
		return nil, tx.err
	}
	return statement.QueryContext(context.Background(), tx.writer.postgres.storable(args)...)
}

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) { tx.Change(query, args...) }

// Change runs a guarded write, and reports whether its guard let a row through.
func (tx *Tx) Change(query string, args ...any) bool {
	statement := tx.prepare(query)
	var outcome sql.Result
	var changed int64
	if tx.err == nil {
		outcome, tx.err = statement.ExecContext(context.Background(), tx.writer.postgres.storable(args)...)
	}
	if tx.err == nil {
		changed, tx.err = outcome.RowsAffected()
	}
	return changed > 0
}

// Next returns an id that no row of the table has had.
func (tx *Tx) Next(table string) int64 {
	id, err := Value[int64](context.Background(), tx, `
		INSERT INTO counters (name, value) VALUES ($1, 1) ON CONFLICT (name) DO UPDATE SET value = counters.value + 1 RETURNING value`, table)
	tx.err = cmp.Or(tx.err, err)
	return id
}

// Afterwards calls then once the transaction is committed.
func (tx *Tx) Afterwards(then func()) { tx.afterwards = append(tx.afterwards, then) }
