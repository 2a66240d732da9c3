package cli

import (
	"baton/internal/base/logs"
	"baton/internal/cli/check"
	"baton/internal/cli/gcpace"
	"baton/internal/engine/result"
	"baton/internal/source/project"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [PATH...]",
		Short: "Find mistakes in workflows and actions",
		Long: `Find mistakes in workflow and action files, or in the repositories at or below a
folder; by default, in the repository that you are in. Nothing is run or fetched.

Errors are what GitHub would refuse. Warnings are what it accepts but does not do as it reads.

Exit codes: 0 no errors, 1 errors, 2 bad usage.`,
	}
	format := formatFlag(cmd, "text", "json")
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			p, err := project.Find(".")
			if err != nil {
				return err
			}
			paths = []string{p.Root}
		}
		files, err := check.Files(paths)
		if err != nil {
			return err
		}
		gcpace.StayRelaxed()
		diagnostics, err := check.Run(files)
		if err != nil {
			return err
		}

		found := checkResult{Files: len(files), Diagnostics: append([]check.Diagnostic{}, diagnostics...)}
		if format.value == "text" {
			printDiagnostics(diagnostics, len(files))
		} else if err := writeJSON(os.Stdout, found); err != nil {
			return err
		}
		if slices.ContainsFunc(diagnostics, func(d check.Diagnostic) bool { return d.Severity == result.Error }) {
			return exitFailure
		}
		return nil
	}
	return cmd
}

// checkResult is the JSON of `baton check`.
type checkResult struct {
	Files       int                `json:"files"`
	Diagnostics []check.Diagnostic `json:"diagnostics"`
}

func printDiagnostics(diagnostics []check.Diagnostic, files int) {
	var out strings.Builder
	warnings := 0
	for _, d := range diagnostics {
		label := ""
		if d.Severity == result.Warning {
			label = "warning: "
			warnings++
		}
		fmt.Fprintf(&out, "%s: %s%s\n", logs.Plain(d.String()), label, logs.OneLine(d.Message))
	}
	fmt.Print(out.String())
	if isTerminal(os.Stderr) {
		fmt.Fprintf(os.Stderr, "files: %d, errors: %d, warnings: %d\n", files, len(diagnostics)-warnings, warnings)
	}
}
