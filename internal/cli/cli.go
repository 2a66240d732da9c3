// Package cli is Baton's command line.
package cli

import (
	"baton/internal/base/logs"
	"baton/internal/cli/tui"
	"baton/internal/server/identity/secrets"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// exitCode ends a command that has already said why.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

const (
	exitFailure     exitCode = 1
	exitUsage       exitCode = 2
	exitInterrupted exitCode = 130
)

// Main runs a command line and returns its exit code. An empty version is taken from the build.
func Main(args []string, version string) int {
	root := &cobra.Command{
		Use:           "baton",
		Short:         "Run GitHub Actions workflows, unchanged, on your own machines",
		Version:       buildVersion(version),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		for _, actFlag := range []string{"'n' in", "'l' in", "--dryrun", "--list"} {
			if cmd.Name() == "run" && strings.Contains(err.Error(), actFlag) {
				return fmt.Errorf("%w; 'baton plan' lists what would run", err)
			}
		}
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	add("In a checkout:", runCommand(), explainCommand(), uiCommand(), planCommand(), checkCommand(), evalCommand(), actionsCommand(), artifactsCommand(), cacheCommand(), doctorCommand())
	add("Running a service:", serveCommand(), runnerCommand(), backupCommand(), restoreCommand(), migrateCommand(), hookCommand())
	add("Using the server at $BATON_SERVER, with the token in $BATON_TOKEN:", repoCommand(), forgeCommand(), dispatchCommand(), runsCommand(), logsCommand(), queueCommand(), flakyCommand(), runnersCommand(),
		valuesCommand(secrets.Secrets), valuesCommand(secrets.Variables), environmentCommand(), tokenCommand(), issuerCommand(), auditCommand())
	root.AddCommand(agentCommand(), watchdogCommand(), versionCommand())
	root.SetArgs(protectNegativeNumber(args))
	err := root.Execute()
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	complain(err)
	return int(exitUsage)
}

func complain(err error) { fmt.Fprintln(os.Stderr, "baton:", logs.Plain(err.Error())) }

func buildVersion(version string) string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return version
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print Baton's version", Args: cobra.NoArgs}
	format := formatFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		version := cmd.Root().Version
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if format.value == "json" {
			return writeJSON(os.Stdout, map[string]string{
				"version":  version,
				"go":       runtime.Version(),
				"platform": platform,
			})
		}
		_, err := fmt.Printf("baton %s (%s, %s)\n", version, runtime.Version(), platform)
		return err
	}
	return cmd
}

// choice is a flag with a fixed set of values.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return errors.New("expected one of " + strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// formatFlag adds --format, which defaults to the first format.
func formatFlag(cmd *cobra.Command, formats ...string) *choice {
	format := &choice{formats[0], formats}
	cmd.Flags().Var(format, "format", "form of the output")
	completeFlag(cmd, "format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return format
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails only for a flag that does not exist
}

func writeJSON(out io.Writer, v any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func styleFor(file *os.File) tui.Style {
	return tui.Style{Colour: isTerminal(file) && os.Getenv("NO_COLOR") == ""}
}
