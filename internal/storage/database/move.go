package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// ErrInUse refuses to copy into a database that a server has used.
var ErrInUse = errors.New("a server has used that database already; it must be a new one")

// CopyTo puts all of a SQLite database into an unused PostgreSQL database, in one transaction. It returns the number of rows.
func (db DB) CopyTo(ctx context.Context, target DB) (int64, error) {
	tables, err := db.tablesToCopy(ctx, target)
	if err != nil {
		return 0, err
	}
	conn, err := pgx.ConnectConfig(ctx, target.writer.postgres.config)
	if err != nil {
		return 0, err
	}
	defer conn.Close(context.WithoutCancel(ctx))

	var rows int64
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if err := claimForCopy(ctx, tx); err != nil {
			return err
		}
		for _, table := range tables {
			copied, err := db.copyTable(ctx, tx, table)
			if err != nil {
				return fmt.Errorf("copying %s: %w", table, err)
			}
			rows += copied
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return rows, nil
}

// tablesToCopy lists Baton's tables in the order in which they were made, so that each comes after those that it refers to.
func (db DB) tablesToCopy(ctx context.Context, target DB) ([]string, error) {
	own, err := Column[string](ctx, db, `SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'goose_db_version'`)
	if err != nil {
		return nil, fmt.Errorf("list the tables in SQLite: %w", err)
	}
	const selectInOrder = `SELECT relname FROM pg_class WHERE relkind = 'r' AND pg_table_is_visible(oid) ORDER BY oid`
	ordered, err := Column[string](ctx, target, selectInOrder)
	if err != nil {
		return nil, fmt.Errorf("list the tables in PostgreSQL: %w", err)
	}
	return slices.DeleteFunc(ordered, func(name string) bool { return !slices.Contains(own, name) }), nil
}

// claimForCopy keeps every server from writing for as long as the copy takes, and removes the one row that migrating leaves.
func claimForCopy(ctx context.Context, tx pgx.Tx) error {
	const claim = `SET LOCAL idle_in_transaction_session_timeout = 0; ` + lockWriters + `; DELETE FROM last_id`
	if _, err := tx.Exec(ctx, claim); err != nil {
		return err
	}
	var used bool
	if err := tx.QueryRow(ctx, selectAnySetting).Scan(&used); err != nil {
		return err
	}
	if used {
		return ErrInUse
	}
	return nil
}

func (db DB) copyTable(ctx context.Context, to pgx.Tx, table string) (int64, error) {
	rows, err := db.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return 0, err
	}
	types, err := rows.ColumnTypes()
	if err != nil {
		return 0, err
	}

	return to.CopyFrom(ctx, pgx.Identifier{table}, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		return scanForPostgres(rows, types)
	}))
}

// scanForPostgres reads a row of SQLite, which keeps booleans as numbers and takes any bytes as text.
func scanForPostgres(rows *sql.Rows, types []*sql.ColumnType) ([]any, error) {
	values := make([]any, len(types))
	places := make([]any, len(types))
	for i := range values {
		places[i] = &values[i]
	}
	if err := rows.Scan(places...); err != nil {
		return nil, err
	}

	for i, value := range values {
		switch value := value.(type) {
		case int64:
			if types[i].DatabaseTypeName() == "BOOLEAN" {
				values[i] = value != 0
			}
		case string:
			values[i] = Text(value)
		}
	}
	return values, nil
}
