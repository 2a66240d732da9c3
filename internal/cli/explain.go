package cli

import (
	"baton/internal/base/logs"
	"baton/internal/cli/explain"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/forge/github"
	"baton/internal/local/history"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/source/project"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [SOURCE]",
		Short: "Turn a run's errors, or any log, into its few causes",
		Long: `Turn a run's errors, or any log, into its few causes. SOURCE is one of:

  a number   a run of the server if there is a token for one, and else a local run
  a URL      a run's or a job's page on GitHub; $GH_TOKEN or $GITHUB_TOKEN lets it read the logs
  a file     a log, a run's page copied from a browser, a JUnit report, or GitHub's zip of logs
  -          any of those files, from standard input

Without one, it is the last local run. Only a URL or a server's run needs the network.

A run is compared with the last pass of each job that failed. To do that for logs, give --baseline.

Exit codes: 0 it could read the source, whatever that says; 1 it could not; 2 bad usage.`,
		Example: `  baton explain https://github.com/acme/models/actions/runs/1234567890
  baton explain logs_1234567890.zip --format markdown >> "$GITHUB_STEP_SUMMARY"
  baton explain red.log --baseline green.log
  pytest 2>&1 | baton explain -`,
		Args: cobra.MaximumNArgs(1),
	}
	dir := cmd.Flags().StringP("directory", "C", ".", "use the signatures in the baton.yml of the repository at `DIR`")
	local := cmd.Flags().Bool("local", false, "take a number for a local run, also if there is a server")
	baseline := cmd.Flags().String("baseline", "",
		"compare with the log of a pass in `FILE`, or with the jobs of the same names in a zip or a folder")
	attempt := attemptFlag(cmd)
	format := formatFlag(cmd, "text", "markdown", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := project.Find(*dir)
		if err != nil {
			return err
		}
		rules, err := p.Policy()
		if err != nil {
			return located(p, err)
		}
		if cmd.Flags().Changed("baseline") && *baseline == "" {
			return usagef("--baseline needs the name of a file")
		}

		e := explainer{ctx: cmd.Context(), own: rules.Signatures, local: *local, attempt: *attempt, baseline: *baseline}
		explanation, err := e.explain(optionalArg(args, 0))
		if err != nil {
			return failed(err)
		}
		return failed(printExplanation(explanation, format))
	}
	return cmd
}

func printExplanation(explanation report.Explanation, format *choice) error {
	var text string
	switch format.value {
	case "json":
		return writeJSON(os.Stdout, explanation)
	case "markdown":
		text = logs.Plain(explanation.Markdown())
	default:
		text = styleFor(os.Stdout).Explanation(explanation)
	}
	_, err := fmt.Print(text)
	return err
}

type explainer struct {
	ctx context.Context
	// own has the signatures in the repository's baton.yml.
	own     []diagnose.Signature
	local   bool
	attempt uint
	// baseline is the path of the logs of a pass, or empty.
	baseline string
}

func (e explainer) explain(source string) (report.Explanation, error) {
	number, err := parseRunID(source)
	isNumber := err == nil
	if strings.HasPrefix(source, "github.com/") && !exists(source) {
		source = "https://" + source
	}
	isURL := strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://")

	switch {
	case !isURL && !isNumber && source != "":
		return e.fromFile(source)
	case e.baseline != "":
		return report.Explanation{}, usagef("--baseline is for logs in a file or on standard input; " +
			"a run is compared with its last pass without it")
	case isURL:
		return e.fromURL(source)
	case isNumber && hasServerToken() && !e.local:
		return e.fromServer(number)
	}
	return fromHistory(int(number))
}

// fromFile takes - for standard input.
func (e explainer) fromFile(source string) (report.Explanation, error) {
	reader := explain.Reader{Signatures: e.own}
	var err error
	if e.baseline != "" {
		reader.Passes, err = explain.ReadPasses(e.baseline)
		if err != nil {
			return report.Explanation{}, fmt.Errorf("--baseline: %w", aboutFile(e.baseline, err))
		}
	}

	var explanation report.Explanation
	if source == "-" {
		source = "standard input"
		explanation, err = reader.Stream(source, os.Stdin)
	} else {
		explanation, err = reader.File(source)
	}
	if errors.Is(err, explain.ErrNotALog) {
		return report.Explanation{}, usageError{aboutFile(source, err)}
	}
	if err != nil {
		return report.Explanation{}, aboutFile(source, err)
	}
	return explanation, nil
}

// aboutFile puts a file's name before an error that does not have it yet.
func aboutFile(name string, err error) error {
	if _, named := errors.AsType[*os.PathError](err); named {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// fromHistory takes 0 for the last local run that has ended.
func fromHistory(number int) (report.Explanation, error) {
	home, err := history.Home()
	if err != nil {
		return report.Explanation{}, err
	}
	candidates := []int{number}
	if number == 0 {
		candidates = history.Numbers(home)
	}
	for _, candidate := range candidates {
		stored, err := history.Read(home, candidate)
		switch {
		case errors.Is(err, history.ErrNotKept):
		case err != nil:
			return report.Explanation{}, err
		case stored.Conclusion != "":
			return explain.Report(stored), nil
		}
	}

	if number == 0 {
		return report.Explanation{}, usagef("no local run has ended yet; name a file, a URL, or - for standard input")
	}
	const message = "there is no local run %d that has ended; for a server's, set BATON_SERVER and BATON_TOKEN"
	return report.Explanation{}, fmt.Errorf(message, number)
}

func (e explainer) fromServer(id int64) (report.Explanation, error) {
	endpoint, err := restclient.FromEnvironment()
	if err != nil {
		return report.Explanation{}, usageError{err}
	}
	run, err := restclient.Get[query.Run](e.ctx, endpoint, outlineRoute(id, e.attempt))
	if err != nil {
		return report.Explanation{}, err
	}
	if run.Conclusion == "" {
		run.Notices = append(run.Notices, report.Notice{Summary: "The run has not ended.", Jobs: []string{}})
	}
	return explain.Report(*run.Report()), nil
}

// fromURL takes the page of a run or a job, on GitHub or on the server at BATON_SERVER.
func (e explainer) fromURL(address string) (report.Explanation, error) {
	run, err := github.ParseRun(address)
	if err != nil {
		return report.Explanation{}, usageError{err}
	}
	run.Attempt = cmp.Or(int64(e.attempt), run.Attempt)
	ownServer := cmp.Or(os.Getenv("BATON_SERVER"), "http://"+restclient.DefaultAddress)
	if run.Site.String() == strings.TrimRight(ownServer, "/") {
		e.attempt = uint(run.Attempt)
		return e.fromServer(run.ID)
	}

	policy, err := downloadPolicy()
	if err != nil {
		return report.Explanation{}, usageError{err}
	}
	policy.Waiting = func(line string) { tell("baton: %s", line) }
	reader := github.Reader{Run: run, Token: tokenFor(run.Site), Signatures: e.own, Policy: policy}
	records, err := reader.Read(e.ctx)
	if err != nil {
		return report.Explanation{}, err
	}

	explanation := diagnose.Explain(records, e.own)
	explanation.Recognised = true
	for _, notice := range reader.Notices {
		explanation.Notices = append(explanation.Notices, report.Notice{Summary: notice, Jobs: []string{}})
	}
	return explanation, nil
}

// tokenFor gives a token only to the GitHub that it is for, since a URL may come from anyone:
// that of the job that this runs in, the one that GH_HOST names, or else github.com.
func tokenFor(site *url.URL) string {
	own, err := parseURL("", cmp.Or(os.Getenv("GH_HOST"), os.Getenv("GITHUB_SERVER_URL"), "github.com"))
	if err != nil || !strings.EqualFold(own.String(), site.String()) {
		return ""
	}
	token := cmp.Or(os.Getenv("GH_TOKEN"), os.Getenv("GITHUB_TOKEN"))
	if site.Host != "github.com" {
		token = cmp.Or(os.Getenv("GH_ENTERPRISE_TOKEN"), token)
	}
	return strings.TrimSpace(token)
}
