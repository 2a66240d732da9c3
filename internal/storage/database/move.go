package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// ErrInUse refuses to copy into a database that a server has used.
var ErrInUse = errors.New("a server has used that database already; it must be a new one")

// CopyTo puts all of a SQLite database into an unused PostgreSQL one, in one transaction, and counts the rows.
func (db DB) CopyTo(ctx context.Context, target DB) (rows int64, err error) {
	own, ownErr := Column[string](ctx, db, `SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'goose_db_version'`)
	// In the order of their making, each comes after those that it refers to.
	tables, err := Column[string](ctx, target, `SELECT relname FROM pg_class WHERE relkind = 'r' AND pg_table_is_visible(oid) ORDER BY oid`)
	if err = cmp.Or(ownErr, err); err != nil {
		return 0, err
	}
	tables = slices.DeleteFunc(tables, func(name string) bool { return !slices.Contains(own, name) })
	conn, err := pgx.ConnectConfig(ctx, target.writer.postgres.config)
	if err != nil {
		return 0, err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		var used bool
		_, lockErr := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; `+lockWriters+`; DELETE FROM last_id`)
		if err := cmp.Or(lockErr, tx.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM settings)`).Scan(&used)); err != nil || used {
			return cmp.Or(err, ErrInUse)
		}
		for _, table := range tables {
			copied, err := db.copyTable(ctx, tx, table)
			rows += copied
			if err != nil {
				return fmt.Errorf("copying %s: %w", table, err)
			}
		}
		return nil
	})
	return rows, err
}

func (db DB) copyTable(ctx context.Context, to pgx.Tx, table string) (int64, error) {
	rows, err := db.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	names, namesErr := rows.Columns()
	types, err := rows.ColumnTypes()
	if err = cmp.Or(namesErr, err); err != nil {
		return 0, err
	}
	return to.CopyFrom(ctx, pgx.Identifier{table}, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		return scanForPostgres(rows, types)
	}))
}

func scanForPostgres(rows *sql.Rows, types []*sql.ColumnType) ([]any, error) {
	values := make([]any, len(types))
	places := make([]any, len(types))
	for i := range values {
		places[i] = &values[i]
	}
	err := rows.Scan(places...)
	for i, value := range values {
		if number, ok := value.(int64); ok && types[i].DatabaseTypeName() == "BOOLEAN" {
			values[i] = number != 0
		} else if text, ok := value.(string); ok {
			values[i] = Text(text)
		}
	}
	return values, err
}
