package database

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// outage is a failure of the database itself.
type outage struct{ err error }

func (o outage) Error() string { return o.err.Error() }

func (o outage) Unwrap() error { return o.err }

// IsOutage reports whether an error is the database's own trouble, such as a broken connection or a full disk.
// That says nothing against what was being read or written, and the same statement may succeed later.
func IsOutage(err error) bool {
	_, is := errors.AsType[outage](err)
	return is
}

// classify marks an error of a driver as an outage, unless it is about the statement's values or its caller has given up.
func classify(err error) error {
	if err == nil || refusesValues(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return outage{err}
}

// refusesValues reports whether a database would refuse the same values whenever it was given them.
func refusesValues(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// These are the classes "data exception", "integrity constraint violation" and "program limit exceeded".
		return slices.Contains([]string{"22", "23", "54"}, refusal.Code[:min(len(refusal.Code), 2)])
	}
	if refusal, ok := errors.AsType[*sqlite.Error](err); ok {
		const primaryCode = 0xff
		code := refusal.Code() & primaryCode
		return code == sqlite3.SQLITE_TOOBIG || code == sqlite3.SQLITE_CONSTRAINT || code == sqlite3.SQLITE_MISMATCH
	}
	return false
}
