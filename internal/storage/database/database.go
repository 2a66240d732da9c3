// Package database opens Baton's database. Its SQL keeps to what SQLite and PostgreSQL share.
package database

import (
	"baton/internal/base/filelock"
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

// connections counts the one that Write keeps.
const connections = 5

// DB is the database, at the current schema.
type DB struct {
	*sql.DB
	writer *writer
}

// Open opens or creates a SQLite file, and migrates it. Several processes may share it.
// A commit survives the death of the process, but the last few may not survive the machine's.
func Open(ctx context.Context, path string) (DB, error) { return open(ctx, path, "NORMAL") }

// OpenDurable is Open for a server: a commit is on the disk before it returns.
func OpenDurable(ctx context.Context, path string) (DB, error) { return open(ctx, path, "FULL") }

func open(ctx context.Context, path, synchronous string) (DB, error) {
	lock, err := filelock.Acquire(ctx, path+".lock")
	if err != nil {
		return DB{}, err
	}
	defer lock.Close()
	db, err := sql.Open("sqlite", address(path, "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=foreign_keys(1)&_pragma=synchronous("+synchronous+")"))
	if err != nil {
		return DB{}, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	files, _ := fs.Sub(migrations, "migrations") // a valid name
	if err := migrate(ctx, goose.DialectSQLite3, db, files); err != nil {
		return DB{}, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return DB{db, &writer{pool: db}}, nil
}

// Close ends the database's use.
func (db DB) Close() error { return errors.Join(db.writer.release(), db.DB.Close()) }

// Snapshot copies a database, as it is at one moment, to a new file. It does not migrate it, so it is safe beside a server of any version.
func Snapshot(ctx context.Context, from, to string) error {
	db, err := sql.Open("sqlite", address(from, "_pragma=busy_timeout(30000)"))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `VACUUM INTO $1`, to)
	return errors.Join(err, db.Close())
}

func address(path, options string) string {
	return (&url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: options,
	}).String()
}

func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB, files fs.FS, options ...goose.ProviderOption) error {
	provider, err := goose.NewProvider(dialect, db, files, options...)
	if err != nil {
		return err
	}
	_, upErr := provider.Up(ctx) // which has nothing to do for a newer format
	stored, known, err := provider.GetVersions(ctx)
	if err == nil && stored > known {
		return fmt.Errorf("it is in format %d, from a newer Baton; this one reads up to format %d", stored, known)
	}
	return cmp.Or(upErr, err)
}

// NewID returns an id that no row has had.
func (db DB) NewID(ctx context.Context) (id int64, err error) {
	err = db.Write(ctx, func(tx *Tx) (err error) {
		id, err = Value[int64](ctx, tx, `UPDATE last_id SET value = value + 1 RETURNING value`)
		return err
	})
	return id, err
}

// Change runs a guarded write, and reports whether its guard let a row through.
func (db DB) Change(ctx context.Context, query string, args ...any) (changed bool, err error) {
	err = db.Write(ctx, func(tx *Tx) error {
		changed = tx.Change(query, args...)
		return nil
	})
	return changed && err == nil, err
}

// Delete removes the rows of a table that meet a condition, and returns their columns. Finding none takes no write.
func Delete[T any](ctx context.Context, db DB, fields func(*T) []any, table, columns, condition string, args ...any) (removed []T, err error) {
	if some, err := Value[bool](ctx, db, `SELECT EXISTS (SELECT 1 FROM `+table+` WHERE `+condition+`)`, args...); !some {
		return nil, err
	}
	err = db.Write(ctx, func(tx *Tx) (err error) {
		removed, err = Rows(ctx, tx, fields, `DELETE FROM `+table+` WHERE `+condition+` RETURNING `+columns, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return removed, nil
}
