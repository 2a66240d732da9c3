// Package cli is Baton's command line. Each command, or group of commands, has a file of its name.
package cli

import (
	"baton/internal/cli/crash"
	"baton/internal/server/identity/secrets"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Main runs a command line and returns its exit code. An empty version is taken from the build.
func Main(args []string, version string) int {
	crash.Abort()
	root := rootCommand(version)
	root.SetArgs(protectNegativeNumber(args))
	err := root.Execute()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	complain(err)
	return int(exitUsage)
}

func rootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "baton",
		Short:         "Run GitHub Actions workflows, unchanged, on your own machines",
		Version:       buildVersion(version),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(adviseOnFlag)

	addSection(root, "In a checkout:",
		runCommand(), explainCommand(), uiCommand(), planCommand(), checkCommand(), evalCommand(),
		actionsCommand(), artifactsCommand(), cacheCommand(), doctorCommand())
	addSection(root, "Running a service:",
		serveCommand(), runnerCommand(), backupCommand(), restoreCommand(), migrateCommand(), hookCommand())
	addSection(root, "Using the server at $BATON_SERVER, with the token in $BATON_TOKEN:",
		repoCommand(), forgeCommand(), workflowCommand(), dispatchCommand(), runsCommand(), logsCommand(), queueCommand(),
		flakyCommand(), runnersCommand(), valuesCommand(secrets.Secrets), valuesCommand(secrets.Variables),
		environmentCommand(), tokenCommand(), issuerCommand(), auditCommand())
	root.AddCommand(agentCommand(), watchdogCommand(), versionCommand())
	return root
}

// addSection adds commands that the help lists under one title.
func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// adviseOnFlag adds a way out to the error about a flag. Those who come from act may try its flags for a dry run.
func adviseOnFlag(cmd *cobra.Command, err error) error {
	for _, actFlag := range []string{"'n' in", "'l' in", "--dryrun", "--list"} {
		if cmd.Name() == "run" && strings.Contains(err.Error(), actFlag) {
			return fmt.Errorf("%w; 'baton plan' lists what would run", err)
		}
	}
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}

// group returns a command that only holds others, and refuses a word that is none of them.
func group(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(members...)
	return cmd
}
