package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/textfile"
	"baton/internal/cli/gcpace"
	"baton/internal/cli/secrecy"
	"baton/internal/protocol/restclient"
	"baton/internal/sandbox/cgroup"
	"baton/internal/server"
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/stall"
	"baton/internal/source/actions"
	"baton/internal/storage/cache"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const (
	usualCatchUp       = 2 * time.Minute
	leastCatchUp       = 100 * time.Millisecond
	usualRetentionDays = 90
	// maxRunRetentionDays is a hundred years.
	maxRunRetentionDays = 36500
	// shortestToken is the fewest characters that a token in a file may have.
	shortestToken = 26
	// fewestBuiltInSlots is the least default for the built-in runner's --slots.
	fewestBuiltInSlots = 2
)

type serveFlags struct {
	// given holds the flags that go into the server's configuration as they are.
	given server.Config

	data            *string
	shared          sharedStorageFlags
	adminTokenFile  string
	runnerTokenFile string
	localRunner     bool
	certFile        string
	keyFile         string
	origin          originFlags
	cacheQuota      bytesize.Size
	logging         logFlags
	login           loginFlags
}

func serveCommand() *cobra.Command {
	f := serveFlags{given: server.Config{Limits: scheduler.DefaultLimits()}, cacheQuota: cache.DefaultQuota}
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
	f.register(cmd)
	return cmd
}

func (f *serveFlags) register(cmd *cobra.Command) {
	c := &f.given
	flags := cmd.Flags()
	flags.SortFlags = false
	f.data = dataFlag(cmd)
	f.shared.register(cmd)
	flags.StringVar(&c.Listen, "listen", restclient.DefaultAddress, "`ADDR` to listen on")
	flags.StringVar(&c.URL, "url", "", "`URL` at which others reach the server, for webhooks, links and identity tokens")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate in `FILE`")
	flags.StringVar(&f.keyFile, "tls-key", "", "`FILE` with the certificate's key")
	flags.BoolVar(&f.localRunner, "local-runner", true, "run jobs on this machine too; with --database, only if given")

	limits := &c.Limits
	flags.DurationVar(&limits.Lease, "lease", limits.Lease, "how long a runner may be silent before its jobs go to another")
	flags.DurationVar(&limits.QueueTimeout, "queue-timeout", limits.QueueTimeout,
		"longest that a job waits for a runner or a concurrency group")
	flags.IntVar(&limits.Retries.Max, "max-retries", limits.Retries.Max,
		"retry a job at most `N` times for the infrastructure's faults")
	flags.DurationVar(&limits.Retries.Delay, "retry-delay", limits.Retries.Delay,
		"pause before a job's first retry; each later one is twice as long")
	flags.DurationVar(&limits.Quarantine, "quarantine", limits.Quarantine,
		"how long a runner gets no jobs after three infrastructure failures in a row")

	flags.DurationVar(&c.CatchUp, "catch-up", usualCatchUp, "time between looks for webhooks that did not arrive")
	flags.DurationVar(&c.StallTimeout, "stall-timeout", stall.DefaultTimeout,
		"how long a client may go without reading an answer or sending a request's body")
	flags.IntVar(&c.Retention, "retention", usualRetentionDays, "keep runs and their logs for this many `DAYS`")
	flags.IntVar(&c.ArtifactRetention, "artifact-retention", usualRetentionDays, "keep artifacts for at most this many `DAYS`")
	flags.Var(&f.cacheQuota, "cache-quota", "most that one repository's caches may hold")
	f.origin.registerQuota(cmd)
	f.origin.registerSource(cmd)
	f.origin.registerOffline(cmd)

	flags.StringVar(&c.KeyFile, "secret-key-file", "",
		"`FILE` with the key that encrypts secrets (default: secret-key in the data folder)")
	flags.BoolVar(&c.ForgetSecrets, "forget-secrets", false, "delete the stored secrets if the key is not theirs")
	flags.BoolVar(&c.ResetAdminToken, "reset-admin-token", false, "revoke the token called admin, and write a new one")
	flags.StringVar(&f.adminTokenFile, "admin-token-file", "",
		"`FILE` with the text for the token called admin, in place of a random one")
	flags.StringVar(&f.runnerTokenFile, "runner-token-file", "", "`FILE` with the text for a token called runner")
	f.login.register(cmd)
	f.logging.register(cmd)
}

// check finds the flags that are out of range, or that do not go together.
func (f *serveFlags) check() error {
	c := f.given
	limits := c.Limits
	delayInRange := limits.Retries.Delay >= 0 && limits.Retries.Delay <= time.Hour
	switch {
	case limits.Lease < time.Second || limits.Lease > time.Hour:
		return errors.New("--lease must be from 1s to 1h")
	case limits.QueueTimeout <= 0 || !delayInRange || limits.Retries.Max < 0 || limits.Quarantine < 0:
		return errors.New("--queue-timeout must be above 0, --retry-delay from 0 to 1h, " +
			"and --max-retries and --quarantine at least 0")
	case c.StallTimeout < time.Second:
		return errors.New("--stall-timeout must be at least 1s")
	case c.CatchUp < leastCatchUp:
		return fmt.Errorf("--catch-up must be at least %v", leastCatchUp)
	case c.Retention < 1 || c.Retention > maxRunRetentionDays:
		return fmt.Errorf("--retention must be from 1 to %d", maxRunRetentionDays)
	case (f.certFile == "") != (f.keyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	}
	return checkArtifactRetention(c.ArtifactRetention)
}

// certificate returns nil for a server without TLS.
func (f *serveFlags) certificate() (*tls.Certificate, error) {
	if f.certFile == "" {
		return nil, nil
	}
	cert, err := textfile.Read(f.certFile, maxCredentialFile)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(f.keyFile, maxCredentialFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, err
	}
	return &pair, nil
}

// tokens returns the text of each token that a flag gives.
func (f *serveFlags) tokens() (map[access.Role]string, error) {
	files := map[access.Role]string{access.Admin: f.adminTokenFile, access.Runner: f.runnerTokenFile}
	tokens := map[access.Role]string{}
	for role, path := range files {
		if path == "" {
			continue
		}
		text, err := textfile.Read(path, maxCredentialFile)
		if err != nil {
			return nil, fmt.Errorf("--%s-token-file: %w", role, err)
		}
		words := strings.Fields(text)
		if len(words) != 1 || len(words[0]) < shortestToken {
			return nil, fmt.Errorf("--%s-token-file: expected one word of at least %d random characters", role, shortestToken)
		}
		tokens[role] = words[0]
	}
	if len(tokens) == len(files) && tokens[access.Admin] == tokens[access.Runner] {
		return nil, errors.New("the administrator's token and the runners' must differ")
	}
	return tokens, nil
}

// builtInRunner returns the command of the built-in runner, or nil if there is none. Args are the flags meant for it.
func (f *serveFlags) builtInRunner(cmd *cobra.Command, args []string) ([]string, error) {
	if len(args) > 0 && (cmd.ArgsLenAtDash() != 0 || !f.localRunner) {
		return nil, errors.New("only flags for the built-in runner can follow, after --")
	}
	if !f.localRunner {
		return nil, nil
	}

	defaults := []string{
		"--built-in",
		"--name", "built-in",
		"--slots", fmt.Sprint(max(fewestBuiltInSlots, runtime.NumCPU())),
		"--log-format", f.logging.format.value,
		"--log-level", f.logging.level.value,
	}
	args = slices.Concat(defaults, args)
	if err := checkRunnerArgs(args); err != nil {
		return nil, fmt.Errorf("the built-in runner: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return append([]string{self, "runner"}, args...), nil
}

// checkRunnerArgs finds the mistakes that `baton runner` would, so that the server does not start with a runner that cannot.
func checkRunnerArgs(args []string) error {
	var flags runnerFlags
	trial := flags.command()
	if err := trial.ParseFlags(args); err != nil {
		return err
	}
	if _, err := flags.config(trial); err != nil {
		return err
	}
	return trial.ValidateArgs(trial.Flags().Args())
}

// config returns what the flags say, and checks it.
func (f *serveFlags) config(cmd *cobra.Command, args []string) (server.Config, error) {
	if err := f.check(); err != nil {
		return server.Config{}, err
	}
	c := f.given
	c.CacheQuota = int64(f.cacheQuota)
	if err := f.applyAccess(&c); err != nil {
		return server.Config{}, err
	}

	var err error
	c.Dir, err = dataDir(*f.data)
	if err != nil {
		return server.Config{}, err
	}
	c.Storage, err = f.shared.storage()
	if err != nil {
		return server.Config{}, err
	}
	c.Actions, err = f.origin.config(c.Dir, nil)
	if err != nil {
		return server.Config{}, err
	}

	if c.Storage.Database != "" && !cmd.Flags().Changed("local-runner") {
		f.localRunner = false
	}
	c.Runner, err = f.builtInRunner(cmd, args)
	if err != nil {
		return server.Config{}, err
	}
	return c, nil
}

// applyAccess adds how the server is reached, and who may use it.
func (f *serveFlags) applyAccess(c *server.Config) error {
	if c.URL != "" {
		parsed, err := parseURL("--url", c.URL)
		if err != nil {
			return err
		}
		c.URL = parsed.String()
	}

	var err error
	c.Certificate, err = f.certificate()
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	c.Provider, err = f.login.provider(c.URL)
	if err != nil {
		return err
	}
	c.Tokens, err = f.tokens()
	return err
}

func (f *serveFlags) serve(cmd *cobra.Command, args []string) error {
	c, err := f.config(cmd, args)
	if err != nil {
		return err
	}
	secrecy.Shield(restclient.TokenVariable, actions.TokenVariable, clientSecretVariable, databaseVariable)
	gcpace.Fit(cgroup.Self().MemoryLimit())
	c.Log = f.logging.logger("server")
	c.Version = cmd.Root().Version
	c.Actions.Policy.Waiting = func(line string) { c.Log.Warn(line) }

	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	release := onSignals(func(received os.Signal, _ int) {
		if received == syscall.SIGTERM {
			stop(nil)
		} else {
			stop(server.ErrInterrupted)
		}
	})
	defer release()
	return failed(server.Serve(ctx, c))
}
