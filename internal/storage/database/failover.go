package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// After a failover, a connection may lead to a server that only reads, or to one that has vanished without a word.

// requirePrimary changes nothing, and fails on a server that only reads. Such a server still grants the writers' lock.
const requirePrimary = `UPDATE last_id SET value = value WHERE FALSE`

func isReadOnly(err error) bool {
	const readOnlyTransaction = "25006"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == readOnlyTransaction
}

// era is the time during which one server is the primary. No connection is used again after its era.
type era struct {
	lifetime context.Context
	end      context.CancelFunc
}

// eraKey is where a connection keeps the era in which it was made.
const eraKey = "era"

func (p *postgres) beginEra() {
	lifetime, end := context.WithCancel(context.Background())
	if last := p.era.Swap(&era{lifetime: lifetime, end: end}); last != nil {
		last.end()
	}
}

// welcome prepares a new connection.
func (p *postgres) welcome(ctx context.Context, conn *pgx.Conn) error {
	conn.PgConn().CustomData()[eraKey] = p.era.Load()
	return limitIdling(ctx, conn)
}

// checkEra is called before the pool hands a connection out again.
func (p *postgres) checkEra(_ context.Context, conn *pgx.Conn) error {
	if conn.PgConn().CustomData()[eraKey] != p.era.Load() {
		return driver.ErrBadConn
	}
	return nil
}

// withinEra returns a context that also ends with the present era.
func (p *postgres) withinEra(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(p.era.Load().lifetime, func() { cancel(errors.New("the server is no longer the primary")) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// dialer has the system find out within half a minute that an idle connection's other end has vanished.
func dialer(timeout time.Duration) *net.Dialer {
	probes := net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}
	return &net.Dialer{Timeout: timeout, KeepAliveConfig: probes}
}

// maxSilence is how long the writer waits for the answer to one statement. While what it has sent is not acknowledged,
// the system makes no probes, and would go on for a quarter of an hour.
const maxSilence = time.Minute

// newWatchdog returns a stopped timer that cuts a connection.
func newWatchdog(conn *sql.Conn) (*time.Timer, error) {
	var watchdog *time.Timer
	err := conn.Raw(func(raw any) error {
		own, ok := raw.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf("expected a connection to PostgreSQL, found %T", raw)
		}
		socket := own.Conn().PgConn().Conn()
		watchdog = time.AfterFunc(maxSilence, func() { _ = socket.Close() }) // The statement then reports the failure.
		watchdog.Stop()
		return nil
	})
	return watchdog, err
}
