package database

import (
	"baton/internal/base/notify"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// maxBatch bounds how many transactions share a commit, and so how long the first of them waits.
const maxBatch = 64

// Write runs work in a transaction, which is rolled back if the work fails. The transactions that arrive
// during a commit share the next one, so that a slow disk costs time but not throughput.
// The work may run on another goroutine, and must not call Write.
func (db DB) Write(ctx context.Context, work func(*Tx) error) error {
	mine := &pending{ctx: ctx, work: work, arrived: time.Now(), done: make(chan struct{}), lead: make(chan struct{})}
	db.writer.enqueue(mine)
	select {
	case <-mine.done:
	case <-mine.lead:
		db.writer.lead()
	}
	if mine.err != nil {
		return mine.err
	}

	for _, then := range mine.tx.afterwards {
		then()
	}
	return nil
}

// Writes says how a database's transactions are faring.
type Writes struct {
	// Waiting counts those that have not returned, and Longest is how long ago the oldest of them began.
	Waiting int
	Longest time.Duration
	// Failures counts those that an outage has failed. LastFailure is zero until there is one.
	Failures    int64
	LastFailure time.Time
}

// Writes never waits for the database.
func (db DB) Writes() Writes {
	w := db.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	writes := Writes{Waiting: len(w.queue), Failures: w.failures, LastFailure: w.lastFailure}
	if len(w.queue) > 0 {
		writes.Longest = time.Since(w.queue[0].arrived)
	}
	return writes
}

// Continuity returns a number that changes when the writer reconnects. While it stays the same, no failover has taken back
// a commit.
func (db DB) Continuity() int64 { return db.writer.connections.Load() }

// pending is a call of Write that has not returned.
type pending struct {
	ctx     context.Context
	work    func(*Tx) error
	arrived time.Time
	// done is closed when another has committed for it, and lead is closed when it is its turn to commit.
	done, lead chan struct{}
	tx         Tx
	err        error
}

// writer is a process's one writer. Whoever is first in the queue leads: it commits for those behind it too.
type writer struct {
	pool *sql.DB
	// postgres is nil for SQLite.
	postgres *postgres

	mu    sync.Mutex
	queue []*pending
	// failures counts the transactions that an outage has failed, and lastFailure is when one last did.
	failures    int64
	lastFailure time.Time

	// connections counts those that the writer has made.
	connections atomic.Int64

	// Only the one that leads uses these.
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	// watchdog cuts a connection to PostgreSQL that has gone silent. It is nil for SQLite.
	watchdog *time.Timer
}

func (w *writer) enqueue(p *pending) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, p)
	if len(w.queue) == 1 {
		close(p.lead)
	}
}

// lead commits the front of the queue, and passes the lead on to whoever is first after that.
func (w *writer) lead() {
	w.mu.Lock()
	batch := w.queue[:min(len(w.queue), maxBatch)]
	w.mu.Unlock()

	err := w.commit(batch)
	if w.watchdog != nil {
		w.watchdog.Stop()
	}
	if err != nil { // Whatever state this connection was left in, a fresh one is in no transaction.
		w.discard()
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for i, p := range batch {
		if p.err == nil {
			p.err = err
		}
		if IsOutage(p.err) {
			w.failures++
			w.lastFailure = time.Now()
		}
		batch[i] = nil
		close(p.done)
	}
	w.queue = w.queue[len(batch):]
	if len(w.queue) > 0 {
		close(w.queue[0].lead)
	}
}

// commit runs a batch in one transaction of the database, the frame. Each member has a savepoint, and so can fail alone.
func (w *writer) commit(batch []*pending) error {
	frame := w.begin()
	for range postgresConnections {
		if w.conn == nil || w.postgres == nil {
			break
		}
		if isReadOnly(frame.err) {
			w.postgres.beginEra()
		} else if !isBroken(frame.err) { // A connection that broke while it was idle is replaced too.
			break
		}
		w.discard()
		frame = w.begin()
	}

	var announced []string
	for _, p := range batch {
		frame.Exec(`SAVEPOINT work`)
		p.err = frame.err
		if p.err == nil {
			p.err = p.run(w)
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

// begin starts the frame, on a new connection if the writer has none. A failure is in the frame's err.
func (w *writer) begin() *Tx {
	frame := &Tx{writer: w}
	if w.conn == nil {
		frame.err = classify(w.connect())
		if frame.err != nil {
			return frame
		}
	}
	if w.postgres == nil {
		frame.Exec(`BEGIN IMMEDIATE`)
	} else {
		w.progressed()
		_, err := w.conn.ExecContext(context.Background(), `BEGIN; `+requirePrimary+`; `+lockWriters)
		frame.err = classify(err)
	}
	return frame
}

func (w *writer) connect() error {
	w.statements = map[string]*sql.Stmt{}
	w.connections.Add(1)
	conn, err := w.pool.Conn(context.Background())
	if err != nil {
		return err
	}
	w.conn = conn
	if w.postgres == nil {
		return nil
	}
	w.watchdog, err = newWatchdog(conn)
	return err
}

// progressed gives the statement that is about to be sent its whole time.
func (w *writer) progressed() {
	if w.watchdog != nil {
		w.watchdog.Reset(w.postgres.maxSilence)
	}
}

// run does the work, unless its caller has given up. It turns a panic into an error,
// since a bug in one transaction would otherwise leave every later one waiting for a leader that has gone.
func (p *pending) run(w *writer) error {
	if err := context.Cause(p.ctx); err != nil {
		return err
	}
	p.tx.writer = w
	err := notify.Contain(func() error { return p.work(&p.tx) })
	if p.tx.err != nil { // The work's own error may only follow from that of a statement.
		return p.tx.err
	}
	return err
}

// discard closes the writer's connection, and does not return it to the pool.
func (w *writer) discard() {
	if w.conn == nil {
		return
	}
	_ = w.closeStatements()
	_ = w.conn.Raw(func(any) error { return driver.ErrBadConn }) // This error makes database/sql close the connection.
	w.conn = nil
	if w.watchdog != nil {
		w.watchdog.Stop()
		w.watchdog = nil
	}
}

func (w *writer) closeStatements() error {
	var failures []error
	for _, statement := range w.statements {
		failures = append(failures, statement.Close())
	}
	return errors.Join(failures...)
}

// release returns the writer's connection to the pool.
func (w *writer) release() error {
	if w.conn == nil {
		return nil
	}
	return errors.Join(w.closeStatements(), w.conn.Close())
}
