package cli

import (
	"baton/internal/cli/tui"
	"baton/internal/engine/report"
	"baton/internal/local"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func planCommand() *cobra.Command {
	var f selectionFlags
	var assumed []string
	cmd := &cobra.Command{
		Use:   "plan [EVENT]",
		Short: "Show the jobs that an event would run",
		Long: `Show the jobs that an event would run, without running anything.

Every job is assumed to succeed. A job whose condition, matrix, name or runner depends
on an output of a step is shown as deferred until --output supplies that output.`,
		Example: `  baton plan pull_request
  baton plan --output 'shards.list=[1,2,3]' --format mermaid`,
	}
	f.register(cmd)
	cmd.Flags().StringArrayVar(&assumed, "output", nil, "assume `JOB.KEY=VALUE`, for every job with that id or display name")
	format := formatFlag(cmd, "text", "json", "mermaid")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		outputs, err := parseOutputs(assumed)
		if err != nil {
			return err
		}
		request, err := f.request(args)
		if err != nil {
			return err
		}
		f.origin.offline = true
		request.Actions, err = f.origin.store(nil)
		if err != nil {
			return err
		}
		defer request.Actions.Close()

		selection, err := choose(cmd, request)
		if err != nil {
			return err
		}
		planned, err := selection.Preview(outputs, time.Now())
		if err != nil {
			return located(request.Project, err)
		}
		return printPlan(planned, format)
	}
	return cmd
}

func printPlan(planned *report.Plan, format *choice) error {
	var text string
	switch format.value {
	case "json":
		return writeJSON(os.Stdout, planned)
	case "mermaid":
		text = tui.Mermaid(planned)
	default:
		text = styleFor(os.Stdout).Plan(planned)
	}
	_, err := fmt.Print(text)
	return err
}

// parseOutputs reads the values of --output. A job's display name may hold dots, so the key follows the last one.
func parseOutputs(pairs []string) (local.Outputs, error) {
	outputs := local.Outputs{}
	for _, pair := range pairs {
		target, value, ok := strings.Cut(pair, "=")
		dot := strings.LastIndexByte(target, '.')
		if !ok || dot < 1 {
			return nil, fmt.Errorf("--output %s: expected JOB.KEY=VALUE", pair)
		}
		job := target[:dot]
		if outputs[job] == nil {
			outputs[job] = map[string]string{}
		}
		outputs[job][target[dot+1:]] = value
	}
	return outputs, nil
}
