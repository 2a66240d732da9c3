package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/textfile"
	"baton/internal/cli/secrecy"
	"baton/internal/protocol/restclient"
	"baton/internal/server"
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/scheduler"
	"baton/internal/source/actions"
	"baton/internal/storage/cache"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

type serveFlags struct {
	server.Config
	data              *string
	storage           func() (server.Storage, error)
	tokenFiles        map[access.Role]*string
	localRunner       bool
	certFile, keyFile string
	origin            originFlags
	cacheQuota        bytesize.Size
	logging           logFlags
	login             loginFlags
}

func serveCommand() *cobra.Command {
	f := serveFlags{Config: server.Config{Limits: scheduler.DefaultLimits()}, cacheQuota: cache.DefaultQuota}
	cmd := &cobra.Command{
		Use:   "serve [-- RUNNER-FLAG...]",
		Short: "Run a CI server",
		Long: `Run a CI server. With no flags it is a whole CI on this machine: a database, storage and a runner.
The first start writes the administrator's token to admin-token in the data folder.

The built-in runner's jobs run as you, and so can read the server's data. Unless you trust
everyone who can push, use --local-runner=false, and 'baton runner' as another user.
Flags after -- are for the built-in runner; see 'baton runner --help'.

Ctrl-C stops the server and the runner that it started, whose jobs are retried at the next start.
SIGTERM stops only the server, so that a restart costs no job anything.`,
		Example: `  baton serve
  baton serve -- --slots 2 --labels ubuntu-latest,gpu
  baton serve --listen :7700 --tls-cert ci.pem --tls-key ci.key --local-runner=false`,
		RunE: f.serve,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.data = dataFlag(cmd)
	f.storage = sharedStorageFlags(cmd)
	flags.StringVar(&f.Listen, "listen", restclient.DefaultAddress, "`ADDR` to listen on")
	flags.StringVar(&f.URL, "url", "", "`URL` at which others reach the server, for webhooks, links and identity tokens")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate in `FILE`")
	flags.StringVar(&f.keyFile, "tls-key", "", "`FILE` with the certificate's key")
	flags.BoolVar(&f.localRunner, "local-runner", true, "run jobs on this machine too; with --database, only if given")
	flags.DurationVar(&f.Limits.Lease, "lease", f.Limits.Lease, "how long a runner may be silent before its jobs go to another")
	flags.DurationVar(&f.Limits.QueueTimeout, "queue-timeout", f.Limits.QueueTimeout, "longest that a job waits for a runner or a concurrency group")
	flags.IntVar(&f.Limits.MaxRetries, "max-retries", f.Limits.MaxRetries, "retry a job at most `N` times for the infrastructure's faults")
	flags.DurationVar(&f.Limits.RetryDelay, "retry-delay", f.Limits.RetryDelay, "pause before a job's first retry; each later one is twice as long")
	flags.DurationVar(&f.Limits.Quarantine, "quarantine", f.Limits.Quarantine, "how long a runner gets no jobs after three infrastructure failures in a row")
	flags.DurationVar(&f.CatchUp, "catch-up", 2*time.Minute, "time between looks for webhooks that did not arrive")
	flags.IntVar(&f.Retention, "retention", 90, "keep runs and their logs for this many `DAYS`")
	flags.IntVar(&f.ArtifactRetention, "artifact-retention", 90, "keep artifacts for at most this many `DAYS`")
	flags.Var(&f.cacheQuota, "cache-quota", "most that one repository's caches may hold")
	f.origin.registerSource(cmd)
	f.origin.registerOffline(cmd)
	flags.StringVar(&f.KeyFile, "secret-key-file", "", "`FILE` with the key that encrypts secrets (default: secret-key in the data folder)")
	flags.BoolVar(&f.ForgetSecrets, "forget-secrets", false, "delete the stored secrets if the key is not theirs")
	flags.BoolVar(&f.ResetAdminToken, "reset-admin-token", false, "revoke the token called admin, and write a new one")
	f.tokenFiles = map[access.Role]*string{
		access.Admin:  flags.String("admin-token-file", "", "`FILE` with the text for the token called admin, in place of a random one"),
		access.Runner: flags.String("runner-token-file", "", "`FILE` with the text for a token called runner"),
	}
	f.login.register(cmd)
	f.logging.register(cmd)
	return cmd
}

// dataFlag adds --data. Its value goes through dataDir.
func dataFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("data", "", "`DIR` that holds the server's data ($BATON_DATA; default ~/.local/share/baton)")
}

// dataDir is not under the user's cache, as BATON_HOME is by default, since that may be emptied at any time.
func dataDir(flag string) (string, error) {
	if given := cmp.Or(flag, os.Getenv("BATON_DATA")); given != "" {
		return filepath.Abs(given)
	} else if home := os.Getenv("BATON_HOME"); home != "" {
		return filepath.Abs(filepath.Join(home, "server"))
	} else if shared := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(shared) {
		return filepath.Join(shared, "baton"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a folder with --data", err)
	}
	return filepath.Join(home, ".local", "share", "baton"), nil
}

func (f *serveFlags) check() error {
	switch limits := f.Limits; {
	case limits.Lease < time.Second || limits.Lease > time.Hour:
		return errors.New("--lease must be from 1s to 1h")
	case limits.QueueTimeout <= 0 || min(limits.RetryDelay, limits.Quarantine) < 0 || limits.RetryDelay > time.Hour || limits.MaxRetries < 0:
		return errors.New("--queue-timeout must be above 0, --retry-delay from 0 to 1h, and --max-retries and --quarantine at least 0")
	case f.CatchUp < 100*time.Millisecond:
		return errors.New("--catch-up must be at least 100ms")
	case f.Retention < 1 || f.Retention > 36500:
		return errors.New("--retention must be from 1 to 36500")
	case f.ArtifactRetention < 1 || f.ArtifactRetention > maxRetentionDays:
		return fmt.Errorf("--artifact-retention must be from 1 to %d", maxRetentionDays)
	case (f.certFile == "") != (f.keyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case f.URL != "":
		parsed, err := parseURL("--url", f.URL)
		if err != nil {
			return err
		}
		f.URL = parsed.String()
	}
	return nil
}

func (f *serveFlags) certificate() (*tls.Certificate, error) {
	if f.certFile == "" {
		return nil, nil
	}
	cert, certErr := textfile.Read(f.certFile, 1<<20)
	key, keyErr := textfile.Read(f.keyFile, 1<<20)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &pair, nil
}

func (f *serveFlags) tokens() (map[access.Role]string, error) {
	const least = 26
	tokens := map[access.Role]string{}
	for role, path := range f.tokenFiles {
		if *path == "" {
			continue
		}
		text, err := textfile.Read(*path, 1<<20)
		tokens[role] = strings.TrimSpace(text)
		if err != nil || len(tokens[role]) < least || len(strings.Fields(text)) > 1 {
			return nil, fmt.Errorf("--%s-token-file: %w", role, cmp.Or(err, fmt.Errorf("expected one word of at least %d random characters", least)))
		}
	}
	if len(tokens) == 2 && tokens[access.Admin] == tokens[access.Runner] {
		return nil, errors.New("the administrator's token and the runners' must differ")
	}
	return tokens, nil
}

// builtInRunner returns its command, once the flags meant for it are known to be right.
func (f *serveFlags) builtInRunner(cmd *cobra.Command, args []string) ([]string, error) {
	if len(args) > 0 && (cmd.ArgsLenAtDash() != 0 || !f.localRunner) {
		return nil, errors.New("only flags for the built-in runner can follow, after --")
	} else if !f.localRunner {
		return nil, nil
	}
	args = append([]string{"--built-in", "--name", "built-in", "--slots", fmt.Sprint(max(2, runtime.NumCPU())), "--log-format", f.logging.format.value, "--log-level", f.logging.level.value}, args...)
	var flags runnerFlags
	trial := flags.command()
	err := trial.ParseFlags(args)
	if err == nil {
		_, err = flags.config(trial)
	}
	if err = cmp.Or(err, trial.ValidateArgs(trial.Flags().Args())); err != nil {
		return nil, fmt.Errorf("the built-in runner: %w", err)
	}
	self, err := os.Executable()
	return append([]string{self, "runner"}, args...), err
}

func (f *serveFlags) serve(cmd *cobra.Command, args []string) error {
	var errs [7]error
	f.Storage, errs[5] = f.storage()
	if f.Storage.Database != "" && !cmd.Flags().Changed("local-runner") {
		f.localRunner = false
	}
	f.Tokens, errs[6] = f.tokens()
	f.Dir, errs[0] = dataDir(*f.data)
	f.Certificate, errs[1] = f.certificate()
	f.Runner, errs[2] = f.builtInRunner(cmd, args)
	f.Actions, errs[3] = f.origin.config(f.Dir, nil)
	f.Provider, errs[4] = f.login.provider(f.URL)
	if err := cmp.Or(f.check(), cmp.Or(errs[:]...)); err != nil {
		return err
	}
	secrecy.Shield(restclient.TokenVariable, actions.TokenVariable, clientSecretVariable, databaseVariable)
	f.Log = f.logging.logger("server")
	f.Version = cmd.Root().Version
	f.CacheQuota = int64(f.cacheQuota)
	f.Actions.Policy.Waiting = func(line string) { f.Log.Warn(line) }
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	defer onSignals(func(received os.Signal, _ int) {
		stop(map[bool]error{true: server.ErrInterrupted}[received != syscall.SIGTERM])
	})()
	return failed(server.Serve(ctx, f.Config))
}

// onSignals passes on each request to stop, with how many there have been, until release is called.
func onSignals(handle func(received os.Signal, count int)) (release func()) {
	signals := make(chan os.Signal, 4)
	handled := make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // whoever read the log may go
	go func() {
		defer close(handled)
		count := 0
		for received := range signals {
			count++
			handle(received, count)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		<-handled
	}
}

// failed ends a command with exit code 1 for an error that is no mistake in its usage.
func failed(err error) error {
	if _, said := errors.AsType[exitCode](err); err == nil || said {
		return err
	}
	complain(err)
	return exitFailure
}

// logFlags shape the log of a server or a runner.
type logFlags struct{ format, level choice }

func (f *logFlags) register(cmd *cobra.Command) {
	f.format = choice{"text", []string{"text", "json"}}
	f.level = choice{"info", []string{"debug", "info", "warn", "error"}}
	cmd.Flags().Var(&f.format, "log-format", "form of the log, which goes to standard error")
	cmd.Flags().Var(&f.level, "log-level", "least that is logged")
}

func (f *logFlags) logger(component string) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.level.value)) // one of its names
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})
	if f.format.value == "json" {
		handler = slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})
	}
	return slog.New(handler).With("component", component)
}
