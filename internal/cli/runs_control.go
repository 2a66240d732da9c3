package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/query"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
)

// onServerRun completes a command that changes the run whose id is its argument. Only a server's runs can be changed.
// Locally says what to do about a local run.
func onServerRun(cmd *cobra.Command, locally string, act func(s session, run query.Run) error) *cobra.Command {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if isLocal(cmd) {
			return fmt.Errorf("'%s' is only for a server's runs; %s", cmd.CommandPath(), locally)
		}
		return nil
	}
	return clientCommand(cmd, func(s session) error {
		run, err := findRun(s.ctx, serverRuns{s.endpoint}, s.args[0], 0)
		if err != nil {
			return err
		}
		return act(s, run.Run)
	})
}

// controlRoute returns a run's route among GitHub's.
func controlRoute(run query.Run) string {
	return fmt.Sprintf("%s/repos/%s/actions/runs/%d", restclient.V3, run.Repository, run.ID)
}

func cancelRunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel RUN", Short: "Wind a run down, as GitHub would"}
	force := cmd.Flags().Bool("force", false, "end it at once, with no always() or post step")
	return onServerRun(cmd, "to cancel a local one, press Ctrl-C where 'baton run' runs", func(s session, run query.Run) error {
		route := controlRoute(run) + "/cancel"
		if *force {
			route = controlRoute(run) + "/force-cancel"
		}
		return s.change(http.MethodPost, route, nil, fmt.Sprintf("Cancelling run %d.", run.ID))
	})
}

func rerunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rerun RUN", Short: "Start a new attempt of a run that has ended"}
	var in githubjson.Rerun
	onlyFailed := cmd.Flags().Bool("failed", false, "only the jobs that failed or were cancelled, and those that need them")
	word := cmd.Flags().StringP("job", "j", "", "only one `JOB`, by name or id, and those that need it")
	cmd.Flags().BoolVar(&in.Debug, "debug", false, "turn ACTIONS_STEP_DEBUG on")
	cmd.MarkFlagsMutuallyExclusive("failed", "job")

	return onServerRun(cmd, "to repeat a local one, use 'baton run' again", func(s session, run query.Run) error {
		route, err := rerunRoute(run, *word, *onlyFailed)
		if err != nil {
			return err
		}
		return s.change(http.MethodPost, route, in, fmt.Sprintf("Started attempt %d of run %d.", run.Attempt+1, run.ID))
	})
}

// rerunRoute returns the route that re-runs the job that a word names, or else the failed jobs, or else all.
func rerunRoute(run query.Run, word string, onlyFailed bool) (string, error) {
	if onlyFailed {
		return controlRoute(run) + "/rerun-failed-jobs", nil
	}
	if word == "" {
		return controlRoute(run) + "/rerun", nil
	}
	jobs, err := jobsCalled(run, word, "baton runs view")
	if err != nil {
		return "", err
	}
	if len(jobs) > 1 {
		return "", fmt.Errorf("'%s' stands for %d jobs; name one, as in '%s'", word, len(jobs), jobs[0].Key)
	}
	return fmt.Sprintf("%s/repos/%s/actions/jobs/%d/rerun", restclient.V3, run.Repository, jobs[0].JobID), nil
}

// verdict is what sets `baton runs approve` and `baton runs reject` apart.
type verdict struct {
	verb string
	// state is GitHub's word for the review.
	state string
	// forkRoute is the route, under the run's, that gives the verdict on a fork's code.
	forkRoute string
}

func reviewCommand(v verdict) *cobra.Command {
	cmd := &cobra.Command{
		Use:   v.verb + " RUN",
		Short: strings.ToUpper(v.verb[:1]) + v.verb[1:] + " a fork's run, or the deployments that a run waits for",
	}
	review := githubjson.Review{State: v.state}
	only := cmd.Flags().StringP("environment", "e", "", "only those to this `ENVIRONMENT`")
	cmd.Flags().StringVar(&review.Comment, "comment", "", "`TEXT` to keep with the review")

	return onServerRun(cmd, "a local one never waits for a review", func(s session, run query.Run) error {
		if !run.AwaitsApproval() {
			return reviewDeployments(s, run, review, *only)
		}
		message := fmt.Sprintf("You have %s the code of %s at %.12s.", v.state, run.Pull.HeadRepository, run.HeadSHA())
		return s.change(http.MethodPost, controlRoute(run)+v.forkRoute, nil, message)
	})
}

// reviewDeployments answers the deployments that a run waits for: those to one environment, or with "" all.
func reviewDeployments(s session, run query.Run, review githubjson.Review, environment string) error {
	route := controlRoute(run) + "/pending_deployments"
	pending, err := restclient.Get[[]githubjson.PendingDeployment](s.ctx, s.endpoint, route)
	if err != nil {
		return err
	}

	var names []string
	for _, p := range pending {
		if environment == "" || strings.EqualFold(environment, p.Environment.Name) {
			review.EnvironmentIDs = append(review.EnvironmentIDs, p.Environment.ID)
			names = append(names, p.Environment.Name)
		}
	}
	if len(names) == 0 {
		return fmt.Errorf("run %d waits for no such review", run.ID)
	}
	message := fmt.Sprintf("You have %s the deployment to %s.", review.State, strings.Join(names, " and "))
	return s.change(http.MethodPost, route, review, message)
}
