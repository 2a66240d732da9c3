// Package database opens Baton's database. Its SQL keeps to what SQLite and PostgreSQL share.
package database

import (
	"baton/internal/base/filelock"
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
)

//go:embed migrations/*.sql
var migrations embed.FS

// sqliteConnections includes the connection that Write keeps for itself.
const sqliteConnections = 5

// waitWhileBusy is the option that has SQLite wait up to 30 seconds for another process's write.
const waitWhileBusy = "_pragma=busy_timeout(30000)"

// DB is the database, at the current schema. It is a *sql.DB that also has one writer, for transactions.
type DB struct {
	*sql.DB
	writer *writer
}

// Open opens or creates a SQLite file, and migrates it. Several processes may share it.
// A commit survives the death of the process, but the last few may not survive that of the machine.
func Open(ctx context.Context, path string) (DB, error) { return openSQLite(ctx, path, "NORMAL") }

// OpenDurable is Open for a server: a commit is on the disk before it returns.
func OpenDurable(ctx context.Context, path string) (DB, error) { return openSQLite(ctx, path, "FULL") }

func openSQLite(ctx context.Context, path, synchronous string) (DB, error) {
	lock, err := filelock.Acquire(ctx, path+".lock") // Only one process may migrate at a time.
	if err != nil {
		return DB{}, err
	}
	defer lock.Close()

	pool, err := sql.Open("sqlite", sqliteAddress(path,
		"_txlock=immediate",
		waitWhileBusy,
		"_pragma=journal_mode(WAL)",
		"_pragma=foreign_keys(1)",
		"_pragma=synchronous("+synchronous+")",
	))
	if err != nil {
		return DB{}, err
	}
	pool.SetMaxOpenConns(sqliteConnections)
	pool.SetMaxIdleConns(sqliteConnections)

	files, _ := fs.Sub(migrations, "migrations") // It fails only for an invalid name.
	if err := migrate(ctx, goose.DialectSQLite3, pool, files); err != nil {
		return DB{}, errors.Join(fmt.Errorf("opening %s: %w", path, err), pool.Close())
	}
	return DB{DB: pool, writer: &writer{pool: pool}}, nil
}

func sqliteAddress(path string, options ...string) string {
	address := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: strings.Join(options, "&"),
	}
	return address.String()
}

// migrate brings a database to the current schema. It refuses one that a newer Baton has migrated further.
func migrate(ctx context.Context, dialect goose.Dialect, pool *sql.DB, files fs.FS, options ...goose.ProviderOption) error {
	provider, err := goose.NewProvider(dialect, pool, files, options...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil { // For a newer format, this has nothing to do.
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("it is in format %d, from a newer Baton; this one reads up to format %d", stored, known)
	}
	return nil
}

// Close ends the database's use.
func (db DB) Close() error { return errors.Join(db.writer.release(), db.DB.Close()) }

// Snapshot copies a SQLite database, as it is at one moment, to a new file.
// It does not migrate the database, so it is safe beside a server of any version.
func Snapshot(ctx context.Context, from, to string) error {
	pool, err := sql.Open("sqlite", sqliteAddress(from, waitWhileBusy))
	if err != nil {
		return err
	}
	_, err = pool.ExecContext(ctx, `VACUUM INTO $1`, to)
	return errors.Join(err, pool.Close())
}

// NewID returns an id that no artifact and no cache entry has had.
func (db DB) NewID(ctx context.Context) (int64, error) {
	var id int64
	err := db.Write(ctx, func(tx *Tx) error {
		var err error
		id, err = Value[int64](ctx, tx, `UPDATE last_id SET value = value + 1 RETURNING value`)
		return err
	})
	return id, err
}

// Change runs one guarded write in a transaction of its own, and reports whether its guard let a row through.
func (db DB) Change(ctx context.Context, query string, args ...any) (bool, error) {
	changed := false
	err := db.Write(ctx, func(tx *Tx) error {
		changed = tx.Change(query, args...)
		return nil
	})
	if err != nil {
		return false, err
	}
	return changed, nil
}

// Delete removes the rows of a table that meet a condition, and returns some of their columns. Finding none takes no write.
func Delete[T any](
	ctx context.Context, db DB, fields func(*T) []any, table, columns, condition string, args ...any,
) ([]T, error) {
	from := `FROM ` + table + ` WHERE ` + condition
	found, err := Value[bool](ctx, db, `SELECT EXISTS (SELECT 1 `+from+`)`, args...)
	if err != nil || !found {
		return nil, err
	}

	var removed []T
	err = db.Write(ctx, func(tx *Tx) error {
		var err error
		removed, err = Rows(ctx, tx, fields, `DELETE `+from+` RETURNING `+columns, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return removed, nil
}
