// Package store opens Baton's database. Its SQL keeps to what SQLite and PostgreSQL share.
package store

import (
	"baton/internal/filelock"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

// DB is the database, at the current schema.
type DB struct{ *sql.DB }

// Open opens or creates a SQLite file, and migrates it. Several processes may share it.
func Open(ctx context.Context, path string) (DB, error) {
	lock, err := filelock.Acquire(ctx, path+".lock")
	if err != nil {
		return DB{}, err
	}
	defer lock.Close()
	address := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)",
	}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return DB{}, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer
	if err := migrate(ctx, db); err != nil {
		return DB{}, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return DB{db}, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("it is in format %d, from a newer Baton; this one reads up to format %d", stored, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// NewID returns an id that no row has had.
func (db DB) NewID(ctx context.Context) (id int64, err error) {
	err = db.QueryRowContext(ctx, `UPDATE last_id SET value = value + 1 RETURNING value`).Scan(&id)
	return id, err
}

// Change runs a guarded write, and reports whether its guard let a row through.
func (db DB) Change(ctx context.Context, query string, args ...any) (bool, error) {
	outcome, err := db.ExecContext(ctx, query, args...)
	if err != nil {
		return false, err
	}
	changed, err := outcome.RowsAffected()
	return changed > 0, err
}

// Rows runs a query, and scans each row into the fields of a new T.
func Rows[T any](ctx context.Context, db DB, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// Time is a moment that is stored as Unix milliseconds.
type Time struct{ time.Time }

// Scan implements sql.Scanner.
func (t *Time) Scan(value any) error {
	milliseconds, ok := value.(int64)
	if !ok {
		return fmt.Errorf("expected a time in milliseconds, found %T", value)
	}
	t.Time = time.UnixMilli(milliseconds).UTC()
	return nil
}
