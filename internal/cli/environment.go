package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/repos"
	"cmp"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
)

func environmentCommand() *cobra.Command {
	return group("environment", "Protect deployments with approvals and branch rules",
		setEnvironmentCommand(), listEnvironmentsCommand(), removeEnvironmentCommand())
}

// environmentRoute returns the route of an environment, given that of its repository.
func environmentRoute(repository, name string) string {
	return repository + "/environments/" + restclient.Escape(name)
}

func setEnvironmentCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set OWNER/NAME ENVIRONMENT", Short: "Create an environment, or replace all of its rules"}
	var rules repos.Rules
	flags := cmd.Flags()
	flags.BoolVar(&rules.RequiresApproval, "require-approval", false, "its jobs wait for 'baton runs approve'")
	flags.StringSliceVar(&rules.Reviewers, "reviewers", nil, "require the approval of one of these tokens, by `NAMES`")
	flags.BoolVar(&rules.PreventSelfReview, "prevent-self-review", false,
		"require the approval of someone who did not dispatch or re-run it")
	flags.StringSliceVar(&rules.Branches, "branches", nil, "only branches that match these `GLOBS`, and --tags, may deploy")
	flags.StringSliceVar(&rules.Tags, "tags", nil, "only tags that match these `GLOBS`, and --branches, may deploy")
	return onRepository(cmd, restclient.V1, func(s session, repository string) error {
		return s.call(http.MethodPut, environmentRoute(repository, s.args[1]), rules, nil)
	})
}

func listEnvironmentsCommand() *cobra.Command {
	return listing[repos.Environment]{
		route: routeInRepository(restclient.V1, "/environments"),
		table: table[repos.Environment]{name: "environments", header: "NAME\tAPPROVAL\tBRANCHES\tTAGS", cells: environmentCells},
	}.command(&cobra.Command{Use: "list OWNER/NAME", Short: "List a repository's environments"})
}

func environmentCells(e repos.Environment) []string {
	approval := "none"
	if e.RequiresApproval {
		approval = cmp.Or(strings.Join(e.Reviewers, ", "), "any writer")
		if e.PreventSelfReview {
			approval += ", but not the starter"
		}
	}

	// With no rule at all, every ref may deploy. With a rule for one kind of ref, no ref of the other kind may.
	withoutRule := "none"
	if len(e.Branches)+len(e.Tags) == 0 {
		withoutRule = "all"
	}
	branches := cmp.Or(strings.Join(e.Branches, ", "), withoutRule)
	tags := cmp.Or(strings.Join(e.Tags, ", "), withoutRule)
	return []string{e.Name, approval, branches, tags}
}

func removeEnvironmentCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove OWNER/NAME ENVIRONMENT", Short: "Remove an environment, with its secrets and variables"}
	return onRepository(cmd, restclient.V1, func(s session, repository string) error {
		return s.call(http.MethodDelete, environmentRoute(repository, s.args[1]), nil, nil)
	})
}
