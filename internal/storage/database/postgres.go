package database

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const (
	postgresConnections = 12
	// restartPatience is how long a statement waits for a PostgreSQL that is away, so that its restart fails no request.
	restartPatience = 20 * time.Second
	// lockWriters makes the transactions of all servers take turns, as SQLite's do, so that each may rely on what it has read.
	lockWriters = `SELECT pg_advisory_xact_lock(422137)`
	channel     = "baton"
)

// postgres is what a DB has that SQLite has no need of.
type postgres struct {
	config *pgx.ConnConfig
	// self starts this process's notifications, which it has no need to hear.
	self string
}

// OpenPostgres connects to a database, which several servers may share, and migrates it.
func OpenPostgres(ctx context.Context, url string) (DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // whose text may hold the password
		return DB{}, errors.New("expected a database URL such as postgres://baton@db.example.com/baton")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "baton")
	probe, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return DB{}, err
	}
	if err := probe.Close(ctx); err != nil {
		return DB{}, err
	}
	pool := sql.OpenDB(patient{stdlib.GetConnector(*config, stdlib.OptionAfterConnect(limitIdling))})
	pool.SetMaxOpenConns(postgresConnections)
	pool.SetMaxIdleConns(postgresConnections)
	files, filesErr := collated()
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	err = cmp.Or(filesErr, err)
	if err == nil {
		err = migrate(ctx, goose.DialectPostgres, pool, files, goose.WithSessionLocker(locker))
	}
	if err != nil {
		return DB{}, errors.Join(fmt.Errorf("opening the database %s: %w", config.Database, err), pool.Close())
	}
	return DB{pool, &writer{pool: pool, postgres: &postgres{config, rand.Text()}}}, nil
}

// limitIdling keeps a server that freezes, or loses its network, while it has the turn from stopping the others.
// PgBouncer refuses the setting as a parameter of the connection.
func limitIdling(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SET idle_in_transaction_session_timeout = '10s'`)
	return err
}

// collated returns the migrations with text that sorts by its bytes, as in SQLite, whatever the database's locale.
func collated() (fs.FS, error) {
	names, err := fs.Glob(migrations, "migrations/*")
	files := fstest.MapFS{}
	for _, name := range names {
		text, _ := migrations.ReadFile(name) // it is embedded
		files[strings.TrimPrefix(name, "migrations/")] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(string(text), " TEXT ", ` TEXT COLLATE "C" `))}
	}
	return files, err
}

// patient waits for a PostgreSQL that is restarting.
type patient struct{ driver.Connector }

func (p patient) Connect(ctx context.Context) (driver.Conn, error) {
	for deadline := time.Now().Add(restartPatience); ; {
		conn, err := p.Connector.Connect(ctx)
		if err == nil || !isBroken(err) || time.Now().After(deadline) {
			return conn, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// isBroken tells a failure of the connection from PostgreSQL's refusal of a statement. Class 57 is its shutting down and starting.
func isBroken(err error) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return err != nil && (!refused || strings.HasPrefix(refusal.Code, "57P"))
}

// Shared reports whether other servers may be using the database.
func (db DB) Shared() bool { return db.writer.postgres != nil }

// QueryContext implements Querier.
func (db DB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	args = db.writer.postgres.storable(args)
	rows, err := db.DB.QueryContext(ctx, query, args...)
	// After a restart, each idle connection fails once.
	for tries := 0; db.Shared() && isBroken(err) && !errors.As(err, new(*pgconn.ConnectError)) && ctx.Err() == nil && tries < postgresConnections; tries++ {
		rows, err = db.DB.QueryContext(ctx, query, args...)
	}
	return rows, err
}

// storable replaces what SQLite takes as text and PostgreSQL refuses.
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

// Text is a string as every database can hold it.
func Text(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// Announce sends a word to the other servers, if there are any, once the transaction is committed.
func (tx *Tx) Announce(word string) {
	if tx.writer.postgres != nil {
		tx.announced = append(tx.announced, word)
	}
}

func (p *postgres) announce(frame *Tx, words []string) {
	const perNotification = 200 // of up to 8,000 bytes
	slices.Sort(words)
	for some := range slices.Chunk(slices.Compact(words), perNotification) {
		frame.Exec(`SELECT pg_notify($1, $2)`, channel, p.self+" "+strings.Join(some, " "))
	}
}

// Listen passes on what the other servers announce, until ctx ends or the connection breaks.
func (db DB) Listen(ctx context.Context, hear func(word string)) error {
	p := db.writer.postgres
	conn, err := pgx.ConnectConfig(ctx, p.config)
	if err != nil {
		return err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	for _, err = conn.Exec(ctx, "LISTEN "+channel); err == nil; {
		var heard *pgconn.Notification
		heard, err = conn.WaitForNotification(ctx)
		if err == nil && !strings.HasPrefix(heard.Payload, p.self) {
			for _, word := range strings.Fields(heard.Payload) {
				hear(word)
			}
		}
	}
	return err
}
