package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
)

func workflowCommand() *cobra.Command {
	list := listing[githubjson.Workflow]{
		route: routeInRepository(restclient.V3, "/actions/workflows"),
		table: table[githubjson.Workflow]{
			name:   "workflows",
			header: "ID\tNAME\tSTATE\tPATH",
			cells: func(w githubjson.Workflow) []string {
				return []string{fmt.Sprint(w.ID), w.Name, w.State, w.Path}
			},
		},
	}
	return group("workflow", "List a server's workflows, and disable or enable them",
		list.command(&cobra.Command{Use: "list OWNER/NAME", Short: "List a repository's workflows"}),
		switchWorkflowCommand("disable", "Disabled", "Let nothing start a workflow, named by its file, its name or its id"),
		switchWorkflowCommand("enable", "Enabled", "Let a disabled workflow start again"))
}

// switchWorkflowCommand returns `enable` or `disable`. The verb is also the last part of the route.
func switchWorkflowCommand(verb, done, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " OWNER/NAME WORKFLOW", Short: short}
	return onRepository(cmd, restclient.V3, func(s session, repository string) error {
		route := workflowRoute(repository, s.args[1]) + "/" + verb
		return s.change(http.MethodPut, route, nil, fmt.Sprintf("%s %s in %s.", done, s.args[1], s.args[0]))
	})
}

// workflowRoute returns the route of a workflow, given that of its repository among GitHub's routes.
func workflowRoute(repository, workflow string) string {
	return repository + "/actions/workflows/" + restclient.Escape(workflow)
}
