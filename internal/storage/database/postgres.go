package database

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const (
	postgresConnections   = 12
	defaultConnectTimeout = 5 * time.Second
	// restartPatience is how long a statement waits for a PostgreSQL that is away, so that its restart fails no request.
	restartPatience = 20 * time.Second
	reconnectPause  = 100 * time.Millisecond
	// migrationPatience is how many seconds a server waits for another to finish migrating.
	migrationPatience = 600
	// lockWriters makes the transactions of all servers take turns, as SQLite's do, so that each may rely on what it has read.
	lockWriters = `SELECT pg_advisory_xact_lock(422137)`
)

// postgres is what a DB needs for PostgreSQL, and not for SQLite.
type postgres struct {
	config *pgx.ConnConfig
	// self is a random word that starts this process's announcements, so that it can ignore its own.
	self string
	// era is replaced when the server that the connections lead to has stopped being the primary.
	era        atomic.Pointer[era]
	maxSilence time.Duration
}

// OpenPostgres connects to a database, which several servers may share, and migrates it.
func OpenPostgres(ctx context.Context, url string) (DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // The error's own text may hold the password.
		return DB{}, errors.New("expected a database URL such as postgres://baton@db.example.com/baton")
	}
	if config.ValidateConnect == nil { // Of several hosts, the primary is chosen. A standby alone is waited for.
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, defaultConnectTimeout)
	config.DialFunc = dialer(config.ConnectTimeout).DialContext
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "baton")

	// The pool is patient, so a wrong address is first found out without it.
	probe, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return DB{}, err
	}
	if err := probe.Close(ctx); err != nil {
		return DB{}, err
	}

	p := &postgres{config: config, self: rand.Text(), maxSilence: maxSilence}
	p.beginEra()
	connector := stdlib.GetConnector(*config, stdlib.OptionAfterConnect(p.welcome), stdlib.OptionResetSession(p.checkEra))
	pool := sql.OpenDB(patientConnector{connector})
	pool.SetMaxOpenConns(postgresConnections)
	pool.SetMaxIdleConns(postgresConnections)
	if err := migratePostgres(ctx, pool); err != nil {
		return DB{}, errors.Join(fmt.Errorf("opening the database %s: %w", config.Database, err), pool.Close())
	}
	return DB{DB: pool, writer: &writer{pool: pool, postgres: p}}, nil
}

func migratePostgres(ctx context.Context, pool *sql.DB) error {
	files, err := collatedMigrations()
	if err != nil {
		return err
	}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, migrationPatience))
	if err != nil {
		return err
	}
	return migrate(ctx, goose.DialectPostgres, pool, files, goose.WithSessionLocker(locker))
}

// collatedMigrations returns the migrations with text that sorts by its bytes, as in SQLite, whatever the database's locale.
func collatedMigrations() (fs.FS, error) {
	names, err := fs.Glob(migrations, "migrations/*")
	if err != nil {
		return nil, err
	}
	files := fstest.MapFS{}
	for _, name := range names {
		text, err := migrations.ReadFile(name)
		if err != nil {
			return nil, err
		}
		collated := bytes.ReplaceAll(text, []byte(" TEXT "), []byte(` TEXT COLLATE "C" `))
		files[path.Base(name)] = &fstest.MapFile{Data: collated}
	}
	return files, nil
}

// limitIdling keeps a server that freezes, or loses its network, while it has the turn from stopping the others.
// It is a statement because PgBouncer refuses the setting as a parameter of the connection.
func limitIdling(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SET idle_in_transaction_session_timeout = '10s'`)
	return err
}

// patientConnector waits for a PostgreSQL that is restarting.
type patientConnector struct{ driver.Connector }

func (p patientConnector) Connect(ctx context.Context) (driver.Conn, error) {
	deadline := time.Now().Add(restartPatience)
	for {
		conn, err := p.Connector.Connect(ctx)
		if !isBroken(err) || time.Now().After(deadline) {
			return conn, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(reconnectPause):
		}
	}
}

// isBroken tells a failure of the connection from PostgreSQL's refusal of a statement.
func isBroken(err error) bool {
	const shuttingDownOrStarting = "57P" // This starts the codes of those errors.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return strings.HasPrefix(refusal.Code, shuttingDownOrStarting)
	}
	return err != nil
}

// Shared reports whether other servers may be using the database.
func (db DB) Shared() bool { return db.writer.postgres != nil }

// QueryContext implements Querier.
func (db DB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	args = db.writer.postgres.storable(args)
	// After a restart of PostgreSQL, each idle connection fails once. A new connection has had its patience already.
	for retries := 0; ; retries++ {
		rows, err := db.DB.QueryContext(ctx, query, args...)
		if !db.Shared() || !isBroken(err) {
			return rows, classify(err)
		}
		_, couldNotConnect := errors.AsType[*pgconn.ConnectError](err)
		if couldNotConnect || ctx.Err() != nil || retries == postgresConnections {
			return nil, classify(err)
		}
	}
}

// storable returns the arguments of a statement with their text as PostgreSQL can hold it. For SQLite it changes nothing.
func (p *postgres) storable(args []any) []any {
	if p == nil {
		return args
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if value, err := driver.DefaultParameterConverter.ConvertValue(arg); err == nil {
			args[i] = value
		}
		if text, ok := args[i].(string); ok {
			args[i] = Text(text)
		}
	}
	return args
}
