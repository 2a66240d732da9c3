package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/store"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
)

func runnersCommand() *cobra.Command {
	fleet := listing[store.Standing]{
		route: fixedRoute("/runners"),
		table: table[store.Standing]{name: "runners", header: "NAME\tSTATE\tJOBS\tGROUP\tLABELS\tWHY", cells: runnerCells},
	}
	act := func(verb, short, method, suffix string) *cobra.Command {
		return clientCommand(&cobra.Command{Use: verb + " NAME", Short: short}, func(s session) error {
			return s.call(method, restclient.V1+"/runners/"+restclient.Escape(s.args[0])+suffix, nil, nil)
		})
	}

	cmd := fleet.command(&cobra.Command{Use: "runners", Short: "List a server's runners, and drain or resume them"})
	cmd.Args = cobra.NoArgs
	cmd.AddCommand(
		fleet.command(&cobra.Command{Use: "list", Short: "List the runners"}),
		act("drain", "Let a runner finish its jobs, and give it no more", http.MethodPost, "/drain"),
		act("resume", "End a drain, or a quarantine for repeated failures", http.MethodPost, "/resume"),
		act("remove", "Forget a runner that is offline", http.MethodDelete, ""))
	return cmd
}

func runnerCells(r store.Standing) []string {
	jobs := fmt.Sprintf("%d of %d", r.Used.Slots, r.Slots)
	if devices := r.GPUs + r.TPUs; devices > 0 {
		jobs += fmt.Sprintf(", %d of %d devices", r.Used.GPUs+r.Used.TPUs, devices)
	}
	why := r.Reason
	if r.State == store.Offline {
		why = "last seen " + formatTime(r.Seen.Time)
	}
	return []string{r.Name, r.State, jobs, r.Group, strings.Join(r.Labels, ","), why}
}
