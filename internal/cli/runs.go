package cli

import (
	"baton/internal/base/logs"
	"baton/internal/base/suggest"
	"baton/internal/engine/report"
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

func runsCommand() *cobra.Command {
	return group("runs", "List, follow and control a server's runs",
		listRunsCommand(), viewRunCommand(), watchRunCommand(), cancelRunCommand(), rerunCommand(), reviewCommand("approve", "approved"), reviewCommand("reject", "rejected"))
}

func listRunsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [OWNER/NAME]", Short: "List runs, the newest first"}
	filters := map[string]*string{
		"workflow": cmd.Flags().String("workflow", "", "only those of a workflow, by `FILE` or name"),
		"branch":   cmd.Flags().String("branch", "", "only those of a `BRANCH` or tag"),
		"event":    cmd.Flags().String("event", "", "only those that an `EVENT` started"),
		"status":   cmd.Flags().String("status", "", "only those with a `STATUS` or conclusion, such as in_progress or failure"),
	}
	return listing[store.Run]{
		name:   "runs",
		limit:  limitFlag(cmd),
		header: "ID\tSTATUS\tREPOSITORY\tTITLE\tBRANCH\tEVENT\tSTARTED",
		path: func(s session) (string, url.Values, error) {
			query := url.Values{"repository": s.args}
			for name, value := range filters {
				query.Set(name, *value)
			}
			return restclient.V1 + "/runs", query, nil
		},
		cells: func(r store.Run) []string {
			return []string{fmt.Sprint(r.ID), cmp.Or(string(r.Conclusion), string(r.Status)), r.Repository, fmt.Sprintf("%.50s", r.Title), r.Branch(), r.Event, formatTime(r.Started.Time)}
		},
	}.command(cmd)
}

func runPath(id int64, attempt uint) string {
	return fmt.Sprintf("%s/runs/%d?attempt=%d", restclient.V1, id, attempt)
}

// controlPath is a run's route among GitHub's.
func controlPath(run query.Run) string {
	return fmt.Sprintf("%s/repos/%s/actions/runs/%d", restclient.V3, run.Repository, run.ID)
}

func attemptFlag(cmd *cobra.Command) *uint {
	return cmd.Flags().Uint("attempt", 0, "the run's attempt `N` (default: the latest)")
}

// onRun completes a command whose argument is a run's id. Attempt may be nil.
func onRun(cmd *cobra.Command, attempt *uint, act func(s session, run query.Run) error) *cobra.Command {
	return clientCommand(cmd, func(s session) error {
		id, err := strconv.ParseInt(strings.TrimPrefix(s.args[0], "#"), 10, 64)
		if err != nil {
			return usagef("a run is named by its id, as 'baton runs list' shows it")
		}
		run, err := restclient.Get[query.Run](s.ctx, s.Endpoint, runPath(id, *cmp.Or(attempt, new(uint(0)))))
		if err != nil {
			return err
		}
		return act(s, run)
	})
}

func viewRunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "view RUN", Short: "Show a run's jobs, why they wait, and why they failed"}
	format := formatFlag(cmd, "text", "json")
	return onRun(cmd, attemptFlag(cmd), func(_ session, run query.Run) error { return printRun(run, format) })
}

func printRun(run query.Run, format *choice) error {
	if format.value == "json" {
		return writeJSON(os.Stdout, run)
	}
	facts := fmt.Sprintf("Run %d of %s: %s by %s on %s at %.12s", run.ID, run.Repository, run.Event, run.Actor, run.Branch(), run.Head.ID)
	if run.Pull != nil {
		facts += fmt.Sprintf("; pull request %d from %s", run.Pull.Number, run.Pull.HeadRepository)
	}
	if run.ApprovedBy != "" {
		facts += "; approved by " + run.ApprovedBy
	}
	if run.Attempt > 1 {
		facts += fmt.Sprintf("; attempt %d by %s", run.Attempt, run.TriggeringActor)
	}
	for _, review := range run.Reviews {
		facts += fmt.Sprintf("; '%s' %s by %s", review.Environment, map[bool]string{true: "approved", false: "rejected"}[review.Approved], review.Actor)
	}
	if run.CancelledBy != "" {
		facts += "; cancelled by " + run.CancelledBy
	}
	_, err := fmt.Printf("%s\n\n%s", logs.OneLine(facts), styleFor(os.Stdout).Summary(run.Report(), ""))
	return err
}

func cancelRunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel RUN", Short: "Wind a run down, as GitHub would"}
	force := cmd.Flags().Bool("force", false, "end it at once, with no always() or post step")
	return onRun(cmd, nil, func(s session, run query.Run) error {
		return tell(s.call(http.MethodPost, controlPath(run)+map[bool]string{false: "/cancel", true: "/force-cancel"}[*force], nil, nil), "Cancelling run %d.", run.ID)
	})
}

// jobsCalled finds jobs by their name, their key, their id in the workflow, or their number on the server.
func jobsCalled(run query.Run, word string) ([]report.Job, error) {
	var names []string
	jobs := slices.DeleteFunc(slices.Clone(run.Jobs), func(job report.Job) bool {
		names = append(names, job.Name)
		return !slices.ContainsFunc([]string{job.Name, job.Key, job.ID, fmt.Sprint(job.JobID)}, func(name string) bool {
			return strings.EqualFold(name, word)
		})
	})
	if len(jobs) == 0 {
		return nil, fmt.Errorf("run %d has no job '%s'; %s", run.ID, word, cmp.Or(suggest.Hint(word, names), fmt.Sprintf("'baton runs view %d' lists them", run.ID)))
	}
	return jobs, nil
}

func rerunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rerun RUN", Short: "Start a new attempt of a run that has ended"}
	var in githubjson.Rerun
	onlyFailed := cmd.Flags().Bool("failed", false, "only the jobs that failed or were cancelled, and those that need them")
	word := cmd.Flags().StringP("job", "j", "", "only one `JOB`, by name or id, and those that need it")
	cmd.Flags().BoolVar(&in.Debug, "debug", false, "turn ACTIONS_STEP_DEBUG on")
	cmd.MarkFlagsMutuallyExclusive("failed", "job")
	return onRun(cmd, nil, func(s session, run query.Run) error {
		path := controlPath(run) + map[bool]string{false: "/rerun", true: "/rerun-failed-jobs"}[*onlyFailed]
		if *word != "" {
			jobs, err := jobsCalled(run, *word)
			if err != nil || len(jobs) > 1 {
				return cmp.Or(err, fmt.Errorf("'%s' stands for %d jobs; name one, as in '%s'", *word, len(jobs), append(jobs, report.Job{})[0].Key))
			}
			path = fmt.Sprintf("%s/repos/%s/actions/jobs/%d/rerun", restclient.V3, run.Repository, jobs[0].JobID)
		}
		return tell(s.call(http.MethodPost, path, in, nil), "Started attempt %d of run %d.", run.Attempt+1, run.ID)
	})
}

func reviewCommand(verb, state string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   verb + " RUN",
		Short: strings.ToUpper(verb[:1]) + verb[1:] + " a fork's run, or the deployments that a run waits for",
	}
	in := githubjson.Review{State: state}
	only := cmd.Flags().StringP("environment", "e", "", "only those to this `ENVIRONMENT`")
	cmd.Flags().StringVar(&in.Comment, "comment", "", "`TEXT` to keep with the review")
	return onRun(cmd, nil, func(s session, run query.Run) error {
		if run.AwaitsApproval() {
			route := map[string]string{"approved": "/approve", "rejected": "/cancel"}[state]
			return tell(s.call(http.MethodPost, controlPath(run)+route, nil, nil), "You have %s the code of %s at %.12s.", state, run.Pull.HeadRepository, run.HeadSHA())
		}
		path := controlPath(run) + "/pending_deployments"
		pending, err := restclient.Get[[]githubjson.PendingDeployment](s.ctx, s.Endpoint, path)
		var names []string
		for _, p := range pending {
			if strings.EqualFold(cmp.Or(*only, p.Environment.Name), p.Environment.Name) {
				in.EnvironmentIDs = append(in.EnvironmentIDs, p.Environment.ID)
				names = append(names, p.Environment.Name)
			}
		}
		if err != nil || names == nil {
			return cmp.Or(err, fmt.Errorf("run %d waits for no such review", run.ID))
		}
		return tell(s.call(http.MethodPost, path, in, nil), "You have %s the deployment to %s.", state, strings.Join(names, " and "))
	})
}
