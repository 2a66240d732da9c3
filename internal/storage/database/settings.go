package database

import (
	"context"
	"fmt"
)

// Setting returns one of the words that a server keeps about itself, or "" if it has none of that name.
func Setting(ctx context.Context, q Querier, name string) (string, error) {
	value, err := Value[string](ctx, q, `SELECT value FROM settings WHERE name = $1`, name)
	if err != nil {
		return "", fmt.Errorf("read the setting %s: %w", name, err)
	}
	return value, nil
}

const selectAnySetting = `SELECT EXISTS (SELECT 1 FROM settings)`

// Used reports whether a server has ever started on the database. Every server leaves a setting at its first start.
func (db DB) Used(ctx context.Context) (bool, error) {
	return Value[bool](ctx, db, selectAnySetting)
}

// AddSetting stores a setting unless one has the name already. It reports whether it stored it.
func (tx *Tx) AddSetting(name, value string) bool {
	return tx.Change(`INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, value)
}

// SetSetting stores a setting in place of any that has the name.
func (tx *Tx) SetSetting(name, value string) {
	tx.Exec(`INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2`, name, value)
}
