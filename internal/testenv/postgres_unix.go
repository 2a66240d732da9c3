//go:build unix

package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Postgres is a server of a test's own.
type Postgres struct {
	tb                testing.TB
	URL               string
	address, bin, dir string
}

// StartPostgres makes a database in a locale that does not sort by bytes, as most do not.
func StartPostgres(tb testing.TB, host string) *Postgres {
	tb.Helper()
	p := newPostgres(tb, host)
	p.run("initdb", "--username=baton", "--auth=trust", "--no-sync",
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US")
	p.start()
	return p
}

// newPostgres returns a server that has an address and no data yet.
func newPostgres(tb testing.TB, host string) *Postgres {
	tb.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl") // Debian keeps it off PATH.
	if found == nil {
		found = []string{Program(tb, "pg_ctl")}
	}
	dir, err := os.MkdirTemp("", "postgres")
	if err != nil {
		tb.Fatal(err)
	}
	if err := os.Chmod(dir, 0o777); err != nil { // The server may run as another user.
		tb.Fatal(err)
	}

	address := FreeAddress(tb, host)
	p := &Postgres{
		tb:      tb,
		URL:     "postgres://baton@" + address + "/postgres?sslmode=disable",
		address: address,
		bin:     filepath.Dir(found[len(found)-1]),
		dir:     filepath.Join(dir, "data"),
	}
	tb.Cleanup(func() {
		_ = p.command("pg_ctl", "stop", "--mode=immediate").Run() // It may have stopped already.
		_ = os.RemoveAll(dir)
	})
	return p
}

func (p *Postgres) start() {
	host, port, _ := strings.Cut(p.address, ":")
	p.run("pg_ctl", "start", "--log", filepath.Join(p.dir, "..", "log"), "-o", "-h "+host+" -p "+port+" -k ''")
}

// Replicate starts a standby that follows the server. It returns the standby, and a URL that names both, the standby last.
func (p *Postgres) Replicate() (standby *Postgres, both string) {
	p.tb.Helper()
	host, _, _ := strings.Cut(p.address, ":")
	standby = newPostgres(p.tb, host)
	standby.run("pg_basebackup", "--dbname", p.URL, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	standby.start()
	return standby, strings.Replace(p.URL, p.address, p.address+","+standby.address, 1)
}

// SwitchOver makes a standby the primary, with all that the server has written. The server comes back as a standby.
func (p *Postgres) SwitchOver(standby *Postgres) {
	p.tb.Helper()
	p.run("pg_ctl", "stop", "--mode=fast")
	WriteFiles(p.tb, p.dir, map[string]string{"standby.signal": ""})
	if err := os.Chmod(filepath.Join(p.dir, "standby.signal"), 0o666); err != nil {
		p.tb.Fatal(err)
	}
	p.start()
	standby.Promote()
}

// Promote makes a standby a primary.
func (p *Postgres) Promote() { p.run("pg_ctl", "promote") }

// Crash stops the server with no warning and no checkpoint, and starts it again.
func (p *Postgres) Crash() {
	p.run("pg_ctl", "restart", "--mode=immediate", "--log", filepath.Join(p.dir, "..", "log"))
}

// poolSettings configures PgBouncer, given the host, the port of PostgreSQL and its own port.
const poolSettings = `[databases]
postgres = host=%s port=%s user=baton
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = any
pool_mode = session
default_pool_size = 50
`

// Pooled starts PgBouncer in session mode, and returns the URL that leads through it.
func (p *Postgres) Pooled() string {
	program := Program(p.tb, "pgbouncer")
	dir := filepath.Dir(p.dir)
	host, port, _ := strings.Cut(p.address, ":")
	address := FreeAddress(p.tb, host)
	settings := fmt.Sprintf(poolSettings, host, port, strings.TrimPrefix(address, host+":"))
	WriteFiles(p.tb, dir, map[string]string{"pool.ini": settings})
	Serve(p.tb, notAsRoot(exec.CommandContext(p.tb.Context(), program, filepath.Join(dir, "pool.ini"))), address)
	return strings.Replace(p.URL, p.address, address, 1)
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	return notAsRoot(exec.CommandContext(context.Background(), filepath.Join(p.bin, program), append(args, "-D", p.dir)...))
}

// notAsRoot makes a command run as nobody if the test runs as root, which PostgreSQL and PgBouncer refuse.
func notAsRoot(cmd *exec.Cmd) *exec.Cmd {
	const nobody = 65534
	cmd.Dir = "/"
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func (p *Postgres) run(program string, args ...string) {
	p.tb.Helper()
	if out, err := p.command(program, args...).CombinedOutput(); err != nil {
		p.tb.Fatalf("%s: %v\n%s", program, err, out)
	}
}
