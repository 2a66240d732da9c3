package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/workflow/expr"
	"cmp"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"
)

func dispatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dispatch OWNER/NAME [WORKFLOW]",
		Short: "Start a workflow on a server, and print the run's id",
		Long: `Start a workflow that has workflow_dispatch, by its file or its name, and print the run's id.
With --event in place of a workflow, send a repository_dispatch to all that listen for it.`,
		Example: "  baton dispatch acme/models nightly.yml --ref v2 --input gpus=8 --watch\n  baton dispatch acme/models --event data-ready --payload shard.json",
	}
	var inputs values
	inputs.register(cmd, "input", "", "input of the workflow, as `NAME=VALUE`")
	flags := cmd.Flags()
	ref := flags.String("ref", "", "branch or tag `REF` (default: the default branch)")
	follow := flags.Bool("watch", false, "go on as 'baton runs watch' does")
	event := flags.String("event", "", "send a repository_dispatch of this `TYPE`")
	payload := flags.String("payload", "", "`FILE` with the event's client_payload, as JSON")
	format := formatFlag(cmd, "text", "json")
	return onRepository(cmd, func(s session, own string) (err error) {
		path, _ := repositoryPath(restclient.V3, s.args[0])
		switch {
		case (len(s.args) == 2) == (*event != "") || *event == "" && *payload != "":
			return usagef("name either a WORKFLOW, or an --event with or without a --payload")
		case *event != "" && (*ref != "" || *follow || inputs.pairs != nil || inputs.files != nil):
			return usagef("--ref, --input and --watch are for a WORKFLOW, not for an --event")
		case *event != "":
			return s.announce(path, *event, *payload, format)
		}
		in := githubjson.Dispatch[string]{Ref: *ref, Details: true}
		if in.Inputs, err = inputs.read(func(path string) string { return path }); err != nil {
			return usageError{err}
		}
		if in.Ref == "" {
			repository, getErr := restclient.Get[repos.Repository](s.ctx, s.Endpoint, own)
			in.Ref = repository.DefaultRef()
			err = getErr
		}
		var started githubjson.Dispatched
		if err == nil {
			err = s.call(http.MethodPost, path+"/actions/workflows/"+restclient.Escape(s.args[1])+"/dispatches", in, &started)
		}
		switch {
		case err != nil:
			return err
		case *follow:
			return cmp.Or(tell(nil, "Started run %d.", started.RunID), s.watch(started.RunID, format))
		case format.value == "json":
			return writeJSON(os.Stdout, started)
		}
		_, err = fmt.Println(started.RunID)
		return err
	})
}

func (s session) announce(path, eventType, file string, format *choice) (err error) {
	in := githubjson.Announcement{Type: eventType, Payload: expr.NewObject(), Details: true}
	if file != "" {
		if in.Payload, err = readObject(file); err != nil {
			return usageError{err}
		}
	}
	var started githubjson.Announced
	err = s.call(http.MethodPost, path+"/dispatches", in, &started)
	if err == nil && format.value == "json" {
		return writeJSON(os.Stdout, started)
	} else if len(started.RunIDs) == 0 {
		return tell(err, "No workflow on the default branch listens for '%s'.", eventType)
	}
	for _, id := range started.RunIDs {
		fmt.Println(id)
	}
	return nil
}
