package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/workflow/expr"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"
)

type dispatchFlags struct {
	inputs  values
	ref     string
	watch   bool
	event   string
	payload string
	format  *choice
}

func dispatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dispatch OWNER/NAME [WORKFLOW]",
		Short: "Start a workflow on a server, and print the run's id",
		Long: `Start a workflow that has workflow_dispatch, by its file or its name, and print the run's id.
With --event in place of a workflow, send a repository_dispatch to all that listen for it.`,
		Example: `  baton dispatch acme/models nightly.yml --ref v2 --input gpus=8 --watch
  baton dispatch acme/models --event data-ready --payload shard.json`,
	}
	var f dispatchFlags
	f.inputs.register(cmd, "input", "", "input of the workflow, as `NAME=VALUE`")
	flags := cmd.Flags()
	flags.StringVar(&f.ref, "ref", "", "branch or tag `REF` (default: the default branch)")
	flags.BoolVar(&f.watch, "watch", false, "go on as 'baton runs watch' does")
	flags.StringVar(&f.event, "event", "", "send a repository_dispatch of this `TYPE`")
	flags.StringVar(&f.payload, "payload", "", "`FILE` with the event's client_payload, as JSON")
	f.format = formatFlag(cmd, "text", "json")

	return onRepository(cmd, restclient.V3, func(s session, repository string) error {
		hasWorkflow := len(s.args) == 2
		hasEvent := f.event != ""
		switch {
		case hasWorkflow == hasEvent || !hasEvent && f.payload != "":
			return usagef("name either a WORKFLOW, or an --event with or without a --payload")
		case hasWorkflow:
			return f.startWorkflow(s, workflowRoute(repository, s.args[1]))
		case f.ref != "" || f.watch || f.inputs.pairs != nil || f.inputs.files != nil:
			return usagef("--ref, --input and --watch are for a WORKFLOW, not for an --event")
		}
		return f.announce(s, repository)
	})
}

// startWorkflow sends a workflow_dispatch to the workflow at a route.
func (f *dispatchFlags) startWorkflow(s session, route string) error {
	inputs, err := f.inputs.read(asGiven)
	if err != nil {
		return usageError{err}
	}
	in := githubjson.Dispatch[string]{Ref: f.ref, Inputs: inputs, Details: true}
	if in.Ref == "" {
		repository, err := restclient.Get[repos.Repository](s.ctx, s.endpoint, restclient.V1+"/repos/"+s.args[0])
		if err != nil {
			return err
		}
		in.Ref = repository.DefaultRef()
	}

	var started githubjson.Dispatched
	if err := s.call(http.MethodPost, route+"/dispatches", in, &started); err != nil {
		return err
	}
	if f.watch {
		tell("Started run %d.", started.RunID)
		source := serverRuns{s.endpoint}
		var run query.Followed
		err := patiently(s.ctx, func() (err error) {
			run, err = outlineOf(s.ctx, source, started.RunID, 0)
			return err
		})
		if err != nil {
			return err
		}
		return watchRun(s.ctx, source, run, f.format)
	}
	if f.format.value == "json" {
		return writeJSON(os.Stdout, started)
	}
	_, err = fmt.Println(started.RunID)
	return err
}

// announce sends a repository_dispatch to the repository at a route.
func (f *dispatchFlags) announce(s session, route string) error {
	in := githubjson.Announcement{Type: f.event, Payload: expr.NewObject(), Details: true}
	if f.payload != "" {
		payload, err := readObject(f.payload)
		if err != nil {
			return usageError{err}
		}
		in.Payload = payload
	}

	var started githubjson.Announced
	if err := s.call(http.MethodPost, route+"/dispatches", in, &started); err != nil {
		return err
	}
	if f.format.value == "json" {
		return writeJSON(os.Stdout, started)
	}
	if len(started.RunIDs) == 0 {
		tell("No workflow on the default branch listens for '%s'.", f.event)
	}
	for _, id := range started.RunIDs {
		fmt.Println(id)
	}
	return nil
}
