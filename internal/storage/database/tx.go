package database

import (
	"context"
	"database/sql"
	"time"
)

// Tx is a transaction. As with a bufio.Writer, its first failure sticks: later statements do nothing, and Write returns it.
// No statement can be cancelled, since that would take the rest of its batch along.
type Tx struct {
	writer     *writer
	err        error
	afterwards []func()
	announced  []string
	now        Time
}

// prepare returns the statement for a query, which the writer keeps. It returns nil if the transaction has failed.
func (tx *Tx) prepare(query string) *sql.Stmt {
	if tx.err != nil {
		return nil
	}
	if statement := tx.writer.statements[query]; statement != nil {
		return statement
	}
	statement, err := tx.writer.conn.PrepareContext(context.Background(), query)
	if err != nil {
		tx.err = classify(err)
		return nil
	}
	tx.writer.statements[query] = statement
	return statement
}

// QueryContext implements Querier.
func (tx *Tx) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	statement := tx.prepare(query)
	if statement == nil {
		return nil, tx.err
	}
	tx.writer.progressed()
	rows, err := statement.QueryContext(context.Background(), tx.writer.postgres.storable(args)...)
	return rows, classify(err)
}

// Err returns the failure that has stuck, if any.
func (tx *Tx) Err() error { return tx.err }

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) { tx.Change(query, args...) }

// Change runs a guarded write, and reports whether its guard let a row through.
func (tx *Tx) Change(query string, args ...any) bool {
	statement := tx.prepare(query)
	if statement == nil {
		return false
	}
	tx.writer.progressed()
	outcome, err := statement.ExecContext(context.Background(), tx.writer.postgres.storable(args)...)
	if err != nil {
		tx.err = classify(err)
		return false
	}
	changed, err := outcome.RowsAffected()
	if err != nil {
		tx.err = classify(err)
		return false
	}
	return changed > 0
}

// Next returns an id that no row of the table has had.
func (tx *Tx) Next(table string) int64 {
	id, err := Value[int64](context.Background(), tx, `
		INSERT INTO counters (name, value) VALUES ($1, 1)
		ON CONFLICT (name) DO UPDATE SET value = counters.value + 1 RETURNING value`, table)
	if err != nil {
		tx.err = err
	}
	return id
}

// SkipIDs makes Next pass over a number of a table's ids.
func (tx *Tx) SkipIDs(table string, count int64) {
	tx.Exec(`
		INSERT INTO counters (name, value) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET value = counters.value + $2`, table, count)
}

// Now returns the moment of the transaction. It is the same each time that the transaction asks.
func (tx *Tx) Now() Time {
	if tx.now.IsZero() {
		tx.now = At(time.Now())
	}
	return tx.now
}

// Afterwards calls then once the transaction is committed.
func (tx *Tx) Afterwards(then func()) { tx.afterwards = append(tx.afterwards, then) }
